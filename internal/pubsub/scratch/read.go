package scratch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// A stream carries at most 10 MB/s.
	streams            = 4
	ackDeadlineSeconds = 10
	outstandingBytes   = 2 << 20
	// ackIDsPerRequest stays under Pub/Sub's 512 kB.
	ackIDsPerRequest = 1000
	// outagePatience is how long streams may keep failing before Read gives up.
	outagePatience = 30 * time.Second
)

// Read hands every delivery to take, one batch at a time, and acks it afterwards. On an ordered
// subscription a key's messages come in order. A message can come again under the same ID, and
// then the later ones of its key do too.
//
// Pub/Sub has no end to read up to, so Read goes on until ctx ends, and then returns nil. It
// returns early with take's error, or when Pub/Sub refuses or stays away.
func (s *Subscription) Read(ctx context.Context, take func([]*pubsubpb.PubsubMessage) error) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	var turn sync.Mutex
	inTurn := func(batch []*pubsubpb.PubsubMessage) error {
		turn.Lock()
		defer turn.Unlock()
		return take(batch)
	}
	results := make(chan error)
	for range streams {
		go func() { results <- s.keepStreaming(reading, inTurn) }()
	}
	var first error
	for range streams {
		if err := <-results; err != nil && first == nil {
			first = err
			stop()
		}
	}
	return first
}

// takeError keeps the caller's error from being read as Pub/Sub's.
type takeError struct{ error }

func (s *Subscription) keepStreaming(ctx context.Context, take func([]*pubsubpb.PubsubMessage) error) error {
	var failingSince time.Time
	for failures := 0; ; failures++ {
		began := time.Now()
		err := s.stream(ctx, take)
		if own, isOwn := errors.AsType[takeError](err); isOwn {
			return own.error
		}
		if ctx.Err() != nil {
			return nil
		}
		if failingSince.IsZero() || time.Since(began) > outagePatience/2 {
			failingSince, failures = time.Now(), 0
		}
		passing := mayPass(err) || errors.Is(err, io.EOF) || status.Code(err) == codes.DeadlineExceeded
		if !passing || time.Since(failingSince) > outagePatience {
			return fmt.Errorf("read %s: %w", s.Name, err)
		}
		if !pause(ctx, failures) {
			return nil
		}
	}
}

func (s *Subscription) stream(ctx context.Context, take func([]*pubsubpb.PubsubMessage) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.monitor.Open(ctx, s.client, &pubsubpb.StreamingPullRequest{
		Subscription: s.Name, StreamAckDeadlineSeconds: ackDeadlineSeconds, MaxOutstandingBytes: outstandingBytes,
	})
	if err != nil {
		return err
	}
	for {
		received, err := stream.Recv()
		if err != nil {
			return err
		}
		batch, ackIDs := make([]*pubsubpb.PubsubMessage, len(received)), make([]string, len(received))
		for i, r := range received {
			batch[i], ackIDs[i] = r.GetMessage(), r.GetAckId()
		}
		if err := take(batch); err != nil {
			return takeError{err}
		}
		for chunk := range slices.Chunk(ackIDs, ackIDsPerRequest) {
			stream.Send(&pubsubpb.StreamingPullRequest{AckIds: chunk})
		}
	}
}
