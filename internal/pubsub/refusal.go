package pubsub

import (
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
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

// A Refusal is Pub/Sub's no to the content of a publish request.
type Refusal struct {
	Reason string
	// BySchema says that the topic's schema seems to be the cause. Certain says that the answer's details state it.
	BySchema, Certain bool
}

// AsRefusal reports whether a publish failed because of its messages, and why.
func AsRefusal(err error) (Refusal, bool) {
	answer := status.Convert(err)
	if answer.Code() != codes.InvalidArgument {
		return Refusal{}, false
	}
	if why, ok := SchemaMismatch(answer); ok {
		return Refusal{Reason: why, BySchema: true, Certain: true}, true
	}
	// The words count too, since Pub/Sub documents no error details for Protobuf.
	return Refusal{Reason: answer.Message(), BySchema: strings.Contains(strings.ToLower(answer.Message()), "schema")}, true
}
