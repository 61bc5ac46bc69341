package verify

import (
	"math"
	"slices"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/store/note"
)

const (
	// edge is how blurred the end of a retention is, by clocks that differ and requests that overlap.
	edge = time.Minute
	// margin is how much more is read than a window needs, since a seek is imprecise and clocks differ.
	margin = 10 * time.Minute
)

// whyAbsent judges a source record that has neither a copy nor a dead letter. It is overtaken if a
// later record of its key has a copy, and covered if an earlier one has: retention and compaction
// remove a key's oldest records first, so they cannot explain a covered one.
func (j *judgement) whyAbsent(f *fate, history keyHistory, overtaken, covered bool) finding {
	if j.legs[f.leg].direction == config.ToKafka {
		return j.whyNotProduced(f, history, overtaken, covered)
	}
	return j.whyNotPublished(f, covered)
}

func (j *judgement) whyNotPublished(f *fate, covered bool) finding {
	leg, reach := j.legs[f.leg], j.accounts[f.leg].reach[f.partition]
	commit, sent := leg.commits[f.partition], leg.sentAfter(f)
	switch {
	case f.offset >= commit.Offset, commit.Note.CutBackTo != nil && f.offset >= *commit.Note.CutBackTo:
		return pending
	case covered:
		return missing
	case f.offset < reach.lowest && f.offset < leg.startedAt(f.partition):
		return beforeStart
	case sent.Before(j.horizon.Add(edge)) && f.offset < max(reach.lowest, reach.fading):
		// Old checkpoints are thinned, so that one may be twice as old as the sending.
		if !leg.knownBefore(f, j.horizon.Add(edge)) {
			return unsure
		}
		return expired
	case f.offset < reach.lowest && j.wholeTopic && sent.Add(margin+max(j.skew, 0)).Before(j.oldest):
		return unsure // the topic, or its retention, may be younger than the copy
	default:
		return missing
	}
}

// sentAfter is a time before which the bridge cannot have published a record, or else the record's own.
func (leg *leg) sentAfter(f *fate) time.Time {
	if checkpoint, ok := leg.commits[f.partition].Note.Checkpoints.Before(f.offset); ok {
		return checkpoint.Time
	}
	return time.UnixMilli(f.millis)
}

// knownBefore reports whether a record's timestamp, or a checkpoint that follows it, precedes limit.
func (leg *leg) knownBefore(f *fate, limit time.Time) bool {
	return time.UnixMilli(f.millis).Before(limit) || slices.ContainsFunc(leg.commits[f.partition].Note.Checkpoints, func(c note.Checkpoint) bool {
		return c.Offset > f.offset && c.Time.Before(limit)
	})
}

// startedAt is the offset at which start: latest put the bridge, or 0.
func (leg *leg) startedAt(partition int32) int64 {
	commit := leg.commits[partition]
	switch {
	case leg.link.Route.Kafka.Start != config.Latest || int(partition) >= commit.Note.Partitions:
		return 0
	case len(commit.Note.Checkpoints) > 0:
		return commit.Note.Checkpoints[0].Offset
	default:
		return commit.Offset // it has sent nothing yet
	}
}

func (j *judgement) whyNotProduced(f *fate, history keyHistory, overtaken, covered bool) finding {
	leg := j.legs[f.leg]
	l := j.logs[leg.log]
	acked := f.published < leg.ackedBefore.UnixMicro() || overtaken && leg.receivesInOrder
	if !acked {
		return pending
	} else if covered && leg.receivesInOrder {
		return missing
	}
	if l.policy.compacted && f.key != 0 && l.hasHoles() {
		if overtaken || history.held >= f.millis || history.deleted >= f.millis {
			return compacted
		}
		if (!f.ordered || !leg.receivesInOrder) && history.held != math.MinInt64 {
			return unsure // without an order, the older record may have been written last
		}
	}
	return l.whyGone(f.partition, f.millis, j.now)
}

// mayBeCleaned reports whether a tombstone is old enough for Kafka to have removed it too.
func (j *judgement) mayBeCleaned(f *fate) bool {
	return j.now.Sub(time.UnixMilli(f.millis)) >= j.logs[j.legs[f.leg].log].policy.tombstoneLife
}

// whyGone judges a record with this timestamp that a partition lacks. With -1, any partition may have had it.
func (l *kafkaLog) whyGone(partition int32, millis int64, now time.Time) finding {
	candidates := l.partitions
	if partition >= 0 {
		candidates = candidates[partition : partition+1]
	}
	var precedes, borders int
	for _, p := range candidates {
		switch {
		case p.start == 0:
		case now.Sub(time.UnixMilli(millis)) > l.policy.retention:
			return expired
		case p.records > 0 && millis < p.oldest:
			precedes++
		case p.records == 0 || millis <= p.oldest+edge.Milliseconds():
			borders++
		}
	}
	switch {
	case precedes == len(candidates):
		return expired
	case precedes+borders > 0 || l.policy.err != nil && l.hasHoles():
		return unsure
	default:
		return missing
	}
}

func (j *judgement) atRetentionsEdge(f *fate) bool {
	leg := j.legs[f.leg]
	switch {
	case j.By == ByContent:
		return time.UnixMilli(f.millis).Before(j.horizon.Add(edge))
	case leg.direction == config.ToKafka:
		l := j.logs[leg.log]
		p := l.partitions[f.partition]
		// Compaction removes a first copy in favour of its repeat.
		return p.start > 0 && f.millis < p.oldest || l.policy.compacted && l.hasHoles()
	default:
		return f.offset <= j.accounts[f.leg].reach[f.partition].fading
	}
}

// whyNotInPubSub judges, by content, a Kafka record whose value Pub/Sub lacks.
func (j *judgement) whyNotInPubSub(s *sighting) finding {
	if s.flags&isDroppable != 0 {
		return dropped
	}
	if time.UnixMilli(s.millis).Before(j.horizon.Add(edge)) {
		return expired
	}
	return missing
}

// whyNotInKafka judges, by content, a message whose value Kafka lacks.
func (j *judgement) whyNotInKafka(s *sighting) finding {
	verdict := missing
	for _, l := range j.logs {
		why := l.whyGone(-1, s.millis, j.now)
		if why == expired {
			return expired
		} else if why == unsure || l.policy.compacted && l.hasHoles() {
			verdict = unsure
		}
	}
	return verdict
}
