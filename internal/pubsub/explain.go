package pubsub

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/auth/token"
	"github.com/topicferry/topicferry/internal/problem"
)

// Explain recognises a failure to connect or log in to Pub/Sub that waiting will not mend.
// It returns nil for an outage, and for a missing right, which the caller can name better.
func Explain(err error) *problem.Problem {
	if known := problem.Find(err, problem.Misconfigured); known != nil {
		return known
	}
	reply, ok := status.FromError(err)
	if !ok {
		return nil
	}
	code, text := reply.Code(), reply.Message()
	switch {
	case code == codes.Unauthenticated:
		return problem.New(problem.Misconfigured, "Pub/Sub did not accept the Google credentials.").
			WithCure("Check that the account is enabled, and that pubsub.credentials_file or the default credentials are current.")
	case code == codes.PermissionDenied && strings.Contains(text, "insufficient authentication scopes"):
		return problem.New(problem.Misconfigured, "This machine's access scopes do not include Pub/Sub.").
			WithCure("Give the VM or node pool the cloud-platform scope, or use Workload Identity.")
	case code == codes.PermissionDenied && strings.Contains(text, "API has not been used in project"):
		return problem.New(problem.Misconfigured, "The Pub/Sub API is not enabled in the project that the calls are billed to.").
			WithCure("Run gcloud services enable pubsub.googleapis.com there.")
	case code == codes.Unavailable && strings.Contains(text, "tls: failed to verify certificate: "):
		_, reason, _ := strings.Cut(text, "tls: failed to verify certificate: ")
		reason = token.OneLine(strings.TrimSuffix(reason, `"`))
		return problem.New(problem.Misconfigured, "The certificate of the Pub/Sub endpoint is not trusted (%s).", reason).
			WithCure("Check pubsub.endpoint, and that the system's CAs, or those in SSL_CERT_FILE, include Google's or your proxy's.")
	case code == codes.Unavailable && strings.Contains(text, "does not look like a TLS handshake"):
		return problem.New(problem.Misconfigured, "The Pub/Sub endpoint does not speak TLS.").
			WithCure("Correct pubsub.endpoint; for an emulator, set %s instead.", auth.EmulatorVariable)
	}
	return nil
}

// markMisconfigured attaches Explain's problem to a failure that gRPC reports as an outage, so that nobody retries it.
func markMisconfigured(err error) error {
	if status.Code(err) != codes.Unavailable {
		return err
	}
	if known := Explain(err); known != nil {
		// It keeps gRPC's own status, whose message would otherwise become the whole text.
		return statusError{fmt.Errorf("%w\n%w", err, known), status.Convert(err)}
	}
	return err
}

// A statusError has both a gRPC status and a chain of errors underneath.
type statusError struct {
	error
	status *status.Status
}

func (e statusError) Unwrap() error { return e.error }

func (e statusError) GRPCStatus() *status.Status { return e.status }
