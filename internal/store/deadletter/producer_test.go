package deadletter

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/topicferry/topicferry/internal/kafka/topology/topologytest"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

var plainLetter = Letter{Reason: Refused, Time: time.Now(), Value: []byte("value"), Timestamp: time.Now()}

func TestATopicWithoutAnIDTakesLetters(t *testing.T) {
	var metadata topologytest.Metadata
	metadata.Set(topologytest.NoIDs)
	r := newFixture(t, metadata.Option())
	r.createTopics(t, 1<<20)
	rig.Must(t, r.Write(t.Context(), inKafka, plainLetter))
	if got := len(r.newRecords(t)); got != 1 {
		t.Errorf("%d records were written", got)
	}
}

func TestLettersFollowABrokerToItsNewAddress(t *testing.T) {
	r := newFixture(t, kfake.NumBrokers(2), kfake.SeedTopics(1, "dead"))
	rig.Must(t, r.Kafka.MoveTopicPartition("dead", 0, 1))
	rig.Must(t, r.Write(t.Context(), inKafka, plainLetter))
	rig.Must(t, r.Kafka.RemoveNode(1))
	_, _, err := r.Kafka.AddNode(1, 0)
	rig.Must(t, err)
	rig.Must(t, r.Kafka.MoveTopicPartition("dead", 0, 1))
	rig.Must(t, r.Write(t.Context(), inKafka, plainLetter))
	if got := len(r.newRecords(t)); got != 2 {
		t.Errorf("%d records were written", got)
	}
}
