package verify

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/topicferry/topicferry/config"
)

// A judgement is the verdict on the sightings so far. It takes two sorted passes: by identity,
// which pairs sources with copies, and by key, which judges order and what has no copy.
type judgement struct {
	*pairing
	evidence
	accounts []account
	fates    spill[fate]
}

// An account is one leg's part of a judgement.
type account struct {
	tally
	// orphans are copies in Kafka of messages that the topic should hold, and has not delivered.
	orphans int64
	// lookalikes bear the marker of a record whose copy is sound.
	lookalikes int64
	// opaque counts the unsure records that have a copy, and no schema to compare it by.
	opaque int64
	// unordered counts copies with a key and no ordering key.
	unordered int64
	// scattered counts copies in another Kafka partition than their key's last.
	scattered int64
	// lost counts the records that Pub/Sub has, and whose offsets Kafka has taken back.
	lost int64
	// firstCopied is the earliest publish time, and lastMissing the latest, of a source with that fate.
	firstCopied, lastMissing int64
	// reach is by source partition, towards Pub/Sub.
	reach []reach
}

// A reach is how far back Pub/Sub has copies of a partition.
type reach struct {
	lowest int64
	// fading is the highest offset whose copy is about to expire.
	fading int64
}

// A bundle is every sighting of one identity on one leg, folded so that its size has no bound.
type bundle struct {
	source, copy, damaged sighting
	// digests are those of the sources. There are several if a message fits several schemas, or a topic upstream holds an altered copy.
	digests []uint64

	sources, sourcesInScope, resentSources int64
	copies, copiesInScope, resentCopies    int64
	wrongCopies, damagedCopies             int64
	// sourceKeys and copyKeys are sums of key hashes, and keyless counts the copies that tell no key.
	sourceKeys, copyKeys uint64
	keyless              int64
	// first and last are the arrivals of the copies that were not resent.
	first, last arrival
	// onTwoLines says that some came under another ordering key, or in another partition.
	onTwoLines bool
	letter     bool
	foreign    bool
	content    contentTally
}

func (p *pairing) judge(ctx context.Context, e evidence) ([]account, error) {
	defer p.takeTurn()()
	j := &judgement{pairing: p, evidence: e, accounts: make([]account, len(p.legs)), fates: spill[fate]{compare: compareFates}}
	defer j.fates.close()
	for i, leg := range p.legs {
		j.accounts[i].firstCopied = math.MaxInt64
		j.accounts[i].reach = slices.Repeat([]reach{{lowest: math.MaxInt64, fading: -1}}, len(leg.ends))
	}
	if err := j.pair(ctx); err != nil {
		return nil, err
	}
	if err := j.walkKeys(ctx); err != nil {
		return nil, err
	}
	return j.accounts, ctx.Err()
}

func (j *judgement) pair(ctx context.Context) error {
	var b bundle
	var held sighting
	holding := false
	// A sighting is held until the next shows that it was its message's last delivery. A redelivery
	// repeats the later messages of its key, so the last deliveries are in order, even across a seek.
	release := func(next *sighting) {
		same := next != nil && next.id == held.id && next.leg == held.leg
		if same && next.role == held.role && held.role != asReading && held.delivery != 0 && next.delivery != 0 && next.message == held.message {
			return
		}
		j.fold(&b, &held)
		if !same {
			j.conclude(&b, held.leg)
			b = bundle{digests: b.digests[:0], content: b.content.emptied()}
		}
	}
	err := j.sightings.each(func(s *sighting) bool {
		if s.role == asHolder || s.role == asDeletion {
			j.fates.add(fate{leg: s.leg, key: s.key, role: s.role, millis: s.millis})
			return true
		}
		if holding {
			release(s)
		}
		held, holding = *s, true
		return ctx.Err() == nil
	})
	if holding {
		release(nil)
	}
	return err
}

func (j *judgement) fold(b *bundle, s *sighting) {
	if j.By == ByContent {
		j.foldContent(&b.content, s)
	}
	switch s.role {
	case asSource:
		// The one that stands for all is the earliest of those that must have a copy.
		earlier := s.delivery < b.source.delivery && s.flags&inScope == b.source.flags&inScope
		if b.sources == 0 || s.flags&inScope > b.source.flags&inScope || earlier {
			b.source = *s
		}
		if !slices.Contains(b.digests, s.digest) {
			b.digests = append(b.digests, s.digest)
		}
		b.sources++
		b.sourcesInScope += count(s.flags&inScope != 0)
		b.resentSources += count(s.flags&isResent != 0)
		b.sourceKeys += s.key
	case asReading:
		if !slices.Contains(b.digests, s.digest) {
			b.digests = append(b.digests, s.digest)
		}
	case asCopy:
		b.foldCopy(s)
	case asDamaged:
		b.damaged = *s
		b.damagedCopies++
	case asLetter:
		b.letter = true
	case asForeign:
		b.source, b.foreign = *s, true
	}
}

func (b *bundle) foldCopy(s *sighting) {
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
	b.onTwoLines = b.onTwoLines || b.first.known && at.line != b.first.line
	if !b.first.known || at.line == b.first.line && at.position < b.first.position {
		b.first = at
	}
	if !b.last.known || at.line == b.last.line && at.position > b.last.position {
		b.last = at
	}
}

func count(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// joined is a record's place on both sides.
func joined(source, copied *sighting) place {
	inKafka, inPubSub := source.place, copied.place
	if source.delivery != 0 {
		inKafka, inPubSub = inPubSub, inKafka
	}
	inKafka.published, inKafka.message = inPubSub.published, inPubSub.message
	return inKafka
}

func (j *judgement) conclude(b *bundle, leg uint16) {
	a := &j.accounts[leg]
	switch {
	case j.By == ByContent:
		j.concludeContent(b, a)
	case b.foreign:
		j.concludeForeign(&b.source, a, j.legs[leg])
	case b.sources > 0:
		j.concludeSource(b, a, j.legs[leg])
	case b.copies > 0:
		j.concludeOrphan(b, a, j.legs[leg])
	}
}

func (j *judgement) concludeSource(b *bundle, a *account, leg *leg) {
	wanted := b.sourcesInScope > 0
	harmed := b.wrongCopies > 0 || b.damagedCopies > 0 && (b.copies == 0 || !leg.twoWay)
	droppable := b.source.flags&isDroppable != 0
	if b.copies > 0 {
		j.noteCopied(b, &b.source, a, leg)
	} else if wanted && !harmed && !b.letter && !droppable {
		j.fates.add(j.fateOf(b, &b.source, leg))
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
	case b.letter:
		a.add(deadLettered, 1, b.source.place)
	case droppable:
		a.add(dropped, 1, b.source.place)
	}
	at := joined(&b.source, &b.copy)
	a.add(resent, b.resentCopies, at)
	// What the source itself holds twice is rightly copied twice.
	a.add(duplicate, b.copies-b.resentCopies-max(1, b.sources-b.resentSources), at)
}

// concludeOrphan judges copies whose source was not read. Most have only outlived it.
func (j *judgement) concludeOrphan(b *bundle, a *account, leg *leg) {
	c := &b.copy
	if leg.direction == config.ToKafka {
		a.orphans += count(b.copiesInScope > 0 && time.UnixMilli(c.millis).After(j.horizon.Add(edge)))
		return
	}
	l := j.logs[leg.log]
	if c.flags&knowsSource == 0 {
		a.lost += count(c.flags&isLost != 0)
		return
	}
	read := c.offset >= l.partitions[c.partition].from && c.offset < leg.ends[c.partition]
	if read && !l.policy.compacted && l.policy.err == nil && j.inWindow(c.millis) {
		a.add(unexpected, 1, c.place)
		return
	}
	// A late copy of a record that compaction has since removed still leaves its key stale.
	source := *c
	source.delivery = 0
	source.flags |= flagIf(c.offset < leg.ends[c.partition] && j.inWindow(c.millis), inScope)
	j.noteCopied(b, &source, a, leg)
}

func (j *judgement) noteCopied(b *bundle, source *sighting, a *account, leg *leg) {
	if f := j.fateOf(b, source, leg); f.first.known || leg.direction == config.ToKafka && f.ordering != 0 {
		if leg.direction == config.ToPubSub && leg.link.Route.Ordering.ByPartition() {
			acrossKeys := f
			acrossKeys.key, f.orderJudgedElsewhere = wholePartition, true
			j.fates.add(acrossKeys)
		}
		j.fates.add(f)
	}
	switch {
	case !b.first.known:
	case leg.direction == config.ToKafka:
		a.firstCopied = min(a.firstCopied, source.published)
	default:
		a.unordered += count(leg.ordered && source.flags&inScope != 0 && b.copy.ordering == 0 && b.copy.key != 0)
		r := &a.reach[source.partition]
		r.lowest = min(r.lowest, source.offset)
		if b.copy.flags&isResent == 0 && b.copy.published < j.horizon.Add(edge).UnixMicro() {
			r.fading = max(r.fading, source.offset)
		}
	}
}
