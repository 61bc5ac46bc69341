package pubsub

import (
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"
)

// SchemaMismatch reports whether Pub/Sub's details say that a message does not match its topic's schema, and words that.
// The answer's own text can quote the payload, so only the details' reason is kept.
func SchemaMismatch(answer *status.Status) (why string, ok bool) {
	for _, detail := range answer.Details() {
		info, _ := detail.(*errdetails.ErrorInfo)
		if reason := info.GetReason(); strings.HasPrefix(reason, "INVALID_") && strings.HasSuffix(reason, "_MESSAGE") {
			return "it does not match the topic's schema (" + reason + ")", true
		}
	}
	return "", false
}
