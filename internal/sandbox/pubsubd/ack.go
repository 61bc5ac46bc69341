package pubsubd

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

const (
	maxAckRequestBytes = 512 << 10
	leaseDigits        = 16
	// Ack IDs have the length of real ones, so that a client's batches reach the request limit as early.
	ackIDLength = 190
)

// ackIDs makes and reads a subscription's ack IDs: a lease number, then a filler drawn from its name.
type ackIDs struct {
	filler    string // never changes, so it may be read without the lock
	lastLease uint64
}

func newAckIDs(subscription string) ackIDs {
	digest := sha256.Sum256([]byte(subscription))
	return ackIDs{
		filler: strings.Repeat(base64.RawURLEncoding.EncodeToString(digest[:]), 5)[:ackIDLength-leaseDigits],
		// The top bit keeps it at 16 hex digits. It is random so that the IDs of a deleted subscription
		// match nothing in a new one of the same name.
		lastLease: 1<<63 | rand.Uint64()>>2,
	}
}

func (a *ackIDs) nextLease() uint64 {
	a.lastLease++
	return a.lastLease
}

func (a *ackIDs) format(lease uint64) string { return strconv.FormatUint(lease, 16) + a.filler }

func (a *ackIDs) parse(ackIDs []string) ([]uint64, error) {
	leases := make([]uint64, len(ackIDs))
	for i, id := range ackIDs {
		digits, ours := strings.CutSuffix(id, a.filler)
		lease, err := strconv.ParseUint(digits, 16, 64)
		if !ours || err != nil {
			return nil, invalid("You have passed an invalid ack ID to the service (ack_id=%.200s).", id)
		}
		leases[i] = lease
	}
	return leases, nil
}

func (s service) Acknowledge(_ context.Context, request *pubsubpb.AcknowledgeRequest) (*emptypb.Empty, error) {
	if err := checkAckRequestSize(request); err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, s.acknowledge(request.GetSubscription(), request.GetAckIds())
}

func (s service) ModifyAckDeadline(_ context.Context, request *pubsubpb.ModifyAckDeadlineRequest) (*emptypb.Empty, error) {
	if err := cmp.Or(checkAckRequestSize(request), checkNewDeadline(request.GetAckDeadlineSeconds())); err != nil {
		return nil, err
	}
	sameForAll := func(int) int32 { return request.GetAckDeadlineSeconds() }
	return &emptypb.Empty{}, s.modifyDeadlines(request.GetSubscription(), request.GetAckIds(), sameForAll)
}

func checkAckRequestSize(request proto.Message) error {
	if proto.Size(request) > maxAckRequestBytes {
		return requestTooLarge(maxAckRequestBytes)
	}
	return nil
}

func checkNewDeadline(deadlineSeconds int32) error {
	return checkRange("ack_deadline_seconds", deadlineSeconds, 0, maxAckDeadlineSeconds)
}

func (s *Server) acknowledge(name string, ackIDs []string) error {
	return s.eachLease(Call{Method: MethodAcknowledge, Resource: name}, ackIDs, func(sub *subscription, l *lease, _ int) { sub.ack(l) })
}

// modifyDeadlines makes the lease of ackIDs[i] end secondsFor(i) seconds from now. Zero is a nack.
func (s *Server) modifyDeadlines(name string, ackIDs []string, secondsFor func(i int) int32) error {
	defer s.notifyObservers() // nacks may have made dead letters
	return s.eachLease(Call{Method: MethodModifyAckDeadline, Resource: name}, ackIDs, func(sub *subscription, l *lease, i int) {
		if extension := seconds(secondsFor(i)); extension > 0 {
			sub.extend(l, s.now().Add(extension))
		} else {
			sub.fail(l, s.now())
		}
	})
}

// eachLease visits the leases that are still out. Without exactly-once delivery, an ID whose lease
// has ended is accepted and does nothing, which is the least that the real service promises.
func (s *Server) eachLease(call Call, ackIDs []string, visit func(sub *subscription, l *lease, i int)) error {
	if len(ackIDs) == 0 {
		return invalid("You have not specified an ack ID in the request.")
	}
	injected := s.faults.failingAckIDs(call, ackIDs)
	s.mu.Lock()
	defer s.mu.Unlock()
	sub, err := s.subscription(call.Resource)
	if err != nil {
		return err
	}
	ids, err := sub.ackIDs.parse(ackIDs)
	if err != nil {
		return err
	}
	exactlyOnce, failures := sub.config.GetEnableExactlyOnceDelivery(), map[string]string{}
	for _, i := range visitingOrder(ids, call.Method, exactlyOnce) {
		if exactlyOnce {
			if failure := cmp.Or(injected[ackIDs[i]], sub.ackFailure(call.Method, ids[i])); failure != "" {
				failures[ackIDs[i]] = failure
				continue
			}
		}
		if l := sub.leases[ids[i]]; l != nil {
			visit(sub, l, i)
		}
	}
	sub.lastActive = s.now()
	sub.wakeConsumers()
	return ackError(failures)
}

// visitingOrder lists the indexes of leases so that their order within a request does not matter:
// under exactly-once delivery a key's acks go first to last, and its nacks last to first.
func visitingOrder(leases []uint64, method string, exactlyOnce bool) []int {
	order := make([]int, len(leases))
	for i := range order {
		order[i] = i
	}
	if exactlyOnce {
		slices.SortFunc(order, func(a, b int) int { return cmp.Compare(leases[a], leases[b]) })
		if method != MethodAcknowledge {
			slices.Reverse(order)
		}
	}
	return order
}
