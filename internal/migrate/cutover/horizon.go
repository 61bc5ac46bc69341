package cutover

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
)

// longestRetention is a little over the most that Pub/Sub allows.
const longestRetention = 32 * 24 * time.Hour

var errBacklogTooOld = errors.New("its backlog is too old for a snapshot")

// beginning is before every message that Pub/Sub has.
func (r *run) beginning() time.Time { return r.began.Add(-longestRetention) }

// readClock learns Pub/Sub's time, which no call tells, from the snapshot of an empty subscription.
func (r *run) readClock(ctx context.Context, m *move) (time.Time, error) {
	empty, err := r.newScratch(ctx, m)
	if err != nil {
		return time.Time{}, err
	}
	defer r.dropScratch(ctx, empty)
	return r.oldestUnacked(ctx, m, empty.Name)
}

func (r *run) newScratch(ctx context.Context, m *move) (*scratch.Subscription, error) {
	return scratch.Create(ctx, r.pubsub, scratch.Options{Project: r.project, Topic: m.target.Configured.GetTopic(), Owner: "cutover", Retention: pubsub.SnapshotLife})
}

func (r *run) dropScratch(ctx context.Context, sub *scratch.Subscription) {
	if err := sub.Delete(ctx); err != nil {
		r.Progress.Step("%v; it expires by itself", err)
	}
}

// findHorizon finds the oldest message that may be unconsumed although Kafka does not show it.
func (r *run) findHorizon(ctx context.Context, m *move) error {
	m.horizon = r.began
	var inbound []config.Link
	for _, s := range m.sources {
		inbound = append(inbound, s.Inbound...)
	}
	for _, s := range inbound {
		oldest, err := r.oldestUnacked(ctx, m, s.Subscription)
		if errors.Is(err, errBacklogTooOld) {
			oldest = r.beginning()
		} else if err != nil {
			return err
		}
		if oldest.Before(r.began) {
			m.inTransit = earlier(m.inTransit, oldest)
		}
		// Second, as a message may go from the bridge's subscription to its dead letters.
		if dead, err := r.hasDeadLetters(ctx, m, s); err != nil {
			return err
		} else if dead {
			oldest = r.beginning()
			m.notef("route %s has dead letters, so a message of any age may have missed Kafka, and all that Pub/Sub holds is read", s.Route.Name)
		}
		m.horizon = earlier(m.horizon, oldest)
	}
	return nil
}

func (r *run) hasDeadLetters(ctx context.Context, m *move, s config.Link) (bool, error) {
	if s.DeadLetterSubscription != "" {
		now, err := r.readClock(ctx, m)
		if err != nil {
			return false, err
		}
		oldest, err := r.oldestUnacked(ctx, m, s.DeadLetterSubscription)
		if errors.Is(err, errBacklogTooOld) {
			return true, nil
		}
		return oldest.Before(now), err
	}
	if s.DeadLetterKafkaTopic == "" {
		return false, nil
	}
	ends, err := r.client.Admin.ListEndOffsets(ctx, s.DeadLetterKafkaTopic)
	if err == nil {
		err = ends.Error()
	}
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return false, fmt.Errorf("look for dead letters in %s: %w", s.DeadLetterKafkaTopic, err)
	}
	for _, end := range ends[s.DeadLetterKafkaTopic] {
		if end.Offset > 0 {
			return true, nil
		}
	}
	return false, nil
}

// oldestUnacked returns the publish time of a subscription's oldest message, or Pub/Sub's time if it has none.
func (r *run) oldestUnacked(ctx context.Context, m *move, subscription string) (time.Time, error) {
	snapshot, err := r.probe(ctx, m, subscription)
	if err != nil {
		return time.Time{}, err
	}
	r.dropProbe(ctx, snapshot.GetName())
	return handover.OldestIn(snapshot), nil
}

// probe takes a snapshot that the caller drops. Its name is the same in every run, so the next clears a killed run's.
func (r *run) probe(ctx context.Context, m *move, subscription string) (*pubsubpb.Snapshot, error) {
	kind := subscription
	if scratch.Is(subscription) {
		kind = "clock"
	}
	sum := sha256.Sum256([]byte(m.Name + " " + kind))
	name := fmt.Sprintf("projects/%s/snapshots/topicferry-probe-%x", r.project, sum[:8])
	if err := r.client.DeleteSnapshot(ctx, name); err != nil {
		return nil, err
	}
	snapshot, err := r.takeSnapshot(ctx, name, subscription)
	if err != nil && !errors.Is(err, errBacklogTooOld) {
		r.dropProbe(ctx, name) // only the reply may have been lost
	}
	return snapshot, err
}

func (r *run) dropProbe(ctx context.Context, name string) {
	if err := r.client.DeleteSnapshot(ctx, name); err != nil {
		r.Progress.Step("%v; it expires by itself", err)
	}
}

func (r *run) takeSnapshot(ctx context.Context, name, subscription string) (*pubsubpb.Snapshot, error) {
	snapshot, err := r.client.TakeSnapshot(ctx, name, subscription)
	if status.Code(err) == codes.FailedPrecondition {
		return nil, fmt.Errorf("take a snapshot of %s: %w", pubsub.ShortName(subscription), errBacklogTooOld)
	}
	return snapshot, err
}

// earlier takes the zero time for none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
