package pubsub

import (
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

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
	for _, detail := range answer.Details() {
		info, _ := detail.(*errdetails.ErrorInfo)
		if reason := info.GetReason(); strings.HasPrefix(reason, "INVALID_") && strings.HasSuffix(reason, "_MESSAGE") {
			// The answer's own text can quote the payload, so only the details' reason is kept.
			return Refusal{Reason: "it does not match the topic's schema (" + reason + ")", BySchema: true, Certain: true}, true
		}
	}
	// The words count too, since Pub/Sub documents no error details for Protobuf.
	return Refusal{Reason: answer.Message(), BySchema: strings.Contains(strings.ToLower(answer.Message()), "schema")}, true
}
