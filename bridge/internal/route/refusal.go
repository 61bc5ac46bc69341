package route

import (
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/mapping"
)

// A Refusal is a failure that is the record's own fault, as opposed to an outage or a misconfiguration.
type Refusal struct {
	Reason deadletter.Reason
	Detail string
	// Final says that another attempt cannot succeed.
	Final bool
}

// AsRefusal reports whether err blames the records that were sent, and why.
func AsRefusal(err error) (Refusal, bool) {
	if err == nil {
		return Refusal{}, false
	} else if _, ok := errors.AsType[*schema.UndecodableError](err); ok {
		return Refusal{Reason: deadletter.Undecodable, Detail: err.Error(), Final: true}, true
	}
	switch {
	case errors.Is(err, mapping.ErrTooLarge), produce.IsTooLarge(err):
		return Refusal{Reason: deadletter.TooLarge, Detail: err.Error(), Final: true}, true
	case errors.Is(err, mapping.ErrTooManyHeaders):
		return Refusal{Reason: deadletter.TooManyHeaders, Detail: err.Error(), Final: true}, true
	case produce.IsRefusal(err):
		return Refusal{Reason: deadletter.Refused, Detail: err.Error()}, true
	case status.Code(err) != codes.InvalidArgument:
		return Refusal{}, false
	}
	s := status.Convert(err)
	if why, ok := pubsub.SchemaMismatch(s); ok {
		return Refusal{Reason: deadletter.Schema, Detail: why}, true
	}
	return Refusal{Reason: deadletter.Refused, Detail: s.Message()}, true
}
