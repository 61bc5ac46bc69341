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
	s.topics[name] = newTopic(proto.CloneOf(config))
	return nil
}

func (p *publisherService) CreateTopic(_ context.Context, config *pubsubpb.Topic) (*pubsubpb.Topic, error) {
	return config, p.server.CreateTopic(config)
}

func (p *publisherService) GetTopic(_ context.Context, request *pubsubpb.GetTopicRequest) (*pubsubpb.Topic, error) {
	s := p.server
	return withResource(s, s.topic, request.GetTopic(), func(t *topic) (*pubsubpb.Topic, error) {
		return t.config, nil
	})
}

func (p *publisherService) UpdateTopic(_ context.Context, request *pubsubpb.UpdateTopicRequest) (*pubsubpb.Topic, error) {
	s := p.server
	return withResource(s, s.topic, request.GetTopic().GetName(), func(t *topic) (*pubsubpb.Topic, error) {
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

func (p *publisherService) DeleteTopic(_ context.Context, request *pubsubpb.DeleteTopicRequest) (*emptypb.Empty, error) {
	s := p.server
	return withResource(s, s.topic, request.GetTopic(), func(t *topic) (*emptypb.Empty, error) {
		for _, sub := range t.subscriptions {
			sub.topic = nil
		}
		for _, snapshot := range t.snapshots {
			snapshot.loseTopic()
		}
		delete(s.topics, request.GetTopic())
		s.uncountResource(request.GetTopic())
		return &emptypb.Empty{}, nil
	})
}

func (p *publisherService) ListTopics(_ context.Context, request *pubsubpb.ListTopicsRequest) (*pubsubpb.ListTopicsResponse, error) {
	s := p.server
	s.mu.Lock()
	defer s.mu.Unlock()
	listed, next, err := listProject(s.topics, request.GetProject(), request, func(t *topic) *pubsubpb.Topic { return t.config })
	return &pubsubpb.ListTopicsResponse{Topics: listed, NextPageToken: next}, err
}

func (p *publisherService) ListTopicSubscriptions(
	_ context.Context, request *pubsubpb.ListTopicSubscriptionsRequest,
) (*pubsubpb.ListTopicSubscriptionsResponse, error) {
	s := p.server
	return withResource(s, s.topic, request.GetTopic(), func(t *topic) (*pubsubpb.ListTopicSubscriptionsResponse, error) {
		names, next, err := page(maps.Keys(t.subscriptions), "projects/", request)
		return &pubsubpb.ListTopicSubscriptionsResponse{Subscriptions: names, NextPageToken: next}, err
	})
}

// topic finds a topic. The caller holds mu.
func (s *Server) topic(name string) (*topic, error) { return lookUp(s.topics, name, topicCollection) }
