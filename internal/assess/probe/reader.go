package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/pullstream"
)

const (
	// leaseSeconds is the longest that Pub/Sub allows. It outlasts an experiment, so no lease is renewed.
	leaseSeconds = 600
	// maxOutstanding is what cutover asks of each of its streams.
	maxOutstanding = 62_500
)

var errSilent = errors.New("Pub/Sub did not deliver all of the probe's messages")

// A reader is one stream on a subscription. It acks only when told to.
type reader struct {
	client       pubsubpb.SubscriberClient
	subscription string
	stream       *pullstream.Stream
	responses    chan response
	// ended is closed once err is set.
	ended chan struct{}
	err   error
	close func()
}

type response struct {
	messages []*pubsubpb.ReceivedMessage
	arrived  time.Time
}

func textOf(received *pubsubpb.ReceivedMessage) string {
	return string(received.GetMessage().GetData())
}

func publishTime(received *pubsubpb.ReceivedMessage) time.Time {
	return received.GetMessage().GetPublishTime().AsTime()
}

// open starts to read a subscription that has just been made. The caller must close the reader.
func (b *bench) open(ctx context.Context, subscription string) *reader {
	ctx, cancel := context.WithCancel(ctx)
	r := &reader{client: b.subscriptions, subscription: subscription, responses: make(chan response, 1000), ended: make(chan struct{})}
	r.close = func() { cancel(); <-r.ended }
	r.stream = &pullstream.Stream{Monitor: new(pullstream.Monitor), Client: b.subscriptions, Made: time.Now(), Request: &pubsubpb.StreamingPullRequest{
		Subscription: subscription, StreamAckDeadlineSeconds: leaseSeconds, MaxOutstandingMessages: maxOutstanding,
	}}
	go func() {
		defer close(r.ended)
		r.err = cmp.Or(r.stream.Run(ctx, func(messages []*pubsubpb.ReceivedMessage) {
			select {
			case r.responses <- response{messages, time.Now()}:
			case <-ctx.Done():
			}
		}), ctx.Err())
	}()
	return r
}

// read hands responses to take until it has reported that all has come, and quiet has passed without another.
// Before that, a silence as long as patience is errSilent. Silence counts only while the stream is open.
func (r *reader) read(patience, quiet time.Duration, take func(response) (all bool, err error)) error {
	ticks := time.Tick(pubsub.SilenceTick)
	all := false
	for silence := time.Duration(0); !all || silence < quiet; {
		select {
		case <-r.ended:
			return r.err
		case next := <-r.responses:
			var err error
			all, err = take(next)
			if err != nil {
				return err
			}
			silence = 0
		case <-ticks:
			if r.stream.IsOpen() {
				silence += pubsub.SilenceTick
			}
			if !all && silence > patience {
				return errSilent
			}
		}
	}
	return nil
}

// ack returns once Pub/Sub has confirmed it.
func (r *reader) ack(ctx context.Context, messages []*pubsubpb.ReceivedMessage) error {
	for ackIDs := range slices.Chunk(pubsub.AckIDs(messages), pubsub.AckIDsPerRequest) {
		if _, err := r.client.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: r.subscription, AckIds: ackIDs}); err != nil {
			return fmt.Errorf("ack: %w", err)
		}
	}
	return nil
}

// drain acks messages until so many different ones have come, and then for as long as more come within quiet.
// It returns the first copy of each, and when the last copy of any arrived.
func (r *reader) drain(ctx context.Context, count int, patience, quiet time.Duration) (messages []*pubsubpb.ReceivedMessage, last time.Time, err error) {
	seen := map[string]bool{}
	err = r.read(patience, quiet, func(next response) (bool, error) {
		for _, received := range next.messages {
			if id := received.GetMessage().GetMessageId(); !seen[id] {
				seen[id], messages = true, append(messages, received)
			}
		}
		last = next.arrived
		return len(messages) >= count, r.ack(ctx, next.messages)
	})
	return messages, last, err
}
