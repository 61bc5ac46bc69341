package pubsub

import (
	"context"
	"errors"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/problem"
)

// The ways in which a topic can confirm a record that nobody will get. Audience's problems wrap them.
var (
	ErrTransformed  = errors.New("has a message transform")
	ErrKeepsNothing = errors.New("has no subscription and no retention")
	ErrOnlyEchoes   = errors.New("has no retention and only the bridge's own subscription")
)

// Audience lists a topic's subscriptions, and returns a problem of kind Refused if the topic can drop a record.
// own is the bridge's subscription on the topic, or empty if that counts as a reader. ErrOnlyEchoes comes with the list.
//
// Publishing needs no right to look, so what we may not see is taken to be in order. The list is then nil.
func Audience(ctx context.Context, topics pubsubpb.PublisherClient, name, own string, acceptTransforms bool) ([]string, error) {
	ctx = Routed(ctx, "topic", name)
	topic, err := topics.GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: name})
	if err != nil && !CannotSee(err) {
		return nil, err
	}
	if err := CheckTransforms(name, topic, acceptTransforms); err != nil {
		return nil, err
	}
	subscriptions, err := SubscriptionsOf(ctx, topics, name)
	switch {
	case CannotSee(err):
		return nil, nil
	case err != nil || topic == nil || Retains(topic):
		return subscriptions, err
	}
	err = CheckReaders(name, subscriptions, own)
	if errors.Is(err, ErrKeepsNothing) {
		return nil, err
	}
	return subscriptions, err
}

// CheckTransforms returns Audience's problem for a topic with a transform.
func CheckTransforms(name string, topic *pubsubpb.Topic, accept bool) error {
	if HasTransform(topic) && !accept {
		return problem.New(problem.Refused, "%s %w, which can drop records unseen", name, ErrTransformed).
			WithCure("remove it, or set pubsub.accept_transforms on the route")
	}
	return nil
}

// Retains reports whether a topic keeps its messages even if it has no subscription.
func Retains(topic *pubsubpb.Topic) bool { return topic.GetMessageRetentionDuration().AsDuration() > 0 }

// CheckReaders returns Audience's problem for a topic without retention that has these subscriptions.
func CheckReaders(name string, subscriptions []string, own string) error {
	switch {
	case len(subscriptions) == 0:
		return problem.New(problem.Refused, "%s %w, so Pub/Sub would discard the records", name, ErrKeepsNothing).
			WithCure("give it one or the other")
	case len(subscriptions) == 1 && MayBeOneResource(subscriptions[0], own):
		return problem.New(problem.Refused, "%s %w", name, ErrOnlyEchoes)
	}
	return nil
}

// Transformable is a topic's or a subscription's settings.
type Transformable interface {
	GetMessageTransforms() []*pubsubpb.MessageTransform
}

// HasTransform reports whether Pub/Sub runs a message transform on the resource. The deprecated field Enabled does not count.
func HasTransform(resource Transformable) bool {
	return slices.ContainsFunc(resource.GetMessageTransforms(), func(t *pubsubpb.MessageTransform) bool { return !t.GetDisabled() })
}

// CannotSee reports whether a look at a resource failed because we lack the right, or the server lacks the call.
func CannotSee(err error) bool {
	return status.Code(err) == codes.PermissionDenied || status.Code(err) == codes.Unimplemented
}
