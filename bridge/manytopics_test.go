package bridge_test

import (
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestManyTopicsAreGuardedWithFewCalls(t *testing.T) {
	const count = 150
	r := newScene(t, pubsubd.Options{AdminQuota: count})
	for i := range count {
		r.pair(fmt.Sprint("many", i), 1)
		r.Produce(records(fmt.Sprint("many", i), 0, 1, 1, 10)...)
	}
	r.transform(sandbox.TopicName("many0"), true)
	r.Subscription("unordered", "many1", func(s *pubsubpb.Subscription) { s.EnableMessageOrdering = false })
	b := r.start("", "{name: many, direction: to-pubsub, kafka: {topic_pattern: 'many.*', group: many}, retry: {initial_backoff: 1s, max_backoff: 1s}}")
	b.awaitSettled(0, count-1)
	b.awaitProblem(0, health.Held, "many0 has a message transform")
	b.awaitProblem(0, health.Running, "ordering off")
	rig.Equal(t, "refused calls", r.PubSub.AdminStats().Refused, 0)
	r.PubSub.AdvanceClock(time.Minute)

	r.deletePubSubTopic("many2")
	r.Produce(records("many2", 1, 2, 1, 10)...)
	b.awaitProblem(0, health.Held, "cannot look at the topic: NotFound")
	r.PubSubTopic("many2")
	b.awaitProblem(0, health.Held, "no subscription and no retention")
	r.Subscription("anew", "many2")
	b.awaitSettled(0, count)
	rig.Equal(t, "discarded", r.PubSub.TopicStats(sandbox.TopicName("many2")).Discarded, 0)
	rig.Equal(t, "published through the transform", len(r.Published("many0")), 0)
}
