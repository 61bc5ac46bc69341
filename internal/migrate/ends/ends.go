// Package ends follows the bridge's commits up to the ends that Kafka's partitions had when they were first measured.
// It goes by commits and not by a process's work, so any replica may do the copying.
package ends

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/continuity"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

// Polling spaces the calls of Update.
var Polling = retry.Policy{Initial: 100 * time.Millisecond, Max: time.Second}

// A Flaw is why a partition's commit does not show that the records before it are settled.
type Flaw int

// The flaws of a commit.
const (
	NoFlaw Flaw = iota
	// NotBegun is no commit, or another program's. The bridge commits when it takes a partition up, even an empty one.
	NotBegun
	// OtherTerms is a commit for another destination or ordering.
	OtherTerms
	// OtherLog is a commit in a log that has since been re-created or cut back.
	OtherLog
)

// An End is what one partition has to reach. That is its high watermark and not its stable end, because an open
// transaction also hides the records that other producers have had confirmed.
type End struct {
	kafka.Extent
	// Left is how many offsets lie between the commit and the end, and First was that when the end was taken.
	First, Left int64
	Flaw        Flaw
	// lostCommit is a commit past the log's end, which Kafka has lost. It is -1 if there is none.
	lostCommit int64
}

// Reached says more than that Left is 0.
func (e End) Reached() bool { return e.Left == 0 && e.Flaw == NoFlaw }

// BehindTransaction is the part of Left that an open transaction hid at first.
func (e End) BehindTransaction() int64 { return min(max(e.HighWatermark-e.StableEnd, 0), e.Left) }

// A Topic is one Kafka topic on its way to Pub/Sub.
type Topic struct {
	env.Link
	// Ends is by partition, and nil until Kafka has told them.
	Ends []End
	// Err is why the last Update failed for this topic.
	Err error
}

// Reached reports whether the ends are known, and the bridge has settled all that lies before them.
func (t *Topic) Reached() bool {
	return t.Ends != nil && !slices.ContainsFunc(t.Ends, func(end End) bool { return !end.Reached() })
}

// Update takes the ends that are not yet known, and brings the unfinished topics up to date. It asks each group once.
func Update(ctx context.Context, e *env.Env, topics []*Topic) {
	var fresh []env.Link
	if slices.ContainsFunc(topics, func(t *Topic) bool { return t.Partitions == 0 }) {
		fresh, _, _ = e.Links(ctx) // the topic stays missing, which is reported
	}
	groups := e.Groups()
	for _, t := range topics {
		if t.Partitions == 0 {
			if i := slices.IndexFunc(fresh, func(l env.Link) bool { return l.Route == t.Route && l.KafkaTopic == t.KafkaTopic }); i >= 0 {
				t.Link = fresh[i]
			}
		}
		t.Err = t.CheckTopic()
		if t.Err != nil || t.Reached() {
			continue
		}
		offsets, err := groups.Commits(ctx, t.Group)
		if err == nil {
			err = t.measure(ctx, e, offsets)
		}
		t.Err = err
	}
}

// measure needs offsets that were read before the ends, or a replica's commit could seem to lie past them.
func (t *Topic) measure(ctx context.Context, e *env.Env, offsets kadm.OffsetResponses) error {
	isFirst := t.Ends == nil
	if isFirst {
		extents, err := e.Extents(ctx, t.Link)
		if err != nil {
			return err
		}
		for _, extent := range extents {
			t.Ends = append(t.Ends, End{Extent: extent, lostCommit: -1})
		}
	}
	terms, contradicted := continuity.Terms(t.Link.Link), continuity.Contradicted(t.Link.Link, offsets)
	for number := range t.Ends {
		end, committed := &t.Ends[number], note.Find(offsets, t.KafkaTopic, int32(number))
		sameTopic := committed.In(state.TopicID(t.TopicID))
		end.Left = max(end.HighWatermark-end.Start, 0)
		if sameTopic && !continuity.OtherDestination(committed.Note.Terms, terms) {
			end.Left = max(end.HighWatermark-committed.Offset, 0)
		}
		if isFirst {
			end.First = end.Left
			if sameTopic && committed.Offset > end.HighWatermark {
				end.lostCommit = committed.Offset
			}
		}
		switch {
		case contradicted:
			end.Flaw = OtherTerms
		case committed.Offset < 0:
			end.Flaw = NotBegun
		case !sameTopic || committed.Offset == end.lostCommit || committed.Note.CutBackTo != nil:
			end.Flaw = OtherLog
		case committed.Note.Version == 0:
			end.Flaw = NotBegun
		default:
			end.Flaw = NoFlaw
		}
	}
	return nil
}
