package scratch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// SnapshotLife is how long a snapshot lasts, counted from its oldest unacked message, or from its creation
// if there is none. That is the only fact about a backlog that Pub/Sub's API gives away.
const SnapshotLife = 7 * 24 * time.Hour

// AckedBefore returns a publish time before which a subscription has acked every message: that of
// its oldest unacked one, or with no backlog Pub/Sub's own time. It is the zero time if the backlog
// is about a week old or more.
//
// The API has no offsets, but a snapshot's expiry tells this. The snapshot is made in the project,
// deleted at once, and takes nothing from the subscription.
func AckedBefore(ctx context.Context, conn grpc.ClientConnInterface, project, owner, subscription string) (time.Time, error) {
	client, now := pubsubpb.NewSubscriberClient(conn), time.Now()
	name := "projects/" + project + "/snapshots/" + newID(owner, now)
	if ctx.Err() != nil {
		return time.Time{}, ctx.Err()
	}
	// As in Create, an interrupt waits for the answer.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	var snapshot *pubsubpb.Snapshot
	err := call(ctx, func(ctx context.Context) (err error) {
		snapshot, err = client.CreateSnapshot(ctx, &pubsubpb.CreateSnapshotRequest{Name: name, Subscription: subscription, Labels: ownerLabels(owner, now)})
		if status.Code(err) == codes.AlreadyExists {
			snapshot, err = client.GetSnapshot(ctx, &pubsubpb.GetSnapshotRequest{Snapshot: name})
		}
		return err
	})
	if status.Code(err) == codes.FailedPrecondition {
		return time.Time{}, nil
	} else if err != nil {
		return time.Time{}, fmt.Errorf("take a snapshot of %s: %w", subscription, err)
	}
	_ = removeSnapshot(ctx, client, name) // a sweep gets it otherwise
	if snapshot.GetExpireTime() == nil {
		return time.Time{}, errors.New("a snapshot has no expiry time")
	}
	return snapshot.GetExpireTime().AsTime().Add(-SnapshotLife), nil
}

func removeSnapshot(ctx context.Context, client pubsubpb.SubscriberClient, name string) error {
	err := call(ctx, func(ctx context.Context) error {
		_, err := client.DeleteSnapshot(ctx, &pubsubpb.DeleteSnapshotRequest{Snapshot: name})
		return ignore(codes.NotFound, err)
	})
	if err != nil {
		return fmt.Errorf("delete %s: %w", name, err)
	}
	return nil
}
