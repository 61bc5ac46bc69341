package scratch

import (
	"context"
	"errors"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
)

// AckedBefore returns a publish time before which a subscription has acked every message: that of
// its oldest unacked one, or with no backlog Pub/Sub's own time. It is the zero time if the backlog
// is about a week old or more.
//
// The API has no offsets, but a snapshot's expiry tells this. The snapshot is made in the project,
// deleted at once, and takes nothing from the subscription.
func AckedBefore(ctx context.Context, conn grpc.ClientConnInterface, project, owner, subscription string) (time.Time, error) {
	return NewMaker(conn, project, owner).AckedBefore(ctx, subscription)
}

// Clock returns Pub/Sub's time, which no call tells. It must be called before any seek, while the subscription holds
// nothing older than itself. The result lies between the subscription's creation and now, give or take Timing.ExpirySlack.
func (s *Subscription) Clock(ctx context.Context) (time.Time, error) {
	if s.startedFull { // A snapshot would tell the age of the topic's oldest message. An emulator runs on our own clock.
		return time.Now(), nil
	}
	s.awaitRest(ctx)
	snapshot, err := s.probe(ctx, s.Name)
	return pubsub.OldestIn(snapshot), err
}

// SeekToBacklog asks for what another subscription has not acked, through a snapshot that Delete removes.
// It returns the publish time of the oldest such message, or Pub/Sub's time if there is none.
func (s *Subscription) SeekToBacklog(ctx context.Context, subscription string) (oldest time.Time, err error) {
	request := s.snapshotRequest(subscription)
	// After a failure too, since only the reply may have been lost.
	s.snapshots = append(s.snapshots, request.GetName())
	snapshot, _, err := pubsub.TakeSnapshot(ctx, s.client, request)
	if err != nil {
		return time.Time{}, err
	}
	return pubsub.OldestIn(snapshot), s.Seek(ctx, pubsub.Position{Snapshot: snapshot.GetName()})
}

// A Maker makes the scratch resources of one command.
type Maker struct {
	client         pubsubpb.SubscriberClient
	project, owner string
	// rest is how long a new resource is left alone.
	rest time.Duration
	// snapshots names those that may still exist. A Subscription's Delete removes them, or else a sweep does.
	snapshots []string
	// Undeleted says why snapshots that were taken only for their expiry times have stayed.
	Undeleted error
}

// NewMaker returns one that is not safe for concurrent use.
func NewMaker(conn grpc.ClientConnInterface, project, owner string) *Maker {
	return &Maker{client: pubsubpb.NewSubscriberClient(retry.Conn(conn)), project: project, owner: owner}
}

func (m *Maker) snapshotRequest(subscription string) *pubsubpb.CreateSnapshotRequest {
	now := time.Now()
	return &pubsubpb.CreateSnapshotRequest{
		Name:         "projects/" + m.project + "/snapshots/" + newID(m.owner, now),
		Subscription: subscription, Labels: ownerLabels(m.owner, now),
	}
}

// probe takes a snapshot only for its expiry time, and deletes it.
func (m *Maker) probe(ctx context.Context, subscription string) (*pubsubpb.Snapshot, error) {
	request := m.snapshotRequest(subscription)
	snapshot, _, err := pubsub.TakeSnapshot(ctx, m.client, request)
	if err == nil || retry.Transient(err) { // Only the reply may have been lost.
		retry.Sleep(ctx, m.rest)
		if err := pubsub.DeleteSnapshot(ctx, m.client, request.GetName()); err != nil {
			m.snapshots, m.Undeleted = append(m.snapshots, request.GetName()), errors.Join(m.Undeleted, err)
		}
	}
	return snapshot, err
}

// AckedBefore does what the package's AckedBefore does, with the maker's project and owner.
func (m *Maker) AckedBefore(ctx context.Context, subscription string) (time.Time, error) {
	snapshot, err := m.probe(ctx, subscription)
	switch {
	case status.Code(err) == codes.FailedPrecondition: // as for a backlog that is too old
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, err
	}
	return pubsub.OldestIn(snapshot), nil
}
