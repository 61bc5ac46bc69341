package bridge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	lagInterval = 5 * time.Second
	// transactionPatience is how long an open transaction may hold a partition back before that is reported.
	transactionPatience = 10 * time.Second
)

// lag is what a partition knows of the records that it has not read.
type lag struct {
	// written is the high watermark. It is past the partition's end while a transaction is open.
	written int64
	// endSince is when the end last moved, or was last level with written.
	endSince time.Time
	// unreadBorn is the timestamp of the first unread record if that is at datedAt. Otherwise it is an estimate:
	// the timestamp of the record before, or the time at which we learned that there was more.
	unreadBorn time.Time
	datedAt    int64
	// stoodAt was the first unread offset at the last refresh.
	stoodAt int64
}

// nextUnread is the first offset that has yet to be read, also while the position is in a log that is gone.
func (p *partition) nextUnread() int64 {
	switch {
	case p.unpositioned:
		return p.logStart
	case p.note.CutBackTo != nil:
		return min(*p.note.CutBackTo, p.ledger.position.Offset)
	}
	return p.ledger.position.Offset
}

func (p *partition) sawEnds(end, written int64, now time.Time) {
	if end != p.end || p.lag.written <= p.end {
		p.lag.endSince = now
	}
	if p.nextUnread() >= p.lag.written {
		p.lag.unreadBorn = now
	}
	p.end, p.lag.written = end, max(written, end)
}

// readUpTo dates the next record by the last one that was read, if both were in the log by then.
func (p *partition) readUpTo(lastBorn, now time.Time) {
	p.lag.unreadBorn = now
	if p.ledger.position.Offset < p.end {
		p.lag.unreadBorn = lastBorn
	}
}

func (p *partition) addProgress(total *progress) {
	total.partitions++
	total.held += p.ledger.held
	unsettled, oldest := p.nextUnread(), p.ledger.oldest()
	if oldest != nil {
		unsettled = min(unsettled, oldest.offset)
	}
	total.lag += max(0, p.lag.written-unsettled)
	switch {
	case !p.oldestRead.IsZero():
		total.sawUnsettled(p.oldestBorn, p.oldestRead)
	case oldest != nil:
		total.sawUnsettled(time.UnixMilli(oldest.born), oldest.chunk.readAt)
	case unsettled < p.lag.written:
		total.sawBorn(p.lag.unreadBorn)
	}
}

// keepMeasuring keeps the lag true for the partitions that fetch nothing, and says why they are behind.
func (m *membership) keepMeasuring() {
	for wait := tendInterval; retry.Sleep(m.ctx, wait); wait = lagInterval {
		ctx, cancel := context.WithTimeout(m.ctx, positionTimeout)
		m.refreshEnds(ctx)
		m.explainLag()
		for _, p := range m.filter((*partition).needsDate) {
			p.date(ctx)
		}
		cancel()
	}
}

func (p *partition) throttled() bool { return p.publisher.bridge.fetcher.Throttled(p.id) > 0 }

func (m *membership) refreshEnds(ctx context.Context) {
	waiting := m.filter(func(p *partition) bool {
		return !p.wantsRecords() || p.readProblem || p.overtaken || p.throttled() || p.nextUnread() < p.lag.written || p.roomWorthFetching() <= 0
	})
	if len(waiting) == 0 {
		return
	}
	named := map[string]bool{}
	for _, p := range waiting {
		named[p.id.Topic] = true
	}
	// These fail by partition. In this order, records that arrive in between do not look like an open transaction.
	topics, admin := slices.Collect(maps.Keys(named)), m.member.Admin()
	starts, _ := admin.ListStartOffsets(ctx, topics...)
	watermarks, _ := admin.ListEndOffsets(ctx, topics...)
	ends, _ := admin.ListCommittedOffsets(ctx, topics...)
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for _, p := range waiting {
		start, startErr := listed(starts, p.id)
		written, writtenErr := listed(watermarks, p.id)
		end, endErr := listed(ends, p.id)
		if p.closed || errors.Join(startErr, writtenErr, endErr) != nil {
			continue
		}
		if p.note.CutBackTo == nil { // a page may have brought later news meanwhile
			end, written = max(end, p.end), max(written, p.lag.written)
		}
		p.sawEnds(end, written, time.Now())
		p.watchRetention(start)
	}
}

// explainLag warns of what keeps partitions behind although nothing fails.
func (m *membership) explainLag() {
	problems := map[string]health.Problem{}
	m.publisher.mu.Lock()
	for _, p := range m.partitions {
		if p.lag.written > p.end && time.Since(p.lag.endSince) >= transactionPatience {
			problems[p.where] = health.Problem{
				State: health.Running, Where: p.where,
				Cause: fmt.Sprintf("a transaction that is open at offset %d holds back every record after it", p.end),
				Cure:  "Have its producer commit or abort it. If that has gone, use kafka-transactions.sh find-hanging, and then abort.",
			}
		}
		if p.throttled() && p.nextUnread() < p.end {
			problems[p.id.Topic] = health.Problem{
				State: health.Running, Where: p.id.Topic, Cause: "Kafka throttles the bridge's fetches under a client quota",
				Cure: "Raise consumer_byte_rate or request_percentage for the bridge's user or its kafka.client_id.",
			}
		}
	}
	m.publisher.mu.Unlock()
	m.outlet.problems.replace(m.owner+"lag ", problems)
}

// needsDate reports a partition that has stood before an unread record since the last call, and cannot read it.
func (p *partition) needsDate() bool {
	next := p.nextUnread()
	stood := p.lag.stoodAt == next
	p.lag.stoodAt = next
	blocked := !p.wantsRecords() || next >= p.end || p.highestRead < 0 && p.throttled()
	return stood && blocked && next < p.lag.written && next != p.lag.datedAt && p.ledger.records == 0 && p.oldestRead.IsZero()
}

// date reads the timestamp of the first unread record. If that fails, the estimate stands.
func (p *partition) date(ctx context.Context) {
	p.publisher.mu.Lock()
	next := p.nextUnread()
	p.publisher.mu.Unlock()
	peeked, err := p.publisher.bridge.fetcher.Peek(ctx, p.id, next)
	p.publisher.mu.Lock()
	defer p.publisher.mu.Unlock()
	if err == nil && peeked.Found && p.nextUnread() == next {
		p.lag.unreadBorn, p.lag.datedAt = peeked.Time, next
	}
}

// watchRetention warns while retention is deleting records and we are in the oldest fifth of what is left.
func (p *partition) watchRetention(start int64) {
	margin := p.ledger.settledUpTo().Offset - start
	p.overtaken = start > p.logStart && margin >= 0 && margin < (p.lag.written-start)/5
	if !p.overtaken {
		p.outlet.problems.clear(p.owner + "retention")
		return
	}
	p.outlet.problems.set(p.owner+"retention", health.Problem{
		State: health.Running, Where: p.where,
		Cause: fmt.Sprintf("retention is about to overtake the bridge: it has deleted everything before offset %d", start),
		Cure:  "Raise the topic's retention.ms or retention.bytes until the route has caught up.",
	})
}
