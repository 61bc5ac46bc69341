package pubsubd

import (
	"path"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func notFound(name string) error {
	return status.Errorf(codes.NotFound, "Resource not found (resource=%s).", path.Base(name))
}

func alreadyExists(name string) error {
	return status.Errorf(codes.AlreadyExists, "Resource already exists in the project (resource=%s).", path.Base(name))
}

func unsupported(feature string) error {
	return status.Errorf(codes.Unimplemented, "The sandbox does not support %s.", feature)
}

// withReason adds the machine-readable detail that the real service gives with some errors.
func withReason(refusal *status.Status, reason string, metadata map[string]string) error {
	info := &errdetails.ErrorInfo{Domain: "pubsub.googleapis.com", Reason: reason, Metadata: metadata}
	if detailed, err := refusal.WithDetails(info); err == nil {
		return detailed.Err()
	}
	return refusal.Err()
}

// mismatch refuses a message that does not fit its topic's schema. Like the real refusal, it does not say which one.
func mismatch(kind pubsubpb.Schema_Type, encoding pubsubpb.Encoding) error {
	format := "AVRO"
	if kind == pubsubpb.Schema_PROTOCOL_BUFFER {
		format = "PROTO"
	}
	refusal := status.New(codes.InvalidArgument, "Invalid data in message: Message failed schema validation.")
	return withReason(refusal, "INVALID_"+encoding.String()+"_"+format+"_MESSAGE", map[string]string{
		"message":      "Message failed schema validation",
		"revisionInfo": "Could not validate message with any schema revision.",
	})
}

func requestTooLarge(limit int) error {
	return invalid("Request payload size exceeds the limit: %d bytes.", limit)
}
