package produce_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka/topology/topologytest"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestTopicsWithoutIDsAreWrittenByName(t *testing.T) {
	r := newFixture(t, kgo.NoCompression(), topologytest.NoIDs)
	for _, topic := range []string{"orders", "refunds"} {
		s := r.Producer(topic).Sequence(0)
		s.Load(batch(topic))
		rig.Must(t, s.Send(r.ctx, always))
		r.want(topic, 0, topic)
	}
}

func TestWritingFollowsALeader(t *testing.T) {
	r := newFixture(t, kgo.NoCompression())
	s := r.Producer("orders").Sequence(0)
	r.write(s, batch("a b"))
	rig.Must(t, r.MoveTopicPartition("orders", 0, 1-r.LeaderFor("orders", 0)))
	r.write(s, batch("c"))
	r.want("orders", 0, "a b c")
}

func TestWritingFollowsABrokerToItsNewAddress(t *testing.T) {
	r := newFixture(t, kgo.NoCompression())
	rig.Must(t, r.MoveTopicPartition("orders", 0, 1))
	s := r.Producer("orders").Sequence(0)
	r.write(s, batch("a"))
	rig.Must(t, r.RemoveNode(1))
	_, _, err := r.AddNode(1, 0)
	rig.Must(t, err)
	rig.Must(t, r.MoveTopicPartition("orders", 0, 1))
	r.write(s, batch("b"))
	r.want("orders", 0, "a b")
}
