package pubsub

import (
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/auth"
)

// OutageCure is for a call that got no answer.
const OutageCure = "Check the network and the status of Pub/Sub."

// Cure says what to do about a failure of Pub/Sub, or is empty if nothing is known to fit. One code has many causes,
// so it goes by Pub/Sub's words too. A failed login is for Explain. A missing right or resource is for the caller.
func Cure(err error) string {
	switch status.Code(err) {
	case codes.Unavailable, codes.DeadlineExceeded:
		return OutageCure
	case codes.Internal:
		return "Check the status of Pub/Sub, and tell Google's support if it lasts."
	case codes.Unimplemented:
		return unimplementedCure(err)
	case codes.ResourceExhausted:
		return quotaCure(err)
	case codes.FailedPrecondition:
		return preconditionCure(err)
	default:
		return ""
	}
}

// unimplementedCure has none for a feature that Pub/Sub itself lacks.
func unimplementedCure(err error) string {
	switch {
	case Says(err, "unknown service", "unexpected http status"):
		return "Check that pubsub.endpoint, or " + auth.EmulatorVariable + " if it is set, leads to Pub/Sub."
	case auth.Emulated():
		return "An emulator has only a part of Pub/Sub. To use Pub/Sub itself, unset " + auth.EmulatorVariable + "."
	default:
		return ""
	}
}

func quotaCure(err error) string {
	switch {
	case !OverQuota(err):
		return ""
	case OverAdminQuota(err):
		return "This quota cannot be raised. Run fewer commands or replicas at once, and look for other programs that use it up."
	case Says(err, "throughput"):
		return "Raise the project's Pub/Sub quota, or set rate_limit on the route."
	default:
		return "Raise the project's Pub/Sub quota."
	}
}

func preconditionCure(err error) string {
	switch {
	case Says(err, "message storage policy"):
		return "Set pubsub.endpoint to a region that the topic's message storage policy allows, or change the policy."
	case Says(err, "cloud kms", "cryptokey"):
		return "Enable the topic's Cloud KMS key, and grant Pub/Sub's service agent roles/cloudkms.cryptoKeyEncrypterDecrypter on it."
	case Says(err, "not supported for this subscription type"):
		return "The subscription pushes or exports, so it cannot be pulled. See topicferry plan."
	case Says(err, " detached"):
		return "A detached subscription cannot be attached again. Delete it, and run topicferry apply."
	default:
		return ""
	}
}

// OverQuota reports whether a quota of the project ran out. Other limits, such as an ordering key's, have the same code.
func OverQuota(err error) bool {
	return status.Code(err) == codes.ResourceExhausted && Says(err, "quota") && !Says(err, "ordering key", "ordering_key")
}

// OverAdminQuota reports whether the quota that ran out is that of calls other than publishing and receiving.
func OverAdminQuota(err error) bool { return OverQuota(err) && Says(err, "administrator") }

// Forbidden reports whether IAM refused a call. A disabled API has the same code, and no role mends that.
func Forbidden(err error) bool {
	return status.Code(err) == codes.PermissionDenied && Explain(err) == nil
}

// LacksGrant reports whether a subscription's settings were refused because we, or Pub/Sub's service agent, lack a right.
func LacksGrant(err error) bool {
	return Forbidden(err) || Says(err, "necessary permissions", "missing permissions")
}

// Says reports whether Pub/Sub's own message, without what callers have added, holds one of these lower-case phrases.
func Says(err error, phrases ...string) bool {
	answer, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err)
	if !ok {
		return false
	}
	text := strings.ToLower(answer.GRPCStatus().Message())
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
