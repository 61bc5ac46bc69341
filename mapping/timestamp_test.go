package mapping_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/mapping"
)

func TestARecordWithoutATimestampHasKafkasMinusOne(t *testing.T) {
	m := publish(t, encoder("a", "one", mapping.OrderByKey), &kgo.Record{Value: []byte("of message format v0")})
	if got := m.Attributes["kafka.timestamp"]; got != "-1" {
		t.Errorf("kafka.timestamp is %s", got)
	}
	if got := receive(t, decoder("one", "b"), m).Timestamp.UnixMilli(); got != -1 {
		t.Errorf("it comes back with %d", got)
	}
}
