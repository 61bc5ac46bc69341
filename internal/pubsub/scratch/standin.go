package scratch

import (
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/pubsub"
)

// SnapshotFrom returns a snapshot that stands in for a time on Google's emulator, which seeks an ordered subscription
// only to the snapshot of another. There a new subscription starts with all that its topic retains, so it is enough
// to ack what is older. Delete removes the snapshot.
func (s *Subscription) SnapshotFrom(ctx context.Context, from time.Time) (pubsub.Position, error) {
	leases := pubsub.KeepLeases(ctx, s.client, s.Name, time.Minute)
	defer func() { _ = leases.Release(ctx) }() // they end with the subscription
	for {
		//nolint:staticcheck // The emulator answers such a pull with all that it can hand out.
		reply, err := s.client.Pull(ctx, &pubsubpb.PullRequest{Subscription: s.Name, MaxMessages: pubsub.AckIDsPerRequest, ReturnImmediately: true})
		if err != nil {
			return pubsub.Position{}, fmt.Errorf("read %s: %w", s.Name, err)
		}
		received := reply.GetReceivedMessages()
		if len(received) == 0 {
			break
		}
		var older []string
		for _, m := range leases.Add(received) {
			if m.GetPublishTime().AsTime().Before(from) {
				older = append(older, m.GetMessageId())
			}
		}
		leases.Extend(ctx, received)
		if _, err := leases.Ack(ctx, older); err != nil {
			return pubsub.Position{}, err
		}
	}
	request := s.snapshotRequest(s.Name)
	s.snapshots = append(s.snapshots, request.GetName())
	_, _, err := pubsub.TakeSnapshot(ctx, s.client, request)
	return pubsub.Position{Snapshot: request.GetName()}, err
}
