package redrive

import (
	"strings"
	"testing"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestALetterThatKafkaWouldDeleteAtOnceStays(t *testing.T) {
	r := newFixture(t, inKafka)
	rig.Must(t, r.Kafka.DeleteTopic("orders"))
	rig.Must(t, r.Kafka.CreateTopic("orders", 3, map[string]string{"retention.ms": "60000"}))
	r.write(r.fromPubSub(1, "a", "v"))
	if stayed := r.wantRedriven(Query{}, 0).Stayed; len(stayed) != 1 || !strings.Contains(stayed[0].Refusal, "retention.ms") {
		t.Errorf("stayed: %+v", stayed)
	}
}
