package pubsub

import (
	"context"
	"fmt"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// DeleteSnapshot works even if ctx has ended, or the snapshot is gone.
func DeleteSnapshot(ctx context.Context, client pubsubpb.SubscriberClient, name string) error {
	ctx, cancel := UntilPropagated(ctx)
	defer cancel()
	_, err := client.DeleteSnapshot(ctx, &pubsubpb.DeleteSnapshotRequest{Snapshot: name})
	return deleted(name, err)
}

// DeleteSubscription works even if ctx has ended, or the subscription is gone.
func DeleteSubscription(ctx context.Context, client pubsubpb.SubscriberClient, name string) error {
	ctx, cancel := UntilPropagated(ctx)
	defer cancel()
	_, err := client.DeleteSubscription(ctx, &pubsubpb.DeleteSubscriptionRequest{Subscription: name})
	return deleted(name, err)
}

// DeleteTopic works even if ctx has ended, or the topic is gone.
func DeleteTopic(ctx context.Context, client pubsubpb.PublisherClient, name string) error {
	ctx, cancel := UntilPropagated(ctx)
	defer cancel()
	_, err := client.DeleteTopic(ctx, &pubsubpb.DeleteTopicRequest{Topic: name})
	return deleted(name, err)
}

func deleted(name string, err error) error {
	if err != nil && status.Code(err) != codes.NotFound {
		return fmt.Errorf("delete %s: %w", name, err)
	}
	return nil
}
