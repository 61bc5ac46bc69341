package snapshot

import (
	"context"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
)

// tryOnEmulator finds out whether a local server is Google's emulator, and refuses a seek that it cannot make.
// That emulator seeks an ordered subscription neither to a time, nor to the snapshot of an unordered one.
func (c Client) tryOnEmulator(ctx context.Context, s *Seek) (err error) {
	s.onEmulator, err = pubsub.IsEmulator(ctx, pubsubpb.NewSchemaServiceClient(c.PubSub), c.Config.PubSub.Project)
	switch {
	case !s.onEmulator || !s.live.GetEnableMessageOrdering():
		return err
	case s.Time != nil && s.topicRetention == 0:
		return noTimeSeek("its topic has no retention")
	case s.Time != nil:
		return nil
	}
	// A snapshot does not say what it was taken of, so only a seek can tell.
	trial, remove, err := c.scratchFor(ctx, s, true)
	if err != nil {
		return nil //nolint:nilerr // The count reports it, and a seek needs no scratch subscription.
	}
	defer remove()
	if status.Code(trial.Seek(ctx, s.target)) == codes.FailedPrecondition {
		return problem.New(problem.Refused, "the emulator cannot seek an ordered subscription to the snapshot of an unordered one").
			WithCure("take the snapshot of an ordered subscription, or rehearse on topicferry sandbox")
	}
	return nil
}

// needsStandIn reports whether the seek goes to a snapshot that is made of the topic's retention, in place of its time.
func (s *Seek) needsStandIn() bool {
	return s.onEmulator && s.live.GetEnableMessageOrdering() && s.Time != nil
}

// checkStandIn refuses a stand-in that could lack an unacked message which the seek is to keep.
func (s *Seek) checkStandIn() error {
	switch {
	case !s.needsStandIn() || s.options.DryRun:
		return nil
	case s.Counts == nil:
		return noTimeSeek("there are no counts (" + s.NotCounted + ")")
	case s.Counts.keptBeyondTopic:
		return noTimeSeek("its backlog reaches further back than its topic's retention")
	}
	return nil
}

func noTimeSeek(why string) error {
	return problem.New(problem.Refused, "the emulator cannot seek an ordered subscription to a time, and nothing can stand in for that, as %s", why).
		WithCure("seek to a snapshot, or rehearse on topicferry sandbox")
}
