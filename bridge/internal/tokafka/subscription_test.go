package tokafka

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A laggingProject lists a link's subscription without the transform that a Get shows.
type laggingProject struct {
	grpc.ClientConnInterface
	link       config.Link
	transforms []*pubsubpb.MessageTransform
}

func (p *laggingProject) Invoke(_ context.Context, _ string, _, reply any, _ ...grpc.CallOption) error {
	switch reply := reply.(type) {
	case *pubsubpb.Subscription:
		reply.Topic, reply.MessageTransforms = p.link.PubSubTopic, p.transforms
	case *pubsubpb.ListSubscriptionsResponse:
		reply.Subscriptions = []*pubsubpb.Subscription{{Name: p.link.Subscription, Topic: p.link.PubSubTopic}}
	}
	return nil
}

func TestAListingThatLagsDoesNotLetAStoppedRouteGoOn(t *testing.T) {
	cfg := rig.Config(t, "routes: [{name: r, direction: to-kafka, kafka: {topic: orders}, pubsub: {topic: orders, subscription: orders}}]")
	synctest.Test(t, func(t *testing.T) {
		project := &laggingProject{link: cfg.Links(nil)[0], transforms: []*pubsubpb.MessageTransform{{}}}
		services, r := &route.Services{Config: cfg, PubSub: project, Log: zap.NewNop()}, route.New(&cfg.Routes[0], config.ToKafka, zap.NewNop())
		sub := &subscription{worker: &worker{services: services, route: r, link: env.Link{Link: project.link}}, problems: r.NewProblems(), stopPipeline: func() {}}
		rig.Equal(t, "held by the first look", sub.review(t.Context()) != nil, true)
		sub.stopReceiving()
		for i := range 100 { // so many others ask that the project is listed
			_, _ = services.NewLook(r, route.Again).Subscription(t.Context(), fmt.Sprint(project.link.Subscription, i))
		}
		for range 50 {
			if sub.review(t.Context()) == nil {
				t.Fatal("the route goes on despite the transform")
			}
		}
		project.transforms = nil
		rig.Equal(t, "held without the transform", sub.review(t.Context()) != nil, false)
	})
}
