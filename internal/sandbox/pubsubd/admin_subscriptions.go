package pubsubd

import (
	"context"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/topicferry/topicferry/internal/pubsub/filter"
)

// CreateSubscription creates a subscription under the usual rules, but bypassing injected faults.
func (s *Server) CreateSubscription(config *pubsubpb.Subscription) error {
	_, err := service{Server: s}.CreateSubscription(context.Background(), proto.CloneOf(config))
	return err
}

func (s service) CreateSubscription(_ context.Context, config *pubsubpb.Subscription) (*pubsubpb.Subscription, error) {
	fillSubscriptionDefaults(config)
	if err := checkSubscription(config); err != nil {
		return nil, err
	}
	passes, err := filter.Parse(config.GetFilter())
	if err != nil {
		return nil, invalid("Invalid filter expression: %v.", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	name := config.GetName()
	if s.subscriptions[name] != nil {
		return nil, alreadyExists(name)
	}
	t, err := s.topic(config.GetTopic())
	if err != nil {
		return nil, err
	}
	if err := s.checkDeadLetterTopic(config); err != nil {
		return nil, err
	}
	if err := s.countResource(name); err != nil {
		return nil, err
	}
	sub := newSubscription(s.Server, t, config, passes)
	s.subscriptions[name] = sub
	t.subscriptions[name] = sub
	sub.startOrStopPush()
	return sub.describe(), nil
}

func (s *Server) checkDeadLetterTopic(config *pubsubpb.Subscription) error {
	if config.GetDeadLetterPolicy() == nil {
		return nil
	}
	_, err := s.topic(config.GetDeadLetterPolicy().GetDeadLetterTopic())
	return err
}

func (s service) GetSubscription(_ context.Context, request *pubsubpb.GetSubscriptionRequest) (*pubsubpb.Subscription, error) {
	return withResource(&s.mu, s.subscription, request.GetSubscription(), func(sub *subscription) (*pubsubpb.Subscription, error) {
		return sub.describe(), nil
	})
}

func (s service) UpdateSubscription(_ context.Context, request *pubsubpb.UpdateSubscriptionRequest) (*pubsubpb.Subscription, error) {
	name := request.GetSubscription().GetName()
	return withResource(&s.mu, s.subscription, name, func(sub *subscription) (*pubsubpb.Subscription, error) {
		updated, mask := proto.CloneOf(sub.config), request.GetUpdateMask().GetPaths()
		if err := subscriptionFields.update(updated, request.GetSubscription(), mask); err != nil {
			return nil, err
		}
		fillSubscriptionDefaults(updated)
		if err := checkSubscription(updated); err != nil {
			return nil, err
		}
		if slices.Contains(mask, "dead_letter_policy") {
			if err := s.checkDeadLetterTopic(updated); err != nil {
				return nil, err
			}
		}
		sub.config, sub.lastActive = updated, s.now()
		if slices.Contains(mask, "retain_acked_messages") {
			sub.updateHistory()
		}
		sub.startOrStopPush()
		if !isPulled(updated) {
			for consumer := range sub.consumers {
				consumer.end(errNotPulled)
			}
		}
		return sub.describe(), nil
	})
}

func (s service) DeleteSubscription(_ context.Context, request *pubsubpb.DeleteSubscriptionRequest) (*emptypb.Empty, error) {
	return withResource(&s.mu, s.subscription, request.GetSubscription(), func(sub *subscription) (*emptypb.Empty, error) {
		s.removeSubscription(sub)
		return &emptypb.Empty{}, nil
	})
}

func (s service) ListSubscriptions(_ context.Context, request *pubsubpb.ListSubscriptionsRequest) (*pubsubpb.ListSubscriptionsResponse, error) {
	listed, next, err := listProject(&s.mu, s.subscriptions, request.GetProject(), request, (*subscription).describe)
	return &pubsubpb.ListSubscriptionsResponse{Subscriptions: listed, NextPageToken: next}, err
}

// subscription finds a subscription. The caller holds mu.
func (s *Server) subscription(name string) (*subscription, error) {
	return lookUp(s.subscriptions, name, subscriptionCollection)
}

// removeSubscription deletes a subscription and ends its pulls. The caller holds mu.
func (s *Server) removeSubscription(sub *subscription) {
	name := sub.config.GetName()
	delete(s.subscriptions, name)
	s.uncountResource(name)
	sub.stopPushing()
	if sub.topic != nil {
		delete(sub.topic.subscriptions, name)
	}
	for consumer := range sub.consumers {
		consumer.end(notFound(name))
	}
}

// describe returns the settings as the API shows them.
func (sub *subscription) describe() *pubsubpb.Subscription {
	shown := proto.CloneOf(sub.config)
	if sub.topic == nil {
		shown.Topic, shown.TopicMessageRetentionDuration = deletedTopic, nil
	} else {
		shown.TopicMessageRetentionDuration = sub.topic.config.GetMessageRetentionDuration()
	}
	return shown
}
