package dial

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/auth/token"
)

// Explain recognises a failure to connect or log in that waiting will not mend, such as a wrong
// password, CA or host name. It returns one plain sentence for the cause and one for the cure.
// It leaves outages alone, and also a missing right on one topic, which the caller can name better.
func Explain(err error) (cause, cure string, ok bool) {
	if err == nil {
		return "", "", false
	}
	if refusal, ok := errors.AsType[*token.Refusal](err); ok {
		return refusal.Cause, refusal.Cure, true
	}
	found, ok := errors.AsType[*mistake](err)
	if !ok {
		found = explainKafka(err)
	}
	if found == nil {
		found = explainPubSub(err)
	}
	if found == nil {
		return "", "", false
	}
	return found.cause, found.cure, true
}

// WithCure adds what Explain knows to an error's text, unless it says so already. Nil stays nil.
func WithCure(err error) error {
	cause, cure, ok := Explain(err)
	if !ok || strings.Contains(err.Error(), cure) {
		return err
	}
	return fmt.Errorf("%w\n%s\n%s", err, cause, cure)
}

// A mistake is a proven misconfiguration. It wraps nothing, so that franz-go does not retry it as a hang-up.
type mistake struct {
	cause, cure string
}

func (m *mistake) Error() string {
	return m.cause + " " + m.cure
}

func explainKafka(err error) *mistake {
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		_, reason, _ := strings.Cut(err.Error(), kerr.SaslAuthenticationFailed.Error()+": ")
		return explainLogin(reason)
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return mechanismLacking(nil)
	case errors.Is(err, kerr.IllegalSaslState):
		return &mistake{
			cause: "The Kafka broker takes no SASL login on this port.",
			cure:  "Use the broker's SASL port, or remove kafka.sasl (in a properties file, the SASL_ of security.protocol).",
		}
	case strings.Contains(err.Error(), "cannot determine the region in"):
		return &mistake{
			cause: "The Kafka broker's host name does not show its AWS region, which an IAM login needs.",
			cure:  "Set AWS_REGION to the cluster's region.",
		}
	}
	return nil
}

// explainLogin goes by the broker's words, since every mechanism fails with the same code.
func explainLogin(reason string) *mistake {
	lower := strings.ToLower(reason)
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(lower, word) })
	}
	switch {
	case mentions("too many connects", "internal error"): // MSK under load
		return nil
	case mentions("username or password", "sasl mechanism scram"):
		return &mistake{
			cause: "Kafka refused the user name or password.",
			cure:  "Correct them in kafka.sasl or the properties file, and check that the user exists for this mechanism.",
		}
	case mentions("token", "scope", "extension", "oauthbearer"):
		return &mistake{
			cause: fmt.Sprintf("Kafka refused the access token (%s).", token.OneLine(reason)),
			cure:  "Check that its issuer, audience, scope and extensions are what the broker expects; on Google, grant roles/managedkafka.client.",
		}
	case mentions("access denied"):
		return &mistake{
			cause: "Kafka denied access to this identity.",
			cure:  "On MSK, check the AWS credentials and allow them kafka-cluster:Connect on the cluster.",
		}
	default:
		return loginRefused(cmp.Or(token.OneLine(reason), "it gives no reason"))
	}
}

func loginRefused(reason string) *mistake {
	return &mistake{
		cause: fmt.Sprintf("Kafka refused the login (%s).", reason),
		cure:  "Check the user name and password, or the token's identity, in kafka.sasl or the properties file.",
	}
}

func loginMissing(address string, offered []string) *mistake {
	return &mistake{
		cause: fmt.Sprintf("The Kafka broker at %s requires a SASL login%s, and none is configured.", address, offers(offered)),
		cure:  "Set kafka.sasl, or security.protocol and the SASL keys in the properties file.",
	}
}

func mechanismLacking(offered []string) *mistake {
	return &mistake{
		cause: fmt.Sprintf("The Kafka broker lacks the configured SASL mechanism on this port%s.", offers(offered)),
		cure:  "Set kafka.sasl.mechanism (in a properties file, sasl.mechanism) to one that it has, or use another port.",
	}
}

func offers(mechanisms []string) string {
	if len(mechanisms) == 0 {
		return ""
	}
	return " (it offers " + token.OneLine(strings.Join(slices.Sorted(slices.Values(mechanisms)), ", ")) + ")"
}

func explainPubSub(err error) *mistake {
	reply, ok := status.FromError(err)
	if !ok {
		return nil
	}
	code, text := reply.Code(), reply.Message()
	switch {
	case code == codes.Unauthenticated:
		return &mistake{
			cause: "Pub/Sub did not accept the Google credentials.",
			cure:  "Check that the account is enabled, and that pubsub.credentials_file or the default credentials are current.",
		}
	case code == codes.PermissionDenied && strings.Contains(text, "insufficient authentication scopes"):
		return &mistake{
			cause: "This machine's access scopes do not include Pub/Sub.",
			cure:  "Give the VM or node pool the cloud-platform scope, or use Workload Identity.",
		}
	case code == codes.PermissionDenied && strings.Contains(text, "API has not been used in project"):
		return &mistake{
			cause: "The Pub/Sub API is not enabled in the project that the calls are billed to.",
			cure:  "Run gcloud services enable pubsub.googleapis.com there.",
		}
	case code == codes.Unavailable && strings.Contains(text, "tls: failed to verify certificate: "):
		_, reason, _ := strings.Cut(text, "tls: failed to verify certificate: ")
		return &mistake{
			cause: fmt.Sprintf("The certificate of the Pub/Sub endpoint is not trusted (%s).", token.OneLine(strings.TrimSuffix(reason, `"`))),
			cure:  "Check pubsub.endpoint, and that the system's CAs, or those in SSL_CERT_FILE, include Google's or your proxy's.",
		}
	case code == codes.Unavailable && strings.Contains(text, "does not look like a TLS handshake"):
		return &mistake{
			cause: "The Pub/Sub endpoint does not speak TLS.",
			cure:  "Correct pubsub.endpoint; for an emulator, set " + emulatorVariable + " instead.",
		}
	}
	return nil
}
