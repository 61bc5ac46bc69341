package verify

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/topicferry/topicferry/config"
)

// An analysis turns the observations so far into findings. It takes two sorted passes. The first, by identity, pairs
// sources with their copies. The second, by key, checks the order and explains the records that have no copy.
type analysis struct {
	*pairing
	readState
	results    []legResult
	keyEntries diskSorter[keyEntry]
}

// A legResult is one leg's part of an analysis.
type legResult struct {
	tally
	// orphans are copies in Kafka of messages that the topic should hold, and has not delivered.
	orphans int64
	// lookalikes counts the records with other bytes that carry the marker of a record whose copy is intact.
	lookalikes int64
	// opaque counts the unsure records that have a copy, and no schema to compare it by.
	opaque int64
	// unordered counts copies with a key and no ordering key.
	unordered int64
	// scattered counts copies in another Kafka partition than their key's last.
	scattered int64
	// lost counts the records that Pub/Sub has, and whose offsets Kafka has taken back.
	lost int64
	// borderline counts an application's messages that the clocks cannot place before or after the last cutover.
	borderline int64
	// firstCopied is the earliest publish time of a source that has a copy, and lastMissing the latest of one that is
	// missing.
	firstCopied, lastMissing int64
	// reach is by source partition, towards Pub/Sub.
	reach []reach
}

// A reach is how far back Pub/Sub has copies of a partition.
type reach struct {
	lowest int64
	// expiring is the highest offset whose copy is about to expire.
	expiring int64
}

// A recordGroup sums up every observation of one identity on one leg. It keeps counts rather than the observations,
// because there is no bound on their number.
type recordGroup struct {
	source, copy, damaged observation
	// digests are those of the sources. There are several if a message fits several schemas, or a topic upstream holds an altered copy.
	digests []uint64

	sources, sourcesInScope, resentSources int64
	copies, copiesInScope, resentCopies    int64
	// discardedSources counts only those in scope.
	discardedSources           int64
	wrongCopies, damagedCopies int64
	// sourceKeys and copyKeys are sums of key hashes, and keyless counts the copies that tell no key.
	sourceKeys, copyKeys uint64
	keyless              int64
	// first and last are the arrivals of the copies that were not resent.
	first, last arrival
	// onTwoStreams says that some came under another ordering key, or in another partition.
	onTwoStreams bool
	letter       bool
	content      contentTally
}

func (p *pairing) judge(ctx context.Context, e readState) ([]legResult, error) {
	weight := max(p.weight, weightOf(p.observations.size()/2))
	defer p.work(weight)()
	an := &analysis{pairing: p, readState: e, results: make([]legResult, len(p.legs))}
	an.keyEntries.compare, an.keyEntries.length = compareKeyEntries, weight.of(runLength)
	defer an.keyEntries.close()
	for i, leg := range p.legs {
		an.results[i].firstCopied = math.MaxInt64
		an.results[i].reach = slices.Repeat([]reach{{lowest: math.MaxInt64, expiring: -1}}, len(leg.ends))
	}
	if err := an.pair(ctx); err != nil {
		return nil, err
	}
	if err := an.walkKeys(ctx); err != nil {
		return nil, err
	}
	return an.results, ctx.Err()
}

func (an *analysis) pair(ctx context.Context) error {
	var b recordGroup // concluding an empty one finds nothing
	var previous observation
	err := an.observations.each(func(s *observation) bool {
		if s.role == asRetained || s.role == asDeletion {
			an.keyEntries.add(keyEntry{leg: s.leg, key: s.key, role: s.role, millis: s.millis})
			return true
		}
		sameGroup := s.id == previous.id && s.leg == previous.leg
		if !sameGroup {
			an.conclude(&b, previous.leg)
			b = recordGroup{digests: b.digests[:0], content: b.content.emptied()}
		}
		// Only the last delivery of a message counts, and that sorts first. A redelivery repeats the later messages of
		// its key, so the last deliveries are in order, even across a seek.
		deliveredAgain := sameGroup && s.delivery != 0 && s.role == previous.role && s.message == previous.message
		if !deliveredAgain || s.role == asAlternative {
			an.fold(&b, s)
		}
		previous = *s
		return ctx.Err() == nil
	})
	an.conclude(&b, previous.leg)
	return err
}

func (an *analysis) fold(b *recordGroup, s *observation) {
	if an.By == ByContent {
		an.foldContent(&b.content, s)
	}
	if (s.role == asSource || s.role == asAlternative) && !slices.Contains(b.digests, s.digest) {
		b.digests = append(b.digests, s.digest)
	}
	switch s.role {
	case asSource:
		// One source represents the group: the earliest of those that must have a copy.
		earlier := s.delivery < b.source.delivery && s.flags&inScope == b.source.flags&inScope
		if b.sources == 0 || s.flags&inScope > b.source.flags&inScope || earlier {
			b.source = *s
		}
		b.sources++
		b.sourcesInScope += count(s.flags&inScope != 0)
		b.discardedSources += count(s.flags&inScope != 0 && s.flags&isDiscarded != 0)
		b.resentSources += count(s.flags&isResent != 0)
		b.sourceKeys += s.key
	case asCopy:
		b.foldCopy(s)
	case asDamaged:
		b.damaged = *s
		b.damagedCopies++
	case asLetter:
		b.letter = true
	case asForeign:
		b.source = *s
	}
}

func (b *recordGroup) foldCopy(s *observation) {
	if b.sources > 0 && !slices.Contains(b.digests, s.digest) {
		b.damaged = *s
		b.wrongCopies++
		return
	}
	b.copy = *s
	b.copies++
	b.copiesInScope += count(s.flags&inScope != 0)
	b.copyKeys += s.key
	b.keyless += count(s.key == 0)
	if s.flags&isResent != 0 {
		b.resentCopies++
		return
	}
	at := arrivalOf(s)
	b.onTwoStreams = b.onTwoStreams || b.first.known && at.stream != b.first.stream
	if !b.first.known || at.stream == b.first.stream && at.position < b.first.position {
		b.first = at
	}
	if !b.last.known || at.stream == b.last.stream && at.position > b.last.position {
		b.last = at
	}
}

func count(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// joined combines a record's place in Kafka with its place in Pub/Sub.
func joined(source, copied *observation) place {
	inKafka, inPubSub := source.place, copied.place
	if source.delivery != 0 {
		inKafka, inPubSub = inPubSub, inKafka
	}
	inKafka.published, inKafka.message = inPubSub.published, inPubSub.message
	return inKafka
}

func (an *analysis) conclude(b *recordGroup, leg uint16) {
	a := &an.results[leg]
	switch {
	case an.By == ByContent:
		an.concludeContent(b, a)
	case b.source.role == asForeign:
		an.concludeForeign(&b.source, a, an.legs[leg])
	case b.sources > 0:
		an.concludeSource(b, a, an.legs[leg])
	case b.copies > 0:
		an.concludeOrphan(b, a, an.legs[leg])
	}
}

func (an *analysis) concludeSource(b *recordGroup, a *legResult, leg *leg) {
	wanted := b.sourcesInScope > 0
	harmed := b.wrongCopies > 0 || b.damagedCopies > 0 && (b.copies == 0 || !leg.twoWay)
	droppable := b.source.flags&isDroppable != 0
	// The source may hold a record twice, and a discard gives up only one of them.
	givenUp := b.discardedSources == b.sourcesInScope
	if b.copies > 0 {
		an.noteCopied(b, &b.source, a, leg)
	} else if wanted && !harmed && !b.letter && !givenUp && !droppable {
		an.keyEntries.add(an.keyEntryOf(b, &b.source, leg))
	}
	if !wanted {
		return
	}
	a.Records++
	switch {
	case b.wrongCopies > 0 && b.source.flags&isOpaque != 0:
		a.add(unsure, 1, joined(&b.source, &b.damaged))
		a.opaque++
	case harmed:
		a.add(altered, 1, joined(&b.source, &b.damaged))
	case b.copies > 0:
		a.Matched++
		a.lookalikes += b.damagedCopies
	case givenUp:
		a.add(discarded, 1, b.source.place)
	case b.letter:
		a.add(deadLettered, 1, b.source.place)
	case droppable:
		a.add(dropped, 1, b.source.place)
	}
	if len(leg.mended) > 0 && !harmed && (b.copies > 0 || givenUp || droppable) {
		leg.noteMended(b.source.place)
	}
	at := joined(&b.source, &b.copy)
	a.add(resent, b.resentCopies, at)
	// What the source itself holds twice is rightly copied twice.
	a.add(duplicate, b.copies-b.resentCopies-max(1, b.sources-b.resentSources), at)
}

// concludeOrphan judges copies whose source was not read. Usually that is harmless, because the source has expired.
func (an *analysis) concludeOrphan(b *recordGroup, a *legResult, leg *leg) {
	c := &b.copy
	if leg.direction == config.ToKafka {
		a.orphans += count(b.copiesInScope > 0 && time.UnixMilli(c.millis).After(an.horizon.Add(retentionBlur)))
		return
	}
	l := an.logs[leg.log]
	if c.flags&knowsSource == 0 {
		a.lost += count(c.flags&isLost != 0)
		return
	}
	read := c.offset >= l.partitions[c.partition].from && c.offset < leg.ends[c.partition]
	if read && !l.policy.compacted && l.policy.err == nil && an.inWindow(c.millis) {
		a.add(unexpected, 1, c.place)
		return
	}
	// A late copy of a record that compaction has since removed still leaves its key stale.
	source := *c
	source.delivery = 0
	source.flags |= flagIf(c.offset < leg.ends[c.partition] && an.inWindow(c.millis), inScope)
	an.noteCopied(b, &source, a, leg)
}

func (an *analysis) noteCopied(b *recordGroup, source *observation, a *legResult, leg *leg) {
	if f := an.keyEntryOf(b, source, leg); f.first.known || leg.direction == config.ToKafka && f.ordering != 0 {
		if leg.direction == config.ToPubSub && leg.link.Route.Ordering.ByPartition() {
			acrossKeys := f
			acrossKeys.key, f.orderJudgedElsewhere = wholePartition, true
			an.keyEntries.add(acrossKeys)
		}
		an.keyEntries.add(f)
	}
	switch {
	case !b.first.known:
	case leg.direction == config.ToKafka:
		a.firstCopied = min(a.firstCopied, source.published)
	default:
		a.unordered += count(leg.ordered && source.flags&inScope != 0 && b.copy.ordering == 0 && b.copy.key != 0)
		r := &a.reach[source.partition]
		r.lowest = min(r.lowest, source.offset)
		if b.copy.flags&isResent == 0 && b.copy.published < an.horizon.Add(retentionBlur).UnixMicro() {
			r.expiring = max(r.expiring, source.offset)
		}
	}
}
