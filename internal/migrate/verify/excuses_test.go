package verify

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/store/note"
)

// Old checkpoints are thinned, so the one before a record can be far older than its sending.
func TestAnOldCheckpointDoesNotExcuseARecentRecord(t *testing.T) {
	r := newFixture(t, toPubSub)
	r.publish(r.encode(false, r.produce(records("a b")...)[1])...)
	r.commit("orders", 2, note.Checkpoint{Time: time.Now().Add(-week - time.Hour)}, note.Checkpoint{Time: time.Now(), Offset: 1})
	r.expect(Options{Timeout: brief}, Unknown, Counts{Records: 2, Matched: 1, Unsure: 1})

	// The next checkpoint shows that it was sent long ago, whatever its timestamp says.
	r.commit("orders", 2, note.Checkpoint{Time: time.Now().Add(-2 * week)}, note.Checkpoint{Time: time.Now().Add(-week - time.Hour), Offset: 1})
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 2, Matched: 1, Expired: 1})
}

func TestAnEmptiedPartitionDoesNotExcuseARecentMessage(t *testing.T) {
	r := newFixture(t, toKafka)
	r.produce(records("old")...)
	r.deleteBefore(1)
	r.publish(messages("lost")...)
	r.Drain(ferrySubscription)
	r.expect(Options{Timeout: ample}, Unknown, Counts{Records: 1, Unsure: 1})
}

func TestAnOlderValueDoesNotExcuseALostOneWithoutOrder(t *testing.T) {
	r := newFixture(t, with(toKafka, "ordering: none"), "cleanup.policy=compact")
	r.produce(r.decode(r.publish(messages("b b a c")...)...)...)
	r.publish(messages("a")...)
	r.Drain(ferrySubscription)
	r.Kafka.Compact()
	r.expect(Options{Timeout: ample}, Unknown, Counts{Records: 5, Matched: 3, Compacted: 1, Unsure: 1})
}

func TestCopiesWithoutTheirOrderingKeyAreADoubt(t *testing.T) {
	r := newFixture(t, toPubSub)
	copies := r.encode(false, r.produce(records("a a")...)...)
	copies[0].OrderingKey, copies[1].OrderingKey = "", ""
	r.publish(copies[1], copies[0])
	wantText(t, doubtsOf(r.expect(Options{Timeout: ample}, Unknown, Counts{Records: 2, Matched: 2})), "no ordering key")
	r.expect(Options{Since: time.Now(), Timeout: ample}, Same, Counts{})
	r.configure(with(toPubSub, "ordering: none"))
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 2, Matched: 2})
}

func TestOrderingByPartitionIsCheckedAcrossKeys(t *testing.T) {
	r := newFixture(t, with(toPubSub, "ordering: partition"))
	copies := r.encode(false, r.produce(records("a b c")...)...)
	for _, m := range copies {
		m.OrderingKey = "orders/0"
	}
	// The late repeat of b leaves no key stale.
	r.publish(pick(copies, 1, 0, 2, 1)...)
	report := r.expect(Options{Timeout: ample}, Different, Counts{Records: 3, Matched: 3, OutOfOrder: 1, Duplicates: 1})
	if got := report.Comparisons[0].Examples["out_of_order"][0].Offset; got != 0 {
		t.Errorf("the example is offset %d", got)
	}
}

func TestAWindowSeesItsKeyOverwrittenFromBefore(t *testing.T) {
	r := newFixture(t, toPubSub)
	sent := records("a a")
	sent[0].Timestamp = time.Now().Add(-time.Hour)
	r.publish(pick(r.encode(false, r.produce(sent...)...), 0, 1, 0)...)
	r.expect(Options{Since: sent[1].Timestamp, Timeout: ample}, Different, Counts{Records: 1, Matched: 1, Stale: 1})
}

func TestOrderingKeysWithOneShortHashAreToldApart(t *testing.T) {
	r := newFixture(t, strings.Replace(toKafka, "kafka: {topic: orders}", "kafka: {topic: orders, key: none}", 1))
	seen, twins := map[uint32]string{}, ""
	for i := 0; twins == ""; i++ {
		key := strconv.Itoa(i)
		short := uint32(xxhash.Sum64String(key)) | 1
		if other, found := seen[short]; found {
			twins = other + " " + key
		}
		seen[short] = key
	}
	sent := r.publish(messages(twins + " " + twins)...)
	r.produce(r.decode(pick(sent, 1, 3, 0, 2)...)...)
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 4, Matched: 4})
}

func TestByContentWithRepeatedValues(t *testing.T) {
	t.Run("one that has expired excuses no other", func(t *testing.T) {
		r := newFixture(t, toPubSub, "retention.ms=-1")
		sent := records("a")
		sent[0].Timestamp = time.Now().Add(-2 * week)
		r.produce(sent[0], records("a")[0], records("a")[0])
		r.publish(messages("a")...)
		r.expect(Options{By: ByContent, Timeout: brief}, Different, Counts{Records: 3, Matched: 1, Expired: 1, Missing: 1})
	})
	t.Run("another key's duplicates stand in for none", func(t *testing.T) {
		r := newFixture(t, toPubSub)
		sent := records("a b")
		sent[1].Value = sent[0].Value
		r.produce(sent...)
		r.publish(pick(messages("a"), 0, 0, 0)...)
		r.expect(Options{By: ByContent, Timeout: brief}, Different, Counts{Records: 2, Matched: 1, Altered: 1, Duplicates: 1})
	})
}

func TestAnEmulatorsEmptyTopicTakesNoMinute(t *testing.T) {
	r := newFixture(t, bothWays)
	r.expect(Options{timing: pubsub.Timing{EmptySeekDelay: time.Millisecond}, Timeout: ample}, Same, Counts{})
}
