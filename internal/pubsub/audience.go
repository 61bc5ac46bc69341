package pubsub

import (
	"context"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem"
)

// Audience lists the subscriptions of a link's topic, or returns nil if we may not look, which publishing does not need.
// It is a problem of kind Refused if the topic could confirm a record and yet drop it.
func Audience(ctx context.Context, topics pubsubpb.PublisherClient, link config.Link) ([]string, error) {
	name, subscriptions := link.PubSubTopic, []string{}
	ctx = Routed(ctx, "topic", name)
	topic, err := topics.GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: name})
	if HasTransform(topic) && !link.Route.PubSub.AcceptTransforms {
		return nil, problem.New(problem.Refused, "%s has a message transform, which can drop records unseen; remove it, or set pubsub.accept_transforms on the route", name)
	}
	for request := (&pubsubpb.ListTopicSubscriptionsRequest{Topic: name, PageSize: 1000}); err == nil; {
		var page *pubsubpb.ListTopicSubscriptionsResponse
		page, err = topics.ListTopicSubscriptions(ctx, request)
		subscriptions = append(subscriptions, page.GetSubscriptions()...)
		request.PageToken = page.GetNextPageToken()
		if request.PageToken == "" {
			break
		}
	}
	switch {
	case status.Code(err) == codes.PermissionDenied:
		return nil, nil
	case err == nil && len(subscriptions) == 0 && topic.GetMessageRetentionDuration().AsDuration() == 0:
		return nil, problem.New(problem.Refused, "%s has no subscription and no retention, so Pub/Sub would discard the records; give it one or the other", name)
	}
	return subscriptions, err
}
