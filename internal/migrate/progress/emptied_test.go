package progress

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

func TestATopicEmptiedBeforeTheBridgeCameProvesNoSilence(t *testing.T) {
	r := newRig(t)
	r.configure("admin", "{name: orders, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}}")
	r.produce(3, time.Now())
	_, err := r.admin.DeleteRecords(t.Context(), kadm.Offsets{"orders": {0: {Topic: "orders", At: 3}}})
	must(t, err)
	r.runBridge()
	r.eventually("the bridge has offsets", func() bool { return r.look().Retire.Answer != No })
	if got := r.look(); got.Retire.Answer == Yes {
		t.Errorf("a producer wrote seconds ago: %+v", got)
	}
}
