package pubsubd

import (
	"context"
	"maps"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

// CreateTopic creates a topic under the usual rules, but bypassing injected faults.
func (s *Server) CreateTopic(config *pubsubpb.Topic) error {
	if err := checkTopic(config); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	name := config.GetName()
	if s.topics[name] != nil {
		return alreadyExists(name)
	}
	if err := s.checkSchemaSettings(config.GetSchemaSettings()); err != nil {
		return err
	}
	if err := s.countResource(name); err != nil {
		return err
	}
	s.topics[name] = &topic{
		config: proto.CloneOf(config), subscriptions: map[string]*subscription{}, snapshots: map[string]*snapshot{},
	}
	return nil
}

func (s service) CreateTopic(_ context.Context, config *pubsubpb.Topic) (*pubsubpb.Topic, error) {
	return config, s.Server.CreateTopic(config)
}

func (s service) GetTopic(_ context.Context, request *pubsubpb.GetTopicRequest) (*pubsubpb.Topic, error) {
	return withResource(&s.mu, s.topic, request.GetTopic(), func(t *topic) (*pubsubpb.Topic, error) {
		return t.config, nil
	})
}

func (s service) UpdateTopic(_ context.Context, request *pubsubpb.UpdateTopicRequest) (*pubsubpb.Topic, error) {
	return withResource(&s.mu, s.topic, request.GetTopic().GetName(), func(t *topic) (*pubsubpb.Topic, error) {
		updated := proto.CloneOf(t.config)
		if err := topicFields.update(updated, request.GetTopic(), request.GetUpdateMask().GetPaths()); err != nil {
			return nil, err
		}
		if err := checkTopic(updated); err != nil {
			return nil, err
		}
		if !proto.Equal(updated.GetSchemaSettings(), t.config.GetSchemaSettings()) {
			if err := s.checkSchemaSettings(updated.GetSchemaSettings()); err != nil {
				return nil, err
			}
		}
		t.config = updated
		return updated, nil
	})
}

func (s service) DeleteTopic(_ context.Context, request *pubsubpb.DeleteTopicRequest) (*emptypb.Empty, error) {
	return withResource(&s.mu, s.topic, request.GetTopic(), func(t *topic) (*emptypb.Empty, error) {
		for _, sub := range t.subscriptions {
			sub.topic = nil
		}
		for _, snapshot := range t.snapshots {
			snapshot.topic, snapshot.config = nil, proto.CloneOf(snapshot.config)
			snapshot.config.Topic = deletedTopic
		}
		delete(s.topics, request.GetTopic())
		s.uncountResource(request.GetTopic())
		return &emptypb.Empty{}, nil
	})
}

func (s service) ListTopics(_ context.Context, request *pubsubpb.ListTopicsRequest) (*pubsubpb.ListTopicsResponse, error) {
	listed, next, err := listProject(&s.mu, s.topics, request.GetProject(), request, func(t *topic) *pubsubpb.Topic { return t.config })
	return &pubsubpb.ListTopicsResponse{Topics: listed, NextPageToken: next}, err
}

func (s service) ListTopicSubscriptions(
	_ context.Context, request *pubsubpb.ListTopicSubscriptionsRequest,
) (*pubsubpb.ListTopicSubscriptionsResponse, error) {
	return withResource(&s.mu, s.topic, request.GetTopic(), func(t *topic) (*pubsubpb.ListTopicSubscriptionsResponse, error) {
		names, next, err := page(maps.Keys(t.subscriptions), "projects/", request)
		return &pubsubpb.ListTopicSubscriptionsResponse{Subscriptions: names, NextPageToken: next}, err
	})
}

// topic finds a topic. The caller holds mu.
func (s *Server) topic(name string) (*topic, error) { return lookUp(s.topics, name, topicCollection) }
