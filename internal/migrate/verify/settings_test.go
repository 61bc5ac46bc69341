package verify

import (
	"maps"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestWhatARouteOmitsIsNotMissed(t *testing.T) {
	r := newFixture(t, strings.Replace(toPubSub, "pubsub: {", "pubsub: {omit_metadata: true, omit_headers: true, ", 1))
	sent := r.produce(records("a b c")...)
	sent[2].Timestamp = sent[2].Timestamp.Add(week)
	r.publish(r.encode(false, sent...)...)
	r.commit("orders", 3)
	r.expect(Options{Timeout: brief}, Different, Counts{Records: 3, Matched: 2, Altered: 1})
}

func TestPartitionNumbersOrderAcrossKeys(t *testing.T) {
	r := newFixture(t, with(toPubSub, "ordering: partition-number"))
	copies := r.encode(false, r.produce(records("a b c")...)...)
	for _, m := range copies {
		m.OrderingKey = "0"
	}
	r.publish(pick(copies, 1, 0, 2)...)
	r.commit("orders", 3)
	r.expect(Options{Timeout: brief}, Different, Counts{Records: 3, Matched: 3, OutOfOrder: 1})
}

func TestALateRepeatOfANullKeyLeavesNothingStale(t *testing.T) {
	r := newFixture(t, with(toPubSub, "ordering: partition"))
	sent := records("a b")
	sent[0].Key, sent[1].Key = nil, nil
	copies := r.encode(false, r.produce(sent...)...)
	copies[0].OrderingKey, copies[1].OrderingKey = "orders/0", "orders/0"
	r.publish(pick(copies, 0, 1, 0)...)
	r.commit("orders", 2)
	r.expect(Options{Timeout: brief}, Same, Counts{Records: 2, Matched: 2, Duplicates: 1})
}

func TestRecordsAreExpectedInTheRoutesShape(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{
		"key: ordering_key_or_empty", "timestamp_attribute: at", "lite_event_time: true", "key_attribute: user, attributes: other-headers",
		"attributes: fields, key_format: json, value_format: json-envelope, ordering_key_attribute: orderingKey, timestamp_attribute: at",
	} {
		t.Run(settings, func(t *testing.T) {
			r := newFixture(t, strings.Replace(toKafka, "kafka: {", "kafka: {"+settings+", ", 1))
			sent := messages("a b c")
			sent[1].OrderingKey = ""
			for _, m := range sent {
				maps.Copy(m.Attributes, map[string]string{"user": m.GetOrderingKey(), "at": "1700000000000", "x-goog-pubsublite-event-time": "1600000000,0"})
			}
			elsewhere := records("d")[0]
			elsewhere.Topic = "elsewhere"
			r.KafkaTopic("elsewhere", 1)
			sent = r.publish(append(sent, r.encode(true, r.produce(elsewhere)...)...)...)
			r.produce(r.decode(sent...)...)
			r.Drain(ferrySubscription)
			r.expect(Options{Timeout: ample}, Same, Counts{Records: 4, Matched: 4, Resent: 1})
			r.expect(Options{Timeout: brief, By: ByContent}, Same, Counts{Records: 4, Matched: 4})

			sent[0].Data = flipped(sent[0].Data)
			r.produce(r.decode(sent[0])...)
			r.expect(Options{Timeout: ample}, Different, Counts{Records: 4, Matched: 3, Altered: 1, Resent: 1})
		})
	}
}

func TestUnwrappedPushIsAllowedWhatHTTPDoesToAttributes(t *testing.T) {
	r := newFixture(t, toKafka)
	r.configure(strings.NewReplacer("pubsub: {", "pubsub: {delivery: push, unwrapped: true, ", "kafka: {", "kafka: {key_attribute: user, ").Replace(toKafka),
		`push: {listen: "127.0.0.1:0", url: "https://ferry.example.com", service_account: push@sandbox.iam.gserviceaccount.com}`)
	r.KafkaTopic("elsewhere", 1)
	bridged := records("c d")
	bridged[0].Topic, bridged[1].Topic, bridged[1].Headers[0].Key = "elsewhere", "elsewhere", "Trace"
	born := messages("a b")
	born[0].Attributes = map[string]string{"User": "u", "Content-Type": "text/plain"}
	for i, m := range r.publish(append(born, r.encode(false, r.produce(bridged...)...)...)...) {
		pushed := proto.CloneOf(lowered(m))
		delete(pushed.Attributes, "content-type")
		if i == 1 {
			pushed.Attributes["x-added-by-a-proxy"] = "1"
		}
		r.produce(r.decode(pushed)...)
	}
	r.Drain(ferrySubscription)
	report := r.expect(Options{Timeout: ample}, Different, Counts{Records: 4, Matched: 3, Altered: 1})
	wantText(t, notesOf(report), "unwrapped")
}
