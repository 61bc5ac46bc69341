package probe

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/assess/doctor"
	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// Each of splitKeys gets three requests, and a group's offset is taken to fall in the middle of the second.
	splitKeys   = 10
	halfRequest = 5
	// The texts say what becomes of a message.
	earlier, sameRequest, unconsumed = "acked, in an earlier request or of another key", "acked, in the same request", "given back"

	// largeRequest is the most messages that the bridge puts into one.
	largeRequest, largeRequests = 1000, 5

	fixCaughtUp = "Cut over only a group that has caught up, or expect more repeats than cutover states. Nothing is skipped."
)

// redelivery does what a cutover does: it acks up to a point in each key, holds the rest, and gives that back.
func (p *probe) redelivery(ctx context.Context) error {
	name, err := p.subscribe(ctx, ordered())
	if err != nil {
		return err
	}
	if err := each(ctx, splitKeys, atOnce, p.publishSplit); err != nil {
		return err
	}
	r := p.open(ctx, name)
	defer r.close()
	if err := p.ackAndGiveBack(ctx, r); err != nil {
		return err
	}
	again := map[string]map[string]bool{earlier: {}, sameRequest: {}, unconsumed: {}}
	err = r.read(p.Timing.LongQuiet, p.Timing.Quiet, func(next response) (bool, error) {
		for _, received := range next.messages {
			if ids := again[textOf(received)]; ids != nil {
				ids[received.GetMessage().GetMessageId()] = true
			}
		}
		return len(again[unconsumed]) == splitKeys*3*halfRequest, r.ack(ctx, next.messages)
	})
	if err != nil {
		return err
	}
	wider := len(again[earlier])
	p.exactNacks = wider+len(again[sameRequest]) == 0
	p.noteCount("redelivered_same_request", len(again[sameRequest]),
		fmt.Sprintf("of %d acked messages came again with the rest of their request", splitKeys*halfRequest))
	p.noteCount("redelivered_others", wider, fmt.Sprintf("of %d other acked messages came again", splitKeys*4*halfRequest))
	switch {
	case wider > 2*halfRequest:
		p.find(doctor.Fail, fixCaughtUp, "%d acked messages came again that shared no publish request with an unacked one", wider)
	case wider > 0: // Pub/Sub may repeat any request now and then.
		p.find(doctor.Unknown, "Probe again.", "%d acked messages of other requests came again, which may have been chance", wider)
	}
	return nil
}

func (p *probe) publishSplit(ctx context.Context, i int) error {
	key := strconv.Itoa(i)
	for _, request := range [][3]string{{"other" + key, earlier, earlier}, {key, earlier, earlier}, {key, sameRequest, unconsumed}, {key, unconsumed, unconsumed}} {
		retry.Sleep(ctx, 2*pubsub.RequestSpread) // Cutover takes closer requests for one.
		texts := slices.Concat(slices.Repeat(request[1:2], halfRequest), slices.Repeat(request[2:], halfRequest))
		if err := p.publish(ctx, request[0], texts...); err != nil {
			return err
		}
	}
	return nil
}

// ackAndGiveBack does not wait for a key's last request, which Pub/Sub may keep back.
func (p *probe) ackAndGiveBack(ctx context.Context, r *reader) error {
	var held []*pubsubpb.ReceivedMessage
	acked, heldKeys := map[string]bool{}, map[string]bool{}
	err := r.read(p.Timing.LongQuiet, p.Timing.Quiet, func(next response) (bool, error) {
		var consumed []*pubsubpb.ReceivedMessage
		for _, received := range next.messages {
			if textOf(received) == unconsumed {
				held, heldKeys[received.GetMessage().GetOrderingKey()] = append(held, received), true
			} else {
				consumed, acked[received.GetMessage().GetMessageId()] = append(consumed, received), true
			}
		}
		return len(heldKeys) == splitKeys && len(acked) >= splitKeys*5*halfRequest, r.ack(ctx, consumed)
	})
	if err != nil {
		return err
	}
	_, err = p.subscriptions.ModifyAckDeadline(ctx, &pubsubpb.ModifyAckDeadlineRequest{Subscription: r.subscription, AckIds: pubsub.AckIDs(held)})
	if err != nil {
		return fmt.Errorf("give messages back: %w", err)
	}
	return nil
}

// requestTimes tests how cutover tells the messages of one request: by their key and publish time.
func (p *probe) requestTimes(ctx context.Context) error {
	name, err := p.subscribe(ctx, ordered())
	if err != nil {
		return err
	}
	for i := range largeRequests {
		if err := p.publish(ctx, strconv.Itoa(i), slices.Repeat([]string{strings.Repeat("x", 500)}, largeRequest)...); err != nil {
			return err
		}
	}
	r := p.open(ctx, name)
	defer r.close()
	messages, _, err := r.drain(ctx, largeRequests*largeRequest, p.Timing.LongQuiet, 0)
	if err != nil {
		return err
	}
	var spread time.Duration
	for _, request := range lists.Group(messages, func(m *pubsubpb.ReceivedMessage) string { return m.GetMessage().GetOrderingKey() }) {
		times := lists.Map(request, publishTime)
		spread = max(spread, slices.MaxFunc(times, time.Time.Compare).Sub(slices.MinFunc(times, time.Time.Compare)))
	}
	p.noteTime("request_spread", spread, pubsub.RequestSpread, "how far apart the publish times of one request were")
	const tooWide = "the publish times of one request were %s apart, and cutover allows for %s"
	switch {
	case spread <= pubsub.RequestSpread:
	case p.exactNacks && auth.Emulated(): // Google says that the service does redeliver whole requests, whatever one trial shows.
		p.find(doctor.Warn, "None is needed, since this server redelivers no acked message with its request.", tooWide, spread, pubsub.RequestSpread)
	default:
		p.find(doctor.Fail, fixCaughtUp, tooWide, spread, pubsub.RequestSpread)
	}
	return nil
}
