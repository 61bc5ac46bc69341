package verify

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

// note commits an offset with a note, and has the fixture name records as a bridge with that note does.
func (r *fixture) note(offset int64, noted note.Note) {
	r.t.Helper()
	name := r.cfg.Links(nil)[0].Group
	r.CommitWithMetadata(name, "orders", noted.Metadata(), offset)
	commits, err := r.Admin.FetchOffsets(r.t.Context(), name)
	rig.Must(r.t, err)
	r.generations = note.Generations(commits, "orders", r.topicID("orders"))
}

// cutBack leaves the copies of five records, of which Kafka kept two and then took two new ones.
func (r *fixture) cutBack() (noted note.Note, fresh []*kgo.Record) {
	r.t.Helper()
	old := records("a b a b c")
	r.produce(old[:2]...)
	for offset, record := range old {
		record.Offset, record.Timestamp = int64(offset), old[min(offset, 1)].Timestamp
	}
	r.publish(r.encode(false, old...)...)
	return note.Note{TopicID: state.TopicID(r.topicID("orders")), Partitions: 1, CutBackTo: new(int64(2))}, r.produce(records("b a")...)
}

func TestRecordsOfANewGenerationFindTheirOwnCopies(t *testing.T) {
	r := newFixture(t, toPubSub)
	noted, fresh := r.cutBack()
	r.note(5, noted)
	wantText(t, doubtsOf(r.expect(Options{Timeout: brief}, Unknown, Counts{Records: 4, Matched: 2, Pending: 2})), "waits for a skip")

	r.note(4, noted.Skipped(5, 2))
	r.publish(r.encode(false, fresh[0])...)
	// The lost record's copy is no stand-in for the new one at its offset.
	r.expect(Options{Timeout: brief}, Different, Counts{Records: 4, Matched: 3, Missing: 1})
	r.publish(r.encode(false, fresh[1])...)
	wantText(t, notesOf(r.expect(Options{Timeout: ample}, Same, Counts{Records: 4, Matched: 4})), "3 records that Pub/Sub has and Kafka lost")

	fresh[1].Value = []byte("other")
	r.publish(r.encode(false, fresh[1])...)
	r.expect(Options{Timeout: ample}, Different, Counts{Records: 4, Matched: 3, Altered: 1})
}

func TestADeadLetterBelongsToItsGeneration(t *testing.T) {
	r := newFixture(t, with(toPubSub, "dead_letter: {kafka_topic: dead}"))
	r.KafkaTopic("dead", 1)
	noted, _ := r.cutBack()
	r.note(4, noted.Skipped(5, 2))
	for offset, origin := range map[int64][16]byte{2: r.topicID("orders"), 3: r.generations[0][0].ID} {
		r.writeLetters(deadletter.Target{KafkaTopic: "dead"}, deadletter.Letter{
			Direction: config.ToPubSub, Destination: ordersTopic, Source: deadletter.Source{Topic: "orders", TopicID: origin, Offset: offset},
		})
	}
	report := r.expect(Options{Timeout: brief}, Different, Counts{Records: 4, Matched: 2, Missing: 1, DeadLettered: 1})
	if at := report.Comparisons[0].Examples["dead_lettered"][0]; at.Offset != 3 {
		t.Errorf("the letter is taken for that of offset %d", at.Offset)
	}
}

func TestWithoutTheNotesALostGenerationIsADoubt(t *testing.T) {
	r := newFixture(t, toPubSub)
	noted, fresh := r.cutBack()
	r.note(4, noted.Skipped(5, 2))
	r.publish(r.encode(false, fresh...)...)
	_, err := r.Admin.DeleteGroup(t.Context(), r.cfg.Links(nil)[0].Group)
	rig.Must(t, err)
	wantText(t, doubtsOf(r.expect(Options{Timeout: ample}, Unknown, Counts{Records: 4, Matched: 2, Unsure: 2})), "used offsets twice")
}

func TestATopicThatGainedAnIDKeepsItsCopies(t *testing.T) {
	r := newFixture(t, toPubSub)
	noted := note.Note{TopicID: state.NoTopicID, Partitions: 1}
	r.note(2, noted)
	r.publish(r.encode(false, r.produce(records("a b")...)...)...)
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 2, Matched: 2})

	r.note(3, noted.Under(state.TopicID(r.topicID("orders"))).WithGeneration(2))
	r.publish(r.encode(false, r.produce(records("a")...)...)...)
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 3, Matched: 3})
}

func TestASkipDuringTheComparisonIsADoubt(t *testing.T) {
	r := newFixture(t, toPubSub)
	noted, fresh := r.cutBack()
	r.note(5, noted)
	s := r.open(Options{Timeout: brief})
	links, clusterID, err := s.env.Links(t.Context())
	rig.Must(t, err)
	s.clusterID = clusterID
	p := s.pairingsOf(s.legsOf(t.Context(), links), links)[0]
	p.hop, p.observations.compare = hop(p.topic), compareObservations
	rig.Must(t, p.open(t.Context()))
	defer func() { rig.Must(t, p.reader.close(t.Context())) }()

	r.note(4, noted.Skipped(5, 2))
	r.publish(r.encode(false, fresh...)...)
	p.readCommits(t.Context(), p.legs[0])
	results, e, err := p.settle(t.Context())
	rig.Must(t, err)
	report := &Report{Comparisons: p.verdicts(results, e)}
	report.sum()
	if report.Result != Unknown {
		t.Errorf("got %s %+v", report.Result, report.Counts)
	}
	wantText(t, doubtsOf(report), "run verify again")
}
