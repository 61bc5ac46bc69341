package note

import (
	"slices"
	"testing"
	"time"
)

func TestCheckpointsStayFewAndClose(t *testing.T) {
	began := time.Unix(1_800_000_000, 0)
	const steps, perStep = 40 * 24 * 360, 1_000_000 // 40 days of 100,000 records a second
	var cs Checkpoints
	now := began
	for step := range int64(steps) {
		now = began.Add(time.Duration(step) * CheckpointInterval)
		cs = cs.Add(now, step*perStep)
	}
	if size := len(Note{Checkpoints: cs}.Metadata()); size > 1000 {
		t.Errorf("a note of %d bytes, with %d checkpoints", size, len(cs))
	}
	for back := int64(1); back < 31*24*360; back += 1 + back/50 {
		offset, age := (steps-1-back)*perStep, time.Duration(back)*CheckpointInterval
		if c, ok := cs.Before(offset); !ok || c.Offset > offset || now.Sub(c.Time) < age || now.Sub(c.Time) > 2*age+CheckpointInterval {
			t.Fatalf("for a record %v old: %+v, which is %v old", age, c, now.Sub(c.Time))
		}
	}
}

func TestVersion1OfTheCheckpointsIsWrittenAndReadAsReleased(t *testing.T) {
	const released = `{"topicferry":1,"topic_id":"AQ","partitions":8,"checkpoints":[1800000000,500,60,-20]}`
	want := Checkpoints{{time.Unix(1_800_000_000, 0), 500}, {time.Unix(1_800_000_060, 0), 480}}
	if written := (Note{TopicID: "AQ", Partitions: 8, Checkpoints: want}).Metadata(); written != released {
		t.Errorf("wrote %s", written)
	}
	if got := commit(released).Note.Checkpoints; !slices.Equal(got, want) {
		t.Errorf("read %v", got)
	}
}
