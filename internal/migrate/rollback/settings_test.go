package rollback

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

func TestRecordsAreFoundWithoutTheConnectorsAttributes(t *testing.T) {
	t.Parallel()
	w := halfway(t, strings.Replace(oneWay, "pubsub: {", "pubsub: {omit_metadata: true, omit_headers: true, ", 1))
	wantOverlap(t, w.rollBack(Options{}), 3, 3)
	w.wantOffsets("orders", 3, 4)
}

func TestADroppedTombstoneHoldsNothingBackAndIsNoSureRepeat(t *testing.T) {
	t.Parallel()
	w := halfway(t, route(config.ToPubSub, "schema: {encoding: json, tombstones: drop}", ""))
	for partition := range int32(partitions) {
		w.write(&kgo.Record{Topic: "orders", Partition: partition, Key: []byte("gone")})
	}
	w.commitBridge("orders", w.ends("orders")...)
	w.ackAllBut(10)
	wantOverlap(t, w.rollBack(Options{}), 1, 2)
	w.wantOffsets("orders", 7, 4)
}

func TestAForwardedMessageIsFoundByItsEventTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t, strings.Replace(route(config.Both, "", "dead_letter: {pubsub_topic: failed}"), "kafka: {", "kafka: {timestamp_attribute: at, ", 1))
	w.cutOver(state.OnPubSub)
	for _, age := range []time.Duration{time.Hour, 3 * time.Hour, 2 * time.Hour} {
		millis := fmt.Sprint(time.Now().Add(-age).UnixMilli())
		w.carry(w.send(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{Data: w.nextValue(), Attributes: map[string]string{"at": millis}}), 1)
	}
	w.commitBridge("orders", w.ends("orders")...)
	w.ackAllBut(2)
	for w.PubSub.Backlog(subscription) > 0 {
		_, err := w.Subscriptions.Pull(t.Context(), &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: 10})
		rig.Must(w.t, err)
		w.PubSub.ExpireLeases(subscription)
	}
	w.rollBack(Options{})
	w.wantOffsets("orders", 0, 1)
}
