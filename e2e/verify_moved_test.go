package e2e

import (
	"errors"
	"fmt"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
)

// A producer writes each key twice to Kafka, moves, and publishes it twice with the key as its ordering key.
func TestVerifyReportsTheKeysThatAMovedProducerTakesOutOfOrder(t *testing.T) {
	t.Parallel()
	const keys = 200
	for ordering, c := range map[string]struct {
		code int
		want verified
	}{
		"key":   {0, verified{Result: "same", Records: 4 * keys, Matched: 4 * keys}},
		"lanes": {3, verified{Result: "unknown", Records: 4 * keys, Matched: 4 * keys, SplitKeys: keys}},
	} {
		t.Run(ordering, func(t *testing.T) {
			t.Parallel()
			r := harness.New(t)
			r.CreateStateTopic()
			topic, config := verifiedRoute(t, r, "ordering: "+ordering)
			var before []*kgo.Record
			var after []*pubsub.Message
			for n := range 2 * keys {
				key := fmt.Sprint("k", n%keys)
				before = append(before, &kgo.Record{Topic: topic, Key: []byte(key), Value: fmt.Append(nil, n/keys)})
				after = append(after, &pubsub.Message{OrderingKey: key, Data: fmt.Append(nil, 2+n/keys)})
			}
			r.Produce(before...)
			bridge := r.Start(config)
			bridge.Eventually(func() error { return r.Committed(topic) })
			r.Publish("orders", after...)
			bridge.Eventually(func() error { return errors.Join(r.Acked("ferry"), r.Committed(topic)) })
			if got := runVerify(t, r, config, c.code); got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
			bridge.Stop()
		})
	}
}

func TestVerifyLetsAProducerLeaveAOneWayRouteOnlyAfterItsGroups(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	m := &migration{t: t, runner: r, topic: r.KafkaTopic("orders", 1), group: r.Name("billing")}
	m.config = r.Config(`routes: [{name: orders, direction: to-pubsub, kafka: {topic: %s}, pubsub: {topic: orders},
  consumers: [{group: %s, subscription: billing}]}]`, m.topic, m.group)
	r.Produce(&kgo.Record{Topic: m.topic, Key: []byte("k"), Value: []byte("0")})
	var start kadm.Offsets
	start.AddOffset(m.topic, 0, 1, -1)
	harness.Eventually(t, func() error { return r.Admin.CommitAllOffsets(t.Context(), m.group, start) })
	m.run(0, "apply", "--yes")
	r.AwaitPartitions(r.StateTopic, 1)
	bridge := r.Start(m.config)
	bridge.AwaitDelivery("orders")

	r.Publish("orders", &pubsub.Message{OrderingKey: "k", Data: []byte("too early")})
	if got, want := runVerify(t, r, m.config, 1), (verified{Result: "different", Records: 1, Matched: 1, Foreign: 1}); got != want {
		t.Errorf("with the group on Kafka, got %+v", got)
	}
	m.run(0, "cutover", "--group", m.group, "--stopped", "--yes")
	r.Publish("orders", &pubsub.Message{OrderingKey: "k", Data: []byte("in time")})
	if got, want := runVerify(t, r, m.config, 1), (verified{Result: "different", Records: 1, Matched: 1, Foreign: 1, ForeignOK: 1}); got != want {
		t.Errorf("after the cutover, got %+v", got)
	}
	if got, want := runVerify(t, r, m.config, 0, "--allow-foreign"), (verified{Result: "same", Records: 1, Matched: 1, ForeignOK: 2}); got != want {
		t.Errorf("with --allow-foreign, got %+v", got)
	}
	bridge.Stop()
}
