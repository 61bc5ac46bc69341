package handover

import (
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/pubsub"
)

// TakeSnapshot returns the snapshot of that name, which it makes if there is none.
func (c *Client) TakeSnapshot(ctx context.Context, name, subscription string) (*pubsubpb.Snapshot, error) {
	snapshot, err := c.Subscriptions.CreateSnapshot(ctx, &pubsubpb.CreateSnapshotRequest{Name: name, Subscription: subscription})
	if status.Code(err) == codes.AlreadyExists {
		snapshot, err = c.Subscriptions.GetSnapshot(ctx, &pubsubpb.GetSnapshotRequest{Snapshot: name})
	}
	if err == nil {
		err = snapshot.GetExpireTime().CheckValid()
	}
	if err != nil {
		return nil, fmt.Errorf("take a snapshot of %s: %w", subscription, err)
	}
	return snapshot, nil
}

// DeleteSnapshot works even if ctx has ended, or the snapshot is gone.
func (c *Client) DeleteSnapshot(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	_, err := c.Subscriptions.DeleteSnapshot(ctx, &pubsubpb.DeleteSnapshotRequest{Snapshot: name})
	if err != nil && status.Code(err) != codes.NotFound {
		return fmt.Errorf("delete %s: %w", name, err)
	}
	return nil
}

// OldestIn returns the publish time of a snapshot's oldest message, or the time of its creation if it has none.
func OldestIn(snapshot *pubsubpb.Snapshot) time.Time {
	return snapshot.GetExpireTime().AsTime().Add(-pubsub.SnapshotLife)
}
