package scratch

import (
	"context"
	"sync"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/internal/pubsub/pullstream"
)

const (
	// A stream carries at most 10 MB/s.
	streams            = 4
	ackDeadlineSeconds = 10
	outstandingBytes   = 2 << 20
)

// Read hands every delivery to take, one batch at a time, and acks it afterwards. On an ordered
// subscription a key's messages come in order. A message can come again under the same ID, and
// then the later ones of its key do too.
//
// Pub/Sub has no end to read up to, so Read goes on until ctx ends, and then returns nil. It
// returns early with take's error, or when Pub/Sub refuses or stays away. Start and Drain also find the end.
func (s *Subscription) Read(ctx context.Context, take func([]*pubsubpb.PubsubMessage) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var turn sync.Mutex
	var takeErr error
	inTurn := func(received []*pubsubpb.ReceivedMessage) {
		batch := make([]*pubsubpb.PubsubMessage, len(received))
		for i, r := range received {
			batch[i] = r.GetMessage()
		}
		turn.Lock()
		defer turn.Unlock()
		if takeErr == nil {
			takeErr = take(batch)
		}
		if takeErr != nil {
			stop()
		}
	}
	request := &pubsubpb.StreamingPullRequest{
		Subscription: s.Name, StreamAckDeadlineSeconds: ackDeadlineSeconds, MaxOutstandingBytes: outstandingBytes,
	}
	reading, ctx := errgroup.WithContext(ctx)
	for range streams {
		stream := &pullstream.Stream{Monitor: &s.monitor, Client: s.client, Request: request, AutoAck: true}
		reading.Go(func() error { return stream.Run(ctx, inTurn) })
	}
	if err := reading.Wait(); err != nil {
		return err
	}
	return takeErr
}
