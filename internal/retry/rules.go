package retry

import (
	"errors"
	"io"
	"net/http"
	"path"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/problem"
)

// Transient reports whether a failure of Pub/Sub may pass by itself. The failed call may still have had its effect.
// An error that did not come from gRPC is not transient, and nor is a problem of kind Misconfigured.
func Transient(err error) bool {
	answer, fromGRPC := status.FromError(err)
	switch {
	case problem.Find(err, problem.Misconfigured) != nil:
		return false
	case !fromGRPC:
		return errors.Is(err, io.EOF) // Pub/Sub ends a healthy stream from time to time.
	}
	switch answer.Code() {
	case codes.Unavailable, codes.Internal, codes.Unknown, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Aborted:
		return true
	case codes.Canceled: // A proxy can cancel a call too. Do stops by itself if it was the caller.
		return true
	default:
		return false
	}
}

// TransientHTTP reports whether an HTTP status tells of the server's health, so that the same request may pass later.
func TransientHTTP(code int) bool {
	return code >= 500 || code == http.StatusRequestTimeout || code == http.StatusTooManyRequests
}

// TransientInOrder is Transient for a publish that others must follow. A call that timed out or was
// cut off may still be on its way, and could land after a repeat and after the messages behind it.
func TransientInOrder(err error) bool {
	code := status.Code(err)
	return Transient(err) && code != codes.DeadlineExceeded && code != codes.Canceled && code != codes.Unknown
}

// Repeatable reports whether a call that failed may be sent again unchanged. method is gRPC's full name for it.
// A repeated create may meet its own first try as AlreadyExists, and a repeated delete as NotFound.
func Repeatable(method string, err error) bool {
	switch path.Base(method) {
	case "Publish", "Pull":
		// The first try may have stored or leased messages. Only the caller knows whether that does harm.
		return false
	case "CommitSchema", "RollbackSchema":
		// Each success uses up one of a schema's 20 revisions, and only a quota error proves that there was none.
		return status.Code(err) == codes.ResourceExhausted
	case "SetIamPolicy":
		// Aborted means that the policy has changed since it was read, so the caller must read it again.
		return Transient(err) && status.Code(err) != codes.Aborted
	default:
		return Transient(err)
	}
}

// TransientKafka reports whether Kafka calls a failure retriable, or the connection to a broker broke.
func TransientKafka(err error) bool { return kerr.IsRetriable(err) || kgo.IsRetryableBrokerErr(err) }

// FinalKafka reports an answer that another try will not change. A broker that does not say what is wrong may recover.
func FinalKafka(err error) bool {
	answer, ok := errors.AsType[*kerr.Error](err)
	return ok && !answer.Retriable && answer != kerr.UnknownServerError
}
