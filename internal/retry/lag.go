package retry

import (
	"context"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// lags reports whether a call has missed resources that a Get finds, as it can soon after another process made them.
func lags(ctx context.Context, conn grpc.ClientConnInterface, request any, err error) bool {
	if status.Code(err) != codes.NotFound {
		return false
	}
	topics, subscriptions := pubsubpb.NewPublisherClient(conn), pubsubpb.NewSubscriberClient(conn)
	switch request := request.(type) {
	case *pubsubpb.PublishRequest:
		return TopicLags(ctx, topics, request.GetTopic(), err)
	case *pubsubpb.Subscription:
		deadLetters := request.GetDeadLetterPolicy().GetDeadLetterTopic()
		return TopicLags(ctx, topics, request.GetTopic(), err) && (deadLetters == "" || TopicLags(ctx, topics, deadLetters, err))
	case *pubsubpb.PullRequest:
		return SubscriptionLags(ctx, subscriptions, request.GetSubscription(), err)
	case *pubsubpb.CreateSnapshotRequest:
		return SubscriptionLags(ctx, subscriptions, request.GetSubscription(), err)
	case *pubsubpb.SeekRequest:
		if name := request.GetSnapshot(); name != "" {
			if _, err := subscriptions.GetSnapshot(ctx, &pubsubpb.GetSnapshotRequest{Snapshot: name}); err != nil {
				return false
			}
		}
		return SubscriptionLags(ctx, subscriptions, request.GetSubscription(), err)
	}
	return false
}

// TopicLags reports whether an error calls a topic missing that a Get finds, with its schema.
func TopicLags(ctx context.Context, client pubsubpb.PublisherClient, name string, err error) bool {
	if status.Code(err) != codes.NotFound {
		return false
	}
	found, err := client.GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: name})
	return err == nil && found.GetSchemaSettings().GetSchema() != "_deleted-schema_"
}

// SubscriptionLags reports whether an error calls a subscription missing that a Get finds, on its topic.
func SubscriptionLags(ctx context.Context, client pubsubpb.SubscriberClient, name string, err error) bool {
	if status.Code(err) != codes.NotFound {
		return false
	}
	found, err := client.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: name})
	return err == nil && !found.GetDetached() && found.GetTopic() != "_deleted-topic_"
}
