package note

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

func commit(metadata string) Committed {
	return Find(kadm.OffsetResponses{"orders": {0: {Offset: kadm.Offset{At: 7, Metadata: metadata}}}}, "orders", 0)
}

func TestVersion1OfTheNoteIsWrittenAndReadAsReleased(t *testing.T) {
	const released = `{"topicferry":1,"topic_id":"AQ","partitions":8}`
	if written := (Note{TopicID: "AQ", Partitions: 8}).Metadata(); written != released {
		t.Errorf("wrote %s", written)
	}
	if c := commit(released); c.Note.Partitions != 8 || !c.In("AQ") || c.In("Ag") {
		t.Errorf("read %+v", c)
	}
}

func TestAnotherProgramsCommitIsTakenOver(t *testing.T) {
	for _, metadata := range []string{"", "member-1", `{"topic_id":"theirs"}`} {
		if !commit(metadata).In("AQ") {
			t.Errorf("metadata %q", metadata)
		}
	}
	if Find(nil, "orders", 0).In("AQ") {
		t.Error("found an offset where there is none")
	}
}

func TestEveryFieldOfTheNoteKeepsItsSpelling(t *testing.T) {
	const stored = `{"topicferry":1,"topic_id":"AQ","partitions":8,"to":"projects/p/topics/orders","ordering":"lanes/16",` +
		`"cut_back_to":0,"recreated":true,"estimated":true,"anchor":{"offset":3,"sum":"18446744073709551615"},"last":{"offset":6,"sum":"1"},` +
		`"generations":[{"from":5,"id":"01000000-0000-0000-0000-000000000000"}],"checkpoints":[100,2]}`
	c := commit(stored)
	if c.Note.Metadata() != stored || c.Note.Generations[0].ID != [16]byte{1} {
		t.Errorf("read %+v", c)
	}
	if kept := FromPosition(c.Position()); !reflect.DeepEqual(kept, c) {
		t.Errorf("the state topic gives back %+v", kept)
	}
}

func TestATopicThatGainsAnIDKeepsItsIdentities(t *testing.T) {
	offsets := kadm.OffsetResponses{"orders": {0: {Offset: kadm.Offset{At: 7, Metadata: Note{TopicID: state.NoTopicID}.Metadata()}}}}
	before := mapping.EncoderConfig{ClusterID: "c", KafkaTopic: "orders"}
	after := before
	after.TopicID = [16]byte{1}
	after.Generations = Generations(offsets, "orders", after.TopicID)
	if then, now := mapping.NewEncoder(before).AppendID(nil, 0, 7), mapping.NewEncoder(after).AppendID(nil, 0, 7); string(then) != string(now) {
		t.Errorf("%s became %s", then, now)
	}
}
