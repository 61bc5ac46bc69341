package verify

import (
	"bytes"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// The six records have the keys a b a b a b.
var plantedFaults = []struct {
	name string
	// arrivals are the records in the order in which they are copied. flip damages record 2.
	arrivals []int
	flip     bool
	result   Result
	counts   Counts
	finding  finding
	example  int
}{
	{name: "nothing", arrivals: []int{1, 0, 3, 5, 2, 4}, result: Same, counts: Counts{Records: 6, Matched: 6}},
	{"loss", []int{0, 1, 3, 4, 5}, false, Different, Counts{Records: 6, Matched: 5, Missing: 1}, missing, 2},
	{"loss of the first", []int{1, 2, 3, 4, 5}, false, Different, Counts{Records: 6, Matched: 5, Missing: 1}, missing, 0},
	{"loss of the last", []int{0, 1, 2, 3, 4}, false, Different, Counts{Records: 6, Matched: 5, Missing: 1}, missing, 5},
	{"flipped bit", []int{0, 1, 2, 3, 4, 5}, true, Different, Counts{Records: 6, Matched: 5, Altered: 1}, altered, 2},
	{"swap", []int{2, 1, 0, 3, 4, 5}, false, Different, Counts{Records: 6, Matched: 6, OutOfOrder: 1}, outOfOrder, 0},
	{"duplicate", []int{0, 1, 2, 2, 3, 4, 5}, false, Same, Counts{Records: 6, Matched: 6, Duplicates: 1}, duplicate, 2},
	{"replay", []int{0, 1, 2, 3, 4, 2, 4, 5}, false, Same, Counts{Records: 6, Matched: 6, Duplicates: 2}, duplicate, 2},
	{"late duplicate", []int{0, 1, 2, 3, 4, 5, 2}, false, Different, Counts{Records: 6, Matched: 6, Duplicates: 1, Stale: 1}, stale, 2},
}

func flipped(value []byte) []byte {
	value = bytes.Clone(value)
	value[0] ^= 1
	return value
}

func TestPlantedFaultsTowardsPubSub(t *testing.T) {
	t.Parallel()
	for _, fault := range plantedFaults {
		t.Run(fault.name, func(t *testing.T) {
			r := newFixture(t, toPubSub)
			copies := r.encode(false, r.produce(records("a b a b a b")...)...)
			if fault.flip {
				copies[2].Data = flipped(copies[2].Data)
			}
			r.publish(pick(copies, fault.arrivals...)...)
			r.commit("orders", 6)
			examples := r.expect(Options{Timeout: brief}, fault.result, fault.counts).Comparisons[0].Examples
			if fault.name != "nothing" && examples[findingNames[fault.finding]][0].Offset != int64(fault.example) {
				t.Errorf("the examples are %+v, want offset %d", examples, fault.example)
			}
		})
	}
}

func TestPlantedFaultsTowardsKafka(t *testing.T) {
	t.Parallel()
	for _, fault := range plantedFaults {
		t.Run(fault.name, func(t *testing.T) {
			r := newFixture(t, toKafka)
			sent := r.publish(messages("a b a b a b")...)
			copies := r.decode(sent...)
			if fault.flip {
				copies[2].Value = flipped(copies[2].Value)
			}
			r.produce(pick(copies, fault.arrivals...)...)
			r.Drain(ferrySubscription)
			examples := r.expect(Options{Timeout: ample}, fault.result, fault.counts).Comparisons[0].Examples
			if want := sent[fault.example].GetMessageId(); fault.name != "nothing" && examples[findingNames[fault.finding]][0].MessageID != want {
				t.Errorf("the examples are %+v, want message %s", examples, want)
			}
		})
	}
}

// A bridge that damaged a record before marking it would write a checksum that fits.
func TestDamageUnderASoundMarkerIsAltered(t *testing.T) {
	r := newFixture(t, toPubSub)
	sent := records("a b c d e")
	sent[4].Value = []byte{}
	r.produce(sent...)
	sent[0].Value = flipped(sent[0].Value)
	sent[1].Key = []byte("B")
	sent[2].Headers = nil
	sent[3].Timestamp = sent[3].Timestamp.Add(week)
	sent[4].Value = nil
	r.publish(r.encode(false, sent...)...)
	r.expect(Options{Timeout: ample}, Different, Counts{Records: 5, Altered: 5})
}

func TestAResentRecordIsNeitherLateNorADuplicate(t *testing.T) {
	r := newFixture(t, toPubSub)
	sent := r.produce(records("a a a")...)
	r.publish(slices.Concat(r.encode(false, sent[1:]...), r.encode(true, sent[:2]...))...)
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 3, Matched: 3, Resent: 2})
}

func TestBothWaysWithEchoesAndCopiedMarkers(t *testing.T) {
	r := newFixture(t, bothWays)
	fromKafka := r.publish(r.encode(false, r.produce(records("a b")...)...)...)
	r.produce(r.decode(r.publish(messages("c d e")...)...)...)
	// An application answers on the same topic, with the attributes that it got.
	answer := proto.CloneOf(fromKafka[0])
	answer.Data, answer.MessageId, answer.PublishTime = []byte("answer"), "", nil
	r.produce(r.decode(r.publish(answer)...)...)
	report := r.expect(Options{Timeout: ample}, Same, Counts{Records: 6, Matched: 6})
	if out, in := report.Comparisons[0].Records, report.Comparisons[1].Records; out != 2 || in != 4 {
		t.Errorf("%d records towards Pub/Sub and %d towards Kafka, want 2 and 4", out, in)
	}

	// Where only the bridge should write, the same is a damaged copy.
	r.configure(toPubSub)
	r.expect(Options{Timeout: ample}, Different, Counts{Records: 2, Matched: 1, Altered: 1, Foreign: 3})
}

func TestMergedTopicsAreToldApart(t *testing.T) {
	r := newFixture(t, "{name: all, direction: to-pubsub, kafka: {topics: [orders, returns]}, pubsub: {topic: orders}}")
	r.KafkaTopic("returns", 1)
	returns := records("a a")
	for _, record := range returns {
		record.Topic = "returns"
	}
	r.publish(r.encode(false, r.produce(returns...)[1])...)
	r.publish(r.encode(false, r.produce(records("a a")...)...)...)
	r.commit("returns", 2)
	report := r.expect(Options{Timeout: brief}, Different, Counts{Records: 4, Matched: 3, Missing: 1})
	if got := *report.Comparisons[1].Examples["missing"][0].Position; got != (Position{Topic: "returns"}) {
		t.Errorf("missing: %+v", got)
	}
}

// The source holds a repeat of its own, late, which the route rightly passes on.
func TestRecordsThatPassThrough(t *testing.T) {
	r := newFixture(t, toKafka)
	r.KafkaTopic("upstream", 1)
	born := records("a a b")
	for _, record := range born {
		record.Topic = "upstream"
	}
	passing := r.decode(r.publish(pick(r.encode(false, r.produce(born...)...), 0, 1, 0, 2)...)...)
	r.produce(passing[:3]...)
	r.Drain(ferrySubscription)
	r.expect(Options{Timeout: ample}, Different, Counts{Records: 3, Matched: 2, Missing: 1})
}

func TestAbortedRecordsAreNoLossAndMustNotArrive(t *testing.T) {
	r := newFixture(t, toPubSub)
	r.publish(r.encode(false, r.produce(records("a")...)...)...)
	producer := r.NewClient(kgo.TransactionalID("t"))
	aborted := records("b")
	rig.Must(t, producer.BeginTransaction())
	rig.Must(t, producer.ProduceSync(t.Context(), aborted...).FirstErr())
	wantText(t, doubtsOf(r.expect(Options{Timeout: brief}, Unknown, Counts{Records: 1, Matched: 1})), "open transaction")
	rig.Must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 1, Matched: 1})

	r.publish(r.encode(false, aborted...)...)
	r.expect(Options{Timeout: ample}, Different, Counts{Records: 1, Matched: 1, Unexpected: 1})
}

func TestByContent(t *testing.T) {
	t.Parallel()
	for _, fault := range plantedFaults {
		t.Run(fault.name, func(t *testing.T) {
			r := newFixture(t, toPubSub)
			r.produce(records("a b a b a b")...)
			copies, want := messages("a b a b a b"), fault.counts
			if fault.flip {
				// With no identity, each side has a value that the other lacks.
				copies[2].Data, want = flipped(copies[2].Data), Counts{Records: 7, Matched: 5, Missing: 2}
			}
			r.publish(pick(copies, fault.arrivals...)...)
			r.expect(Options{By: ByContent, Timeout: brief}, fault.result, want)
		})
	}
	t.Run("equal values and a wrong key", func(t *testing.T) {
		r := newFixture(t, toPubSub)
		r.produce(pick(records("a b"), 0, 0, 0, 1)...)
		copies := messages("a b")
		copies[1].OrderingKey = "c"
		r.publish(pick(copies, 0, 0, 1)...)
		r.expect(Options{By: ByContent, Timeout: brief}, Different, Counts{Records: 4, Matched: 2, Missing: 1, Altered: 1})
	})
}
