package kafka

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/internal/auth/token"
	"github.com/topicferry/topicferry/internal/problem"
)

// Explain recognises a failure to connect or log in to Kafka that waiting will not mend, such as a wrong
// password, CA or host name. It returns nil for an outage, and for a missing right, which the caller can name better.
func Explain(err error) *problem.Problem {
	if known := problem.Find(err, problem.Misconfigured); known != nil || err == nil {
		return known
	}
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		_, reason, _ := strings.Cut(err.Error(), kerr.SaslAuthenticationFailed.Error()+": ")
		return explainLogin(reason)
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return mechanismLacking(nil)
	case errors.Is(err, kerr.IllegalSaslState):
		return misconfigured("The Kafka broker takes no SASL login on this port.").
			WithCure("Use the broker's SASL port, or remove kafka.sasl (in a properties file, the SASL_ of security.protocol).")
	case strings.Contains(err.Error(), "cannot determine the region in"):
		return misconfigured("The Kafka broker's host name does not show its AWS region, which an IAM login needs.").
			WithCure("Set AWS_REGION to the cluster's region.")
	}
	return nil
}

// misconfigured must not be given a %w, or franz-go would take the problem for the hang-up under it and try again.
func misconfigured(format string, args ...any) *problem.Problem {
	return problem.New(problem.Misconfigured, format, args...)
}

// explainLogin goes by the broker's words, since every mechanism fails with the same code.
func explainLogin(reason string) *problem.Problem {
	lower := strings.ToLower(reason)
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(lower, word) })
	}
	switch {
	case mentions("too many connects", "internal error"): // MSK under load
		return nil
	case mentions("username or password", "sasl mechanism scram"):
		return misconfigured("Kafka refused the user name or password.").
			WithCure("Correct them in kafka.sasl or the properties file, and check that the user exists for this mechanism.")
	case mentions("token", "scope", "extension", "oauthbearer"):
		return misconfigured("Kafka refused the access token (%s).", token.OneLine(reason)).
			WithCure("Check that its issuer, audience, scope and extensions are what the broker expects; on Google, grant roles/managedkafka.client.")
	case mentions("access denied"):
		return misconfigured("Kafka denied access to this identity.").
			WithCure("On MSK, check the AWS credentials and allow them kafka-cluster:Connect on the cluster.")
	default:
		return loginRefused(cmp.Or(token.OneLine(reason), "it gives no reason"))
	}
}

func loginRefused(reason string) *problem.Problem {
	return misconfigured("Kafka refused the login (%s).", reason).
		WithCure("Check the user name and password, or the token's identity, in kafka.sasl or the properties file.")
}

func loginMissing(address string, offered []string) *problem.Problem {
	return misconfigured("The Kafka broker at %s requires a SASL login%s, and none is configured.", address, offers(offered)).
		WithCure("Set kafka.sasl, or security.protocol and the SASL keys in the properties file.")
}

func mechanismLacking(offered []string) *problem.Problem {
	return misconfigured("The Kafka broker lacks the configured SASL mechanism on this port%s.", offers(offered)).
		WithCure("Set kafka.sasl.mechanism (in a properties file, sasl.mechanism) to one that it has, or use another port.")
}

func offers(mechanisms []string) string {
	if len(mechanisms) == 0 {
		return ""
	}
	return " (it offers " + token.OneLine(strings.Join(slices.Sorted(slices.Values(mechanisms)), ", ")) + ")"
}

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
