package cutover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
)

const (
	// longestRetention is a little over the most that Pub/Sub allows.
	longestRetention = 32 * 24 * time.Hour
	scratchOwner     = "cutover"
)

// beginning is before every message that Pub/Sub has.
func (r *run) beginning() time.Time { return r.began.Add(-longestRetention) }

// readClock learns Pub/Sub's time, which takes an empty subscription.
func (r *run) readClock(ctx context.Context, m *move) (time.Time, error) {
	empty, err := r.newScratch(ctx, m)
	if err != nil {
		return time.Time{}, err
	}
	defer func() { r.noteLeftover(empty.Delete(ctx)) }()
	return empty.Clock(ctx)
}

func (r *run) newScratch(ctx context.Context, m *move) (*scratch.Subscription, error) {
	return scratch.Create(ctx, r.client.PubSub, scratch.Options{
		Project: r.client.Config.PubSub.Project, Topic: m.target.Configured.GetTopic(),
		Owner: scratchOwner, Retention: pubsub.SnapshotLife,
	})
}

// noteLeftover reports a failure to delete something that was made only for this run.
func (r *run) noteLeftover(err error) {
	if err != nil {
		r.Progress.Step("%v; it expires by itself", err)
	}
}

// findHorizon finds the oldest message that may be unconsumed although Kafka does not show it:
// one that the bridge has yet to copy to Kafka, or has made a dead letter of.
func (r *run) findHorizon(ctx context.Context, m *move) error {
	m.horizon = r.began
	var inbound []config.Link
	for _, s := range m.topics {
		inbound = append(inbound, s.Inbound...)
	}
	for _, link := range inbound {
		oldest, err := r.oldestUnacked(ctx, link.Subscription)
		if err != nil {
			return err
		}
		if oldest.Before(r.began) {
			m.inTransit = handover.Earlier(m.inTransit, oldest)
		}
		// The dead letters are looked at second, as a message may go there from the bridge's subscription meanwhile.
		if dead, err := r.hasDeadLetters(ctx, m, link); err != nil {
			return err
		} else if dead {
			oldest = r.beginning()
			m.notef("route %s has dead letters, so a message of any age may have missed Kafka, and all that Pub/Sub holds is read", link.Route.Name)
		}
		m.horizon = handover.Earlier(m.horizon, oldest)
	}
	return nil
}

func (r *run) hasDeadLetters(ctx context.Context, m *move, link config.Link) (bool, error) {
	if link.DeadLetterSubscription != "" {
		now, err := r.readClock(ctx, m)
		if err != nil {
			return false, err
		}
		oldest, err := r.oldestUnacked(ctx, link.DeadLetterSubscription)
		return oldest.Before(now), err
	}
	if link.DeadLetterKafkaTopic == "" {
		return false, nil
	}
	extents, err := kafka.TopicExtents(ctx, r.client.Kafka, link.DeadLetterKafkaTopic)
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return false, fmt.Errorf("look for dead letters in %s: %w", link.DeadLetterKafkaTopic, err)
	}
	return slices.ContainsFunc(extents, func(e kafka.Extent) bool { return e.HighWatermark > 0 }), nil
}

// oldestUnacked returns the publish time of a subscription's oldest message, or Pub/Sub's time if it has none.
// For a backlog that is too old to tell, it returns the beginning.
func (r *run) oldestUnacked(ctx context.Context, subscription string) (time.Time, error) {
	oldest, err := scratch.AckedBefore(ctx, r.client.PubSub, r.client.Config.PubSub.Project, scratchOwner, subscription)
	return handover.Later(oldest, r.beginning()), err
}
