package rollback

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

// bearWritten publishes a library's message. Those of the same value are twins.
func (w *world) bearWritten(key, value string) *pubsubpb.PubsubMessage {
	topic := sha256.Sum256([]byte(sandbox.TopicName("orders")))
	record := fmt.Sprintf("1.%s.%016s", base64.RawURLEncoding.EncodeToString(topic[:6]), value)
	return w.send(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{
		Data: []byte(value), OrderingKey: key, Attributes: map[string]string{"key": key, "ferry_record": record},
	})
}

func TestTheOverlapAllowsForAnAckedTwin(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		acked, unacked, inTransit string
		apart                     time.Duration
		gets                      string
		overlap                   Overlap
	}{
		"among newer records":       {acked: "F", unacked: "G F G", gets: "F G F G", overlap: Overlap{Most: 4}},
		"at the end of a retry":     {acked: "A B A", unacked: "B", gets: "B A B", overlap: Overlap{Least: 1, Most: 3}},
		"whose twin is on its way":  {acked: "F G", inTransit: "F", gets: "F G", overlap: Overlap{Least: 1, Most: 2}},
		"and is exact without one":  {acked: "F", unacked: "G H", gets: "G H"},
		"and passes no unacked one": {unacked: "F F", apart: 2 * timestampSlack, gets: "F F", overlap: Overlap{Most: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, bothWays)
			w.cutOver(state.OnPubSub)
			arrive := func(values string) {
				for value := range strings.FieldsSeq(values) {
					w.carry(w.bearWritten("k", value), 0)
					w.PubSub.AdvanceClock(time.Second + c.apart)
				}
			}
			arrive(c.acked)
			w.ackAllBut()
			arrive(c.unacked)
			if c.inTransit != "" {
				w.bearWritten("k", c.inTransit)
			}
			w.commitBridge("orders", w.ends("orders")...)
			wantOverlap(t, w.rollBack(Options{}), c.overlap.Least, c.overlap.Most)
			var gets []string
			for _, r := range w.ahead() {
				gets = append(gets, string(r.Value))
			}
			rig.Equal(t, "the group gets", strings.Join(gets, " "), c.gets)
		})
	}
}
