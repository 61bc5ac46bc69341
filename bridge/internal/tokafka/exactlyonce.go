package tokafka

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// maxExactAcks is what Google's clients send at once. A refusal names every ID, and has to fit in the reply's trailers.
	maxExactAcks = 1000
	// exactRetryFor is how long Google's clients repeat an ack too.
	exactRetryFor = 10 * time.Minute
)

var exactRetry = retry.Policy{Initial: 10 * time.Millisecond, Max: 500 * time.Millisecond}

// ackFailures are the ack IDs that an exactly-once subscription refused, each with its reason. The request's other IDs took effect.
type ackFailures map[string]string

func ackFailuresOf(err error) ackFailures {
	for _, detail := range status.Convert(err).Details() {
		info, _ := detail.(*errdetails.ErrorInfo)
		for _, reason := range info.GetMetadata() {
			if strings.HasPrefix(reason, "TRANSIENT_") || strings.HasPrefix(reason, "PERMANENT_") {
				return info.GetMetadata()
			}
		}
	}
	return nil
}

func (v ackFailures) transient(ackID []byte) bool {
	return strings.HasPrefix(v[string(ackID)], "TRANSIENT_")
}

func (v ackFailures) lost(ackID []byte) bool { return v[string(ackID)] != "" && !v.transient(ackID) }

// An exactAcker acks on an exactly-once subscription, which answers for each ID, and refuses one whose key has an
// earlier message unacked. So it goes over all that wait in the order of their arrival, one call at a time, and an
// ID that must wait never holds up the one that it waits for.
type exactAcker struct {
	puller *puller

	mu              sync.Mutex
	trying, waiting []exactAck
	running         bool
	failures        int // of whole calls, in a row; only try uses it
}

type exactAck struct {
	id      []byte
	arrival int
	since   time.Time
}

func (a *exactAcker) ack(messages []*inbound) {
	acks, now := make([]exactAck, len(messages)), time.Now()
	for i, m := range messages {
		acks[i] = exactAck{id: bytes.Clone(m.ackID), arrival: m.arrival, since: now} // a copy lets the message go
	}
	a.add(acks)
}

// adopt takes over an encoded AcknowledgeRequest. Repeating the acks that took effect does no harm.
func (a *exactAcker) adopt(request []byte) {
	var acks []exactAck
	for fields := rawproto.Fields(request); fields.Next(); {
		if fields.Number == 2 {
			acks = append(acks, exactAck{id: fields.Bytes, since: time.Now()})
		}
	}
	a.add(acks)
}

func (a *exactAcker) add(acks []exactAck) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiting = append(a.waiting, acks...)
	if !a.running {
		a.running = true
		a.puller.pipeline.working.Go(a.run)
	}
}

func (a *exactAcker) run() {
	ctx := a.puller.pipeline.ctx
	for failures := 0; ; {
		failures++
		if a.try(ctx) {
			failures = 0
		} else {
			retry.Sleep(ctx, exactRetry.Delay(failures))
		}
		a.mu.Lock()
		running := len(a.waiting) > 0 && ctx.Err() == nil
		a.running = running
		a.mu.Unlock()
		if !running {
			return
		}
	}
}

// try sends every waiting ack once, and reports whether any of them is done with.
func (a *exactAcker) try(ctx context.Context) (progress bool) {
	a.mu.Lock()
	acks := a.waiting
	slices.SortStableFunc(acks, func(x, y exactAck) int { return cmp.Compare(x.arrival, y.arrival) })
	a.trying, a.waiting = acks, nil
	a.mu.Unlock()
	var again []exactAck
	for some := range slices.Chunk(acks, maxExactAcks) {
		again = append(again, a.send(ctx, some)...)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.trying, a.waiting = nil, append(again, a.waiting...)
	return len(again) < len(acks)
}

// send makes one call, and returns the acks that are worth repeating.
func (a *exactAcker) send(ctx context.Context, acks []exactAck) (again []exactAck) {
	p := a.puller
	request := rawproto.AppendBytes(nil, 1, []byte(p.link.Subscription))
	for _, ack := range acks {
		request = rawproto.AppendBytes(request, 2, ack.id)
	}
	err := p.call(ctx, acknowledgeMethod, request)
	refused := ackFailuresOf(err)
	answered := err == nil || refused != nil
	switch {
	case answered:
		a.failures = 0
		p.problems.Clear("ack")
	case ctx.Err() != nil:
		return acks
	default:
		p.route.CountAckFailure()
		a.failures++
		if a.failures > 2 {
			p.problems.Set("ack", p.ackProblem(err))
		}
	}
	lost := 0
	for _, ack := range acks {
		repeatable := refused.transient(ack.id) || !answered && status.Code(err) != codes.InvalidArgument
		if repeatable && time.Since(ack.since) < exactRetryFor {
			again = append(again, ack)
		} else if !answered || refused[string(ack.id)] != "" {
			lost++
		}
	}
	if lost > 0 {
		p.route.CountAckFailure()
		p.route.Log.Warn("Pub/Sub refused the acks of messages that Kafka already has, and will deliver them again",
			zap.String("where", p.link.Subscription), zap.Int("may_repeat", lost))
	}
	return again
}

func (a *exactAcker) ackIDs() (ids [][]byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, ack := range slices.Concat(a.trying, a.waiting) {
		ids = append(ids, ack.id)
	}
	return ids
}

func (a *exactAcker) unconfirmed() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.trying) + len(a.waiting)
}
