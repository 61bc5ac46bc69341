package pubsubd

import (
	"maps"
	"slices"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const ackFailureReason = "EXACTLY_ONCE_ACKID_FAILURE"

// Why an ack ID failed. Clients try those again whose reason starts with TRANSIENT_.
const (
	invalidAckID   = "PERMANENT_FAILURE_INVALID_ACK_ID"
	unorderedAckID = "TRANSIENT_FAILURE_UNORDERED_ACK_ID"
	unavailableAck = "TRANSIENT_FAILURE_SERVICE_UNAVAILABLE"
)

// ackFailure says why an exactly-once subscription refuses to ack or change a lease, or is empty.
// It refuses every ack after which the message could still come again.
func (sub *subscription) ackFailure(method string, id uint64) string {
	l := sub.leases[id]
	switch {
	case l == nil && (sub.lost[id] || method != MethodAcknowledge):
		return invalidAckID
	case l == nil: // acked before
		return ""
	case l.entry.lease != l: // its message has expired
		return invalidAckID
	case method == MethodAcknowledge && l.entry.key != nil && l.entry != l.entry.key.entries[0]:
		return unorderedAckID
	}
	return ""
}

// endLeasesAfter ends the leases that a redelivery of e overtakes, so that a message never has two valid ack IDs.
func (sub *subscription) endLeasesAfter(e *entry) {
	key := e.key
	for _, later := range key.entries[e.position-key.removed+1 : key.delivered] {
		if l := later.lease; l != nil {
			sub.lost[l.id] = true
			sub.release(l)
		}
	}
}

// ackError names the ack IDs that failed, with their reasons. The request's other IDs have taken effect.
func ackError(failures map[string]string) error {
	var refusal *status.Status
	switch reasons := slices.Collect(maps.Values(failures)); {
	case len(reasons) == 0:
		return nil
	case slices.Contains(reasons, invalidAckID):
		refusal = status.New(codes.InvalidArgument, "Some acknowledgement ids in the request were invalid. They may have expired.")
	case slices.Contains(reasons, unorderedAckID):
		refusal = status.New(codes.Unavailable, "Some acknowledgement ids in the request were sent out of order.")
	default:
		refusal = status.Convert(errOutage)
	}
	return withReason(refusal, ackFailureReason, failures)
}

// isLateAck recognises the one InvalidArgument that a client cannot avoid.
func isLateAck(err error) bool {
	return slices.ContainsFunc(status.Convert(err).Details(), func(detail any) bool {
		info, ok := detail.(*errdetails.ErrorInfo)
		return ok && info.GetReason() == ackFailureReason
	})
}
