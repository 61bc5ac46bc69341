package kafka

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// ErrUnanswered stands in where a broker's reply leaves out what was asked for.
var ErrUnanswered = errors.New("the broker did not answer")

// Forbidden reports whether Kafka's ACLs refused a request.
func Forbidden(err error) bool {
	return isAny(err, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed)
}

// Why says in a few words why records, offsets, groups or settings could not be read.
func Why(err error) string {
	switch {
	case Forbidden(err):
		return "Kafka does not allow it to this identity"
	case errors.Is(err, context.DeadlineExceeded):
		return "the time ran out"
	case errors.Is(err, kerr.LeaderNotAvailable):
		return "a partition has no leader"
	default:
		return err.Error()
	}
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
