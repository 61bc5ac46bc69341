package benchpubsub

import (
	"fmt"
	"slices"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ackExactly takes a message's ack only after that of its key's previous one, which may be in the same request.
// The error names the IDs that were refused. The others have taken effect.
func (s *Subscription) ackExactly(serials []int) error {
	slices.Sort(serials)
	refused := map[string]string{}
	s.change(func() {
		for _, serial := range serials {
			if previous := serial - len(s.keys); s.wasSent(serial) && previous >= 0 && !s.states[previous].acked {
				refused[fmt.Sprintf("%0*d", idDigits, serial)] = "TRANSIENT_FAILURE_UNORDERED_ACK_ID"
			} else {
				s.ackOne(serial)
			}
		}
	})
	if len(refused) == 0 {
		return nil
	}
	refusal, err := status.New(codes.Unavailable, "Some acknowledgement ids in the request were sent out of order.").
		WithDetails(&errdetails.ErrorInfo{Reason: "EXACTLY_ONCE_ACKID_FAILURE", Metadata: refused})
	if err != nil {
		return err
	}
	return refusal.Err()
}
