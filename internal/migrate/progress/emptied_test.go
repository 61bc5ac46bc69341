package progress

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestATopicEmptiedBeforeTheBridgeCameProvesNoSilence(t *testing.T) {
	r := newFixture(t)
	r.configure("admin", "{name: orders, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}}")
	r.produce(3, time.Now())
	_, err := r.Admin.DeleteRecords(t.Context(), kadm.Offsets{"orders": {0: {Topic: "orders", At: 3}}})
	rig.Must(t, err)
	r.runBridge()
	rig.Eventually(r.t, "the bridge has offsets", func() bool { return r.look().Retire.Answer != No })
	if got := r.look(); got.Retire.Answer == Yes {
		t.Errorf("a producer wrote seconds ago: %+v", got)
	}
}
