package verify

import (
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/internal/store/note"
)

func TestABridgeThatIsBehindIsNoLoss(t *testing.T) {
	r := newFixture(t, bothWays)
	r.publish(r.encode(false, r.produce(records("a a a")...)[0])...)
	r.commit("orders", 1)
	r.produce(r.decode(r.publish(messages("b b")...)[0])...)
	report := r.expect(Options{Timeout: brief}, Unknown, Counts{Records: 5, Matched: 2, Pending: 3})
	wantText(t, doubtsOf(report), "yet to settle 2 records")
}

func TestStartLatestLeavesOutOnlyWhatCameBefore(t *testing.T) {
	r := newFixture(t, strings.Replace(toPubSub, "{topic: orders}", "{topic: orders, start: latest}", 1))
	r.publish(r.encode(false, r.produce(records("a b c d")...)[3])...)
	r.commit("orders", 4, note.Checkpoint{Time: time.Now(), Offset: 3})
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 4, Matched: 1, BeforeStart: 3})
	r.commit("orders", 4, note.Checkpoint{Time: time.Now(), Offset: 2})
	r.expect(Options{Timeout: brief}, Different, Counts{Records: 4, Matched: 1, BeforeStart: 2, Missing: 1})
}

func TestRetentionInPubSub(t *testing.T) {
	r := newFixture(t, toPubSub)
	copies := r.encode(false, r.produce(records("a b c d e")...)...)
	r.publish(copies[:2]...)
	r.PubSub.AdvanceClock(week + time.Hour)
	r.publish(copies[2], copies[4])
	r.commit("orders", 5, note.Checkpoint{Time: time.Now()})
	r.expect(Options{Timeout: brief}, Different, Counts{Records: 5, Matched: 2, Expired: 2, Missing: 1})
	r.publish(copies[3])
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 5, Matched: 3, Expired: 2})
}

func TestAnOldTimestampDoesNotExcuseABackfilledRecord(t *testing.T) {
	r := newFixture(t, toPubSub, "retention.ms=-1")
	old := records("a b")
	old[0].Timestamp = time.Now().Add(-4 * week)
	r.publish(r.encode(false, r.produce(old...)[1])...)
	r.commit("orders", 2, note.Checkpoint{Time: time.Now()})
	r.expect(Options{Timeout: brief}, Different, Counts{Records: 2, Matched: 1, Missing: 1})

	// Had it been sent a day before the topic's oldest message, the retention might be newer.
	r.commit("orders", 2, note.Checkpoint{Time: time.Now().Add(-24 * time.Hour)})
	r.expect(Options{Timeout: brief}, Unknown, Counts{Records: 2, Matched: 1, Unsure: 1})
}

func TestRetentionInKafka(t *testing.T) {
	t.Run("as the source", func(t *testing.T) {
		r := newFixture(t, toPubSub)
		r.publish(r.encode(false, r.produce(records("a a a a")...)...)...)
		r.commit("orders", 4)
		r.deleteBefore(2)
		r.expect(Options{Timeout: ample}, Same, Counts{Records: 2, Matched: 2})
		r.commit("orders", 1)
		wantText(t, doubtsOf(r.expect(Options{Timeout: ample}, Unknown, Counts{Records: 2, Matched: 2})), "deleted offsets 1 to 1")
	})
	t.Run("as the destination", func(t *testing.T) {
		r := newFixture(t, toKafka)
		r.produce(r.decode(r.publish(messages("a b")...)...)...)
		later := r.decode(r.publish(messages("a a")...)...)
		r.produce(later[0])
		r.Drain(ferrySubscription)
		r.deleteBefore(2)
		r.expect(Options{Timeout: ample}, Different, Counts{Records: 4, Matched: 1, Expired: 2, Missing: 1})
		r.produce(later[1])
		r.expect(Options{Timeout: ample}, Same, Counts{Records: 4, Matched: 2, Expired: 2})
		r.deleteBefore(4)
		r.expect(Options{Timeout: ample}, Unknown, Counts{Records: 4, Unsure: 4})
	})
}

func TestCompaction(t *testing.T) {
	t.Run("of the source hides no stale key", func(t *testing.T) {
		r := newFixture(t, toPubSub, "cleanup.policy=compact")
		copies := r.encode(false, r.produce(records("a a b")...)...)
		r.publish(copies...)
		r.Kafka.Compact()
		r.expect(Options{Timeout: ample}, Same, Counts{Records: 2, Matched: 2})
		r.publish(copies[0])
		r.expect(Options{Timeout: ample}, Different, Counts{Records: 2, Matched: 2, Stale: 1})
	})
	t.Run("of the destination hides no lost last record", func(t *testing.T) {
		r := newFixture(t, toKafka, "cleanup.policy=compact", "delete.retention.ms=0")
		sent := messages("a a gone gone b c b")
		sent[3].Data, sent[3].Attributes = nil, map[string]string{nameTombstone: "1"}
		copies := r.decode(r.publish(sent...)...)
		r.produce(copies[:6]...)
		r.Drain(ferrySubscription)
		r.Kafka.Compact()
		r.Kafka.Compact()
		r.expect(Options{Timeout: ample}, Different, Counts{Records: 7, Matched: 3, Compacted: 3, Missing: 1})
	})
	t.Run("that has not run excuses nothing", func(t *testing.T) {
		r := newFixture(t, toKafka, "cleanup.policy=compact")
		r.produce(r.decode(r.publish(messages("a a")...)[1])...)
		r.Drain(ferrySubscription)
		r.expect(Options{Timeout: ample}, Different, Counts{Records: 2, Matched: 1, Missing: 1})
	})
}

func TestARecreatedTopicGetsNoCreditForTheOldOne(t *testing.T) {
	r := newFixture(t, toPubSub)
	r.publish(r.encode(false, r.produce(records("a b")...)...)...)
	r.commit("orders", 2)
	_, err := r.Admin.DeleteTopic(t.Context(), "orders")
	rig.Must(t, err)
	r.KafkaTopic("orders", 1)
	r.Client.PurgeTopicsFromClient("orders")
	again := r.produce(records("a b")...)
	r.expect(Options{Timeout: brief}, Unknown, Counts{Records: 2, Pending: 2})
	r.publish(r.encode(false, again...)...)
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 2, Matched: 2})
}

func TestTheBridgesFilterIsRespected(t *testing.T) {
	r := newFixture(t, strings.Replace(toKafka, "ferry", "choosy", 1))
	rig.Must(t, r.PubSub.CreateSubscription(&pubsubpb.Subscription{Name: sandbox.SubscriptionName("choosy"), Topic: ordersTopic, Filter: "attributes:trace"}))
	sent := messages("a b")
	sent[0].Attributes = nil
	r.produce(r.decode(r.publish(sent...)[1])...)
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 1, Matched: 1})
}

func TestAWindowHoldsUnderClockSkew(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			r := newFixture(t, toPubSub)
			r.PubSub.SetClockSkew(skew)
			r.PubSub.SetSeekImprecision(time.Minute)
			now, sent := time.Now(), records("a b c d")
			for i, age := range []time.Duration{time.Hour, 2 * time.Second, time.Second, 0} {
				sent[i].Timestamp = now.Add(-age)
			}
			r.publish(r.encode(false, r.produce(sent...)[1:3]...)...)
			r.commit("orders", 4, note.Checkpoint{Time: now})
			r.expect(Options{Since: sent[1].Timestamp, Until: sent[3].Timestamp, Timeout: ample}, Same, Counts{Records: 2, Matched: 2})
			r.expect(Options{Since: sent[1].Timestamp, Timeout: brief}, Different, Counts{Records: 3, Matched: 2, Missing: 1})
		})
	}
}

func TestTheEndPointFollowsPubSubsClock(t *testing.T) {
	r := newFixture(t, toKafka)
	r.PubSub.SetClockSkew(time.Hour)
	r.produce(r.decode(r.publish(messages("a b")...)[0])...)
	r.Drain(ferrySubscription)
	r.expect(Options{Timeout: ample}, Different, Counts{Records: 2, Matched: 1, Missing: 1})
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	for setting, target := range map[string]deadletter.Target{
		"kafka_topic":  {KafkaTopic: "dead"},
		"pubsub_topic": {PubSubTopic: sandbox.TopicName("dead")},
	} {
		t.Run(setting, func(t *testing.T) {
			r := newFixture(t, with(bothWays, "dead_letter: {"+setting+": dead}"))
			r.KafkaTopic("dead", 1)
			r.pubsubTopic("dead")
			out := r.produce(records("a a")...)
			r.publish(r.encode(false, out[1])...)
			r.commit("orders", 2)
			published := r.publish(messages("b")...)[0]
			in := r.decode(published)[0]
			r.Drain(ferrySubscription)
			r.writeLetters(target, deadletter.Letter{
				Direction: config.ToPubSub, Destination: ordersTopic, Source: deadletter.Source{Topic: "orders", TopicID: r.topicID("orders")},
				Key: out[0].Key, Value: out[0].Value, Headers: out[0].Headers, Timestamp: out[0].Timestamp,
			}, deadletter.Letter{
				Direction: config.ToKafka, Destination: "orders", Source: deadletter.Source{Subscription: ferrySubscription, MessageID: published.GetMessageId()},
				Key: in.Key, Value: in.Value, Headers: in.Headers, Timestamp: in.Timestamp,
			})
			r.expect(Options{Timeout: ample}, Different, Counts{Records: 3, Matched: 1, DeadLettered: 2})
		})
	}
}

func (r *fixture) writeLetters(to deadletter.Target, letters ...deadletter.Letter) {
	r.t.Helper()
	e := r.open(Options{}).env
	writer, err := deadletter.NewWriter(e.Dialer, e.Pool)
	rig.Must(r.t, err)
	defer writer.Close()
	for _, letter := range letters {
		letter.Reason, letter.Time = deadletter.Refused, time.Now()
		rig.Must(r.t, writer.Write(r.t.Context(), to, letter))
	}
}
