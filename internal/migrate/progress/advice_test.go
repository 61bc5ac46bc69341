package progress

import (
	"strings"
	"testing"
	"time"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

func TestAdviceToMoveProducersSaysHow(t *testing.T) {
	r := newFixture(t)
	r.produce(2, time.Now())
	r.copyAll(2)
	r.handOver(state.OnPubSub, 2)
	r.Join(r.cfg.Links(nil)[0].Group, "orders") // in place of a replica
	const billing = ", consumers: [{group: billing, subscription: billing}]"
	for ordering, ownKey := range map[string]bool{"key": false, "none": false, "lanes": true, "partition": true, "partition-number": true} {
		for words, rest := range map[string]string{
			"move its producers":    "to-pubsub, pubsub: {topic: orders}",
			"Set `direction: both`": "to-pubsub, pubsub: {topic: orders}" + billing,
			"Move the producers":    "both, pubsub: {topic: orders, subscription: ferry}" + billing,
		} {
			r.configure("admin", "{name: orders, kafka: {topic: orders}, ordering: "+ordering+", direction: "+rest+"}")
			next := r.look().Next
			rig.Equal(t, ordering+" advises in "+next, strings.Contains(next, words) && strings.Contains(next, "`topicferry wait --route orders`"), true)
			rig.Equal(t, ordering+" names handoff in "+next, strings.Contains(next, "`topicferry handoff --topic orders`"), ownKey)
		}
	}
}
