package topubsub

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema"
)

// A watchedTopic is Pub/Sub with one topic, whose schema takes slowSchema to read.
type watchedTopic struct {
	grpc.ClientConnInterface
	transformed atomic.Bool
	schemaReads atomic.Int32
}

const slowSchema = 8 * time.Second

func (w *watchedTopic) Invoke(_ context.Context, _ string, _, reply any, _ ...grpc.CallOption) error {
	topic, ok := reply.(*pubsubpb.Topic)
	if !ok {
		w.schemaReads.Add(1)
		time.Sleep(slowSchema)
		return nil
	}
	topic.MessageRetentionDuration, topic.SchemaSettings = durationpb.New(time.Hour), &pubsubpb.SchemaSettings{Schema: "projects/p/schemas/s"}
	if w.transformed.Load() {
		topic.MessageTransforms = []*pubsubpb.MessageTransform{{}}
	}
	return nil
}

// watching runs a test in fake time. Each call of watch adds a link to the route, which is looked at every second.
func watching(t *testing.T, test func(t *testing.T, topic *watchedTopic, r *route.Route, watch func())) {
	cfg := rig.Config(t, "schema_registry: {url: 'http://127.0.0.1:1'}",
		"routes: [{name: r, direction: to-pubsub, ordering: none, kafka: {topic: orders}, pubsub: {topic: orders}, schema: {encoding: binary}}]")
	schemas, err := schema.Open(cfg, nil)
	rig.Must(t, err)
	defer schemas.Close()
	synctest.Test(t, func(t *testing.T) {
		topic, r := new(watchedTopic), route.New(&cfg.Routes[0], config.ToPubSub, zap.NewNop())
		publisher := &Publisher{wake: func() {}, services: &route.Services{Config: cfg, PubSub: topic, Schemas: schemas, Log: zap.NewNop()}}
		publisher.services.InspectEvery.Store(int64(time.Second))
		ctx, cancel := context.WithCancel(t.Context())
		defer time.Sleep(time.Minute)
		defer cancel()
		test(t, topic, r, func() { newDestination(publisher, r, env.Link{Link: cfg.Links(nil)[0]}).watch(ctx) })
	})
}

func stateAfter(wait time.Duration, r *route.Route) health.State {
	time.Sleep(wait)
	synctest.Wait()
	status, _ := r.Status()
	return status.State
}

func TestARouteIsStartingUntilItsTopicHasBeenLookedAt(t *testing.T) {
	watching(t, func(t *testing.T, _ *watchedTopic, r *route.Route, watch func()) {
		watch()
		r.MarkStarted()
		rig.Equal(t, "during the first look", stateAfter(slowSchema/2, r), health.Starting)
		rig.Equal(t, "after it", stateAfter(slowSchema, r), health.Running)
		watch()
		rig.Equal(t, "with a topic that came later", stateAfter(slowSchema/2, r), health.Running)
	})
}

func TestAWaitForTheSchemaDoesNotDelayTheNextLook(t *testing.T) {
	watching(t, func(t *testing.T, topic *watchedTopic, r *route.Route, watch func()) {
		watch()
		r.MarkStarted()
		rig.Equal(t, "before the transform", stateAfter(slowSchema+2*time.Second, r), health.Running)
		rig.Equal(t, "reads of the schema that have begun", topic.schemaReads.Load(), 2)
		topic.transformed.Store(true)
		rig.Equal(t, "with the transform", stateAfter(2*time.Second, r), health.Held)
	})
}
