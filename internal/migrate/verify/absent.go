package verify

import (
	"math"
	"slices"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/store/note"
)

const (
	// retentionBlur is how uncertain the end of a retention is, because clocks differ and requests overlap.
	retentionBlur = time.Minute
	// windowMargin is how much more is read than a window needs, since a seek is imprecise and clocks differ.
	windowMargin = 10 * time.Minute
)

// whyAbsent judges a source record that has neither a copy nor a dead letter. It is overtaken if a
// later record of its key has a copy, and covered if an earlier one has: retention and compaction
// remove a key's oldest records first, so they cannot explain a covered one.
func (an *analysis) whyAbsent(f *keyEntry, history keyHistory, overtaken, covered bool) finding {
	if an.legs[f.leg].direction == config.ToKafka {
		return an.whyNotProduced(f, history, overtaken, covered)
	}
	return an.whyNotPublished(f, covered)
}

func (an *analysis) whyNotPublished(f *keyEntry, covered bool) finding {
	leg, reach := an.legs[f.leg], an.results[f.leg].reach[f.partition]
	commit, sent := leg.commits[f.partition], leg.sentAfter(f)
	switch {
	case f.offset >= commit.Offset, commit.Note.CutBackTo != nil && f.offset >= *commit.Note.CutBackTo:
		return pending
	case covered:
		return missing
	case f.offset < reach.lowest && f.offset < leg.startedAt(f.partition):
		return beforeStart
	case sent.Before(an.horizon.Add(retentionBlur)) && f.offset < max(reach.lowest, reach.expiring):
		// The bridge thins out old checkpoints, so the one before the record may be twice as old as the sending.
		if !leg.knownBefore(f, an.horizon.Add(retentionBlur)) {
			return unsure
		}
		return expired
	case f.offset < reach.lowest && an.from.IsZero() && sent.Add(windowMargin+max(an.skew, 0)).Before(an.oldest):
		return unsure // the topic, or its retention, may be younger than the copy
	default:
		return missing
	}
}

// sentAfter returns a time before which the bridge cannot have published a record. Without a checkpoint that says so,
// it returns the record's own timestamp.
func (leg *leg) sentAfter(f *keyEntry) time.Time {
	if checkpoint, ok := leg.commits[f.partition].Note.Checkpoints.Before(f.offset); ok {
		return checkpoint.Time
	}
	return time.UnixMilli(f.millis)
}

// knownBefore reports whether a record's timestamp, or a checkpoint that follows it, precedes limit.
func (leg *leg) knownBefore(f *keyEntry, limit time.Time) bool {
	checkpoints := leg.commits[f.partition].Note.Checkpoints
	return time.UnixMilli(f.millis).Before(limit) || slices.ContainsFunc(checkpoints, func(c note.Checkpoint) bool {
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

func (an *analysis) whyNotProduced(f *keyEntry, history keyHistory, overtaken, covered bool) finding {
	leg := an.legs[f.leg]
	l := an.logs[leg.log]
	acked := f.published < leg.ackedBefore.UnixMicro() || overtaken && leg.receivesInOrder
	if !acked {
		return pending
	} else if covered && leg.receivesInOrder {
		return missing
	}
	if l.policy.compacted && f.key != 0 && l.hasHoles() {
		if overtaken || history.retained >= f.millis || history.deleted >= f.millis {
			return compacted
		}
		if (!f.ordered || !leg.receivesInOrder) && history.retained != math.MinInt64 {
			return unsure // without an order, the older record may have been written last
		}
	}
	return l.whyGone(f.partition, f.millis, an.now)
}

// mayBeCleaned reports whether a tombstone is old enough for Kafka to have removed it too.
func (an *analysis) mayBeCleaned(f *keyEntry) bool {
	return an.now.Sub(time.UnixMilli(f.millis)) >= an.logs[an.legs[f.leg].log].policy.tombstoneLife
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
		case p.records == 0 || millis <= p.oldest+retentionBlur.Milliseconds():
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

func (an *analysis) atRetentionsEdge(f *keyEntry) bool {
	leg := an.legs[f.leg]
	switch {
	case an.By == ByContent:
		return time.UnixMilli(f.millis).Before(an.horizon.Add(retentionBlur))
	case leg.direction == config.ToKafka:
		l := an.logs[leg.log]
		p := l.partitions[f.partition]
		// Compaction removes a first copy in favour of its repeat.
		return p.start > 0 && f.millis < p.oldest || l.policy.compacted && l.hasHoles()
	default:
		return f.offset <= an.results[f.leg].reach[f.partition].expiring
	}
}

// whyNotInPubSub judges, by content, a Kafka record whose value Pub/Sub lacks.
func (an *analysis) whyNotInPubSub(s *observation) finding {
	if s.flags&isDroppable != 0 {
		return dropped
	}
	if time.UnixMilli(s.millis).Before(an.horizon.Add(retentionBlur)) {
		return expired
	}
	return missing
}

// whyNotInKafka judges, by content, a message whose value Kafka lacks.
func (an *analysis) whyNotInKafka(s *observation) finding {
	verdict := missing
	for _, l := range an.logs {
		why := l.whyGone(-1, s.millis, an.now)
		if why == expired {
			return expired
		} else if why == unsure || l.policy.compacted && l.hasHoles() {
			verdict = unsure
		}
	}
	return verdict
}
