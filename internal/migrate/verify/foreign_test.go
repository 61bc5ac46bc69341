package verify

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

const (
	twoGroups = "consumers: [{group: billing, subscription: billing}, {group: fraud, subscription: fraud}]"
	returns   = "{name: returns, direction: to-pubsub, kafka: {topic: returns}, pubsub: {topic: orders}}"
)

// hand notes a group's phase, as a cutover or rollback does.
func (r *fixture) hand(group string, phase state.Phase) {
	r.t.Helper()
	store := r.open(Options{}).env.State
	rig.Must(r.t, store.Create(r.t.Context()))
	rig.Must(r.t, state.Handovers.Put(r.t.Context(), store, map[string]state.Handover{
		sandbox.SubscriptionName(group): {Group: group, Phase: phase, Time: time.Now()},
	}))
}

func recordsIn(topic, keys string) []*kgo.Record {
	made := records(keys)
	for _, record := range made {
		record.Topic = topic
	}
	return made
}

func TestMessagesThatBypassAOneWayRouteAreADifference(t *testing.T) {
	r := newFixture(t, toPubSub)
	sent := r.produce(records("a b")...)
	r.publish(append(r.encode(false, sent...), r.encode(true, sent[0])...)...)
	early := r.publish(messages("a c c")...)
	report := r.expect(Options{Timeout: ample}, Different, Counts{Records: 2, Matched: 2, Resent: 1, Foreign: 3})
	if got := report.Comparisons[0].Examples["foreign"][0]; got.MessageID != early[0].GetMessageId() || got.Position != nil {
		t.Errorf("the example is %+v", got)
	}
	wantText(t, notesOf(report), "--allow-foreign")
	r.expect(Options{Timeout: ample, AllowForeign: true}, Same, Counts{Records: 2, Matched: 2, Resent: 1, ForeignOK: 3})
	r.expect(Options{Timeout: ample, Since: time.Now()}, Same, Counts{})
}

func TestProducersMayLeaveAOneWayRouteOnceEveryGroupHas(t *testing.T) {
	r := newFixture(t, with(toPubSub, twoGroups))
	r.publish(r.encode(false, r.produce(records("a")...)...)...)
	r.hand("billing", state.OnPubSub)
	r.publish(messages("a")...)
	wantText(t, notesOf(r.expect(Options{Timeout: ample}, Different, Counts{Records: 1, Matched: 1, Foreign: 1})), "group fraud")

	// The cutover does not mend what came too early. The pauses outlast any error in reading Pub/Sub's clock.
	time.Sleep(500 * time.Millisecond)
	r.hand("fraud", state.OnPubSub)
	time.Sleep(500 * time.Millisecond)
	since := time.Now()
	r.publish(messages("a b")...)
	r.expect(Options{Timeout: ample}, Different, Counts{Records: 1, Matched: 1, Foreign: 1, ForeignOK: 2})
	r.expect(Options{Timeout: ample, Since: since}, Same, Counts{ForeignOK: 2})

	r.hand("billing", state.OnKafka)
	r.expect(Options{Timeout: ample}, Different, Counts{Records: 1, Matched: 1, Foreign: 3})
}

func TestAPubSubTopicWithSeveralSources(t *testing.T) {
	r := newFixture(t, toPubSub+", "+returns)
	r.KafkaTopic("returns", 1)
	r.KafkaTopic("elsewhere", 1)
	// The last is the copy of another config's bridge.
	for _, topic := range []string{"orders", "returns", "elsewhere"} {
		r.publish(r.encode(false, r.produce(recordsIn(topic, "a")...)...)...)
	}
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 2, Matched: 2})
	r.expect(Options{Timeout: ample, Routes: []string{"returns"}}, Same, Counts{Records: 1, Matched: 1})
	r.publish(messages("b")...)
	r.expect(Options{Timeout: ample}, Different, Counts{Records: 2, Matched: 2, Foreign: 1})
}

func TestKafkasOwnProducersAreNoFault(t *testing.T) {
	r := newFixture(t, toKafka)
	r.produce(records("a b")...)
	r.produce(r.decode(r.publish(messages("a")...)...)...)
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 1, Matched: 1})
}

// With no record to wait for, only the seek shows what else the topic holds.
func TestForeignMessagesBehindASlowSeekAreADoubt(t *testing.T) {
	r := newFixture(t, toPubSub)
	r.publish(messages("a")...)
	r.PubSub.SetSeekDelay(time.Hour)
	wantText(t, doubtsOf(r.expect(Options{Timeout: brief}, Unknown, Counts{})), "a seek can take")
}

// moved is a producer's message with the key "a".
func moved(orderingKey string, attributes ...string) *message {
	m := &message{OrderingKey: orderingKey, Data: []byte("secret"), Attributes: map[string]string{}}
	for _, name := range attributes {
		m.Attributes[name] = "a"
	}
	return m
}

func TestAMovedProducerMustKeepTheOrderingKey(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings, copiedUnder string
		message               *message
		split                 int64
	}{
		"key, and the key":                 {"ordering: key", "a", moved("a"), 0},
		"key, and only an attribute":       {"ordering: key", "a", moved("", "key"), 1},
		"key, after lanes":                 {"ordering: key", "orders/0/3", moved("a"), 1},
		"lanes, and the key":               {"ordering: lanes", "orders/0/3", moved("a"), 1},
		"lanes, and the key in both":       {"ordering: lanes", "orders/0/3", moved("a", "key"), 1},
		"lanes, and its lane":              {"ordering: lanes", "orders/0/3", moved("orders/0/3", "key"), 0},
		"lanes, and another lane":          {"ordering: lanes", "orders/0/3", moved("orders/0/4", "key"), 1},
		"lanes, and a key that is new":     {"ordering: lanes", "orders/0/3", moved("b"), 0},
		"lanes, and the route's attribute": {"ordering: lanes", "orders/0/3", moved("orders/0/4", "user"), 1},
		"partition, and the key":           {"ordering: partition", "orders/0", moved("a"), 1},
		"none":                             {"ordering: none", "", moved("a"), 0},
	} {
		t.Run(name, func(t *testing.T) {
			route := with(bothWays, c.settings)
			if c.message.Attributes["user"] != "" {
				route = strings.Replace(route, "kafka: {", "kafka: {key_attribute: user, ", 1)
			}
			r := newFixture(t, route)
			copies := r.encode(false, r.produce(records("a a")...)...)
			copies[0].OrderingKey, copies[1].OrderingKey = c.copiedUnder, c.copiedUnder
			r.publish(copies...)
			since := time.Now()
			r.produce(r.decode(r.publish(c.message)...)...)
			if c.split == 0 {
				r.expect(Options{Timeout: ample}, Same, Counts{Records: 3, Matched: 3})
				return
			}
			report := r.expect(Options{Timeout: ample}, Unknown, Counts{Records: 3, Matched: 3, SplitKeys: 1})
			wantText(t, doubtsOf(report), "1 key arrived under two ordering keys")
			r.expect(Options{Timeout: ample, Since: since}, Same, Counts{Records: 1, Matched: 1})
		})
	}
}

func TestAMovedProducerOfAnOrderedPartitionWithoutKeys(t *testing.T) {
	r := newFixture(t, with(toPubSub, "ordering: partition"))
	copies := r.encode(false, r.produce(&kgo.Record{Topic: "orders", Value: []byte("secret")})...)
	copies[0].OrderingKey = "orders/0"
	r.publish(copies[0], moved("orders/0"))
	r.expect(Options{Timeout: ample, AllowForeign: true}, Same, Counts{Records: 1, Matched: 1, ForeignOK: 1})
	r.publish(moved(""))
	r.expect(Options{Timeout: ample, AllowForeign: true}, Unknown, Counts{Records: 1, Matched: 1, ForeignOK: 2, SplitKeys: 1})
}

func TestAKeyOfTwoMergedTopicsIsNotSplit(t *testing.T) {
	r := newFixture(t, with(toPubSub, "ordering: lanes")+", "+with(returns, "ordering: lanes"))
	r.KafkaTopic("returns", 1)
	for _, topic := range []string{"orders", "returns"} {
		copies := r.encode(false, r.produce(recordsIn(topic, "a")...)...)
		copies[0].OrderingKey = topic + "/0/3"
		r.publish(copies...)
	}
	r.publish(moved("returns/0/3", "key"))
	r.expect(Options{Timeout: ample, AllowForeign: true}, Same, Counts{Records: 2, Matched: 2, ForeignOK: 1})
	r.expect(Options{Timeout: ample, AllowForeign: true, Routes: []string{"orders"}}, Same, Counts{Records: 1, Matched: 1})
}

func TestTheBridgesOwnCopiesUnderTwoOrderingKeys(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		route  string
		second int
		resend bool
		result Result
		counts Counts
	}{
		"a later record":              {toPubSub, 1, false, Unknown, Counts{SplitKeys: 1}},
		"with the source partitioner": {strings.Replace(toPubSub, "kafka: {", "kafka: {partitioner: source, ", 1), 1, false, Unknown, Counts{SplitKeys: 1}},
		"a repeat":                    {toPubSub, 0, false, Unknown, Counts{SplitKeys: 1, Duplicates: 1}},
		"a replay":                    {toPubSub, 0, true, Same, Counts{Resent: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, c.route)
			sent := r.produce(records("a a")[:c.second+1]...)
			changed := r.encode(c.resend, sent[c.second])[0]
			changed.OrderingKey = "orders/0/3"
			r.publish(r.encode(false, sent[0])[0], changed)
			c.counts.Records, c.counts.Matched = int64(len(sent)), int64(len(sent))
			r.expect(Options{Timeout: ample}, c.result, c.counts)
		})
	}
}
