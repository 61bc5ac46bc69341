package topubsub

import (
	"context"
	"fmt"
	"time"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	lagInterval = 5 * time.Second
	// longTransaction is how long an open transaction may hold a partition back before that is reported.
	longTransaction = 10 * time.Second
)

// lag is what a partition knows of how far behind it is.
type lag struct {
	// logStart is where the log began when the partition started. retentionClose says that its start is catching up with us.
	logStart       int64
	retentionClose bool
	// end is the offset that we may read up to. highWatermark is past it while a transaction is open.
	end, highWatermark int64
	// endSince is when end last moved, or was last level with highWatermark.
	endSince time.Time
	// unreadTimestamp is that of the first unread record if that is at peekedAt. Otherwise it is an estimate:
	// the timestamp of the record before, or the time at which we learned that there was more.
	unreadTimestamp time.Time
	peekedAt        int64
	// stoodAt was the first unread offset at the last refresh.
	stoodAt int64
	// These remember the oldest unsettled record while a stall has dropped it from memory.
	oldestTimestamp, oldestRead time.Time
}

// nextUnread is the first offset that has yet to be read, also while the position is in a log that is gone.
func (p *partition) nextUnread() int64 {
	switch {
	case p.unpositioned():
		return p.lag.logStart
	case p.note.CutBackTo != nil:
		return min(*p.note.CutBackTo, p.ledger.position.Offset)
	}
	return p.ledger.position.Offset
}

func (p *partition) sawEnds(end, highWatermark int64, now time.Time) {
	if end != p.lag.end || p.lag.highWatermark <= p.lag.end {
		p.lag.endSince = now
	}
	if p.nextUnread() >= p.lag.highWatermark {
		p.lag.unreadTimestamp = now
	}
	p.lag.end, p.lag.highWatermark = end, max(highWatermark, end)
}

// readUpTo estimates the timestamp of the next record. If it was in the log already, it is about as old as the last one read.
func (p *partition) readUpTo(lastTimestamp, now time.Time) {
	p.lag.unreadTimestamp = now
	if p.ledger.position.Offset < p.lag.end {
		p.lag.unreadTimestamp = lastTimestamp
	}
}

func (p *partition) addProgress(total *route.Progress) {
	total.Partitions++
	total.Bytes += p.ledger.bytes
	unsettled, oldest := p.nextUnread(), p.ledger.oldest()
	if oldest != nil {
		unsettled = min(unsettled, oldest.offset)
	}
	total.Lag += max(0, p.lag.highWatermark-unsettled)
	switch {
	case !p.lag.oldestRead.IsZero():
		total.SawUnsettled(p.lag.oldestTimestamp, p.lag.oldestRead)
	case oldest != nil:
		total.SawUnsettled(time.UnixMilli(oldest.timestamp), oldest.chunk.readAt)
	case unsettled < p.lag.highWatermark:
		total.SawUnread(p.lag.unreadTimestamp)
	}
}

// keepMeasuring keeps the lag true for the partitions that fetch nothing, and says why they are behind.
func (m *membership) keepMeasuring() {
	for wait := stateInterval; retry.Sleep(m.ctx, wait); wait = lagInterval {
		ctx, cancel := context.WithTimeout(m.ctx, route.StartTimeout)
		m.refreshEnds(ctx)
		for _, l := range m.allLinks() {
			l.lagProblems.Replace(l.explainLag())
		}
		for _, p := range m.filter((*partition).needsTimestamp) {
			p.peekTimestamp(ctx)
		}
		cancel()
	}
}

func (p *partition) throttled() bool { return p.publisher.fetcher.Throttled(p.id) > 0 }

func (m *membership) refreshEnds(ctx context.Context) {
	waiting := m.filter(func(p *partition) bool {
		return !p.wantsRecords() || p.readFailing || p.lag.retentionClose || p.throttled() || p.nextUnread() < p.lag.highWatermark || p.roomWorthFetching() <= 0
	})
	if len(waiting) == 0 {
		return
	}
	extents := m.measure(ctx, lists.Map(waiting, func(p *partition) *link { return p.link }))
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for _, p := range waiting {
		log := extentOf(extents, p.id)
		if p.state == closed || log.Err != nil {
			continue
		}
		end, highWatermark := log.StableEnd, log.HighWatermark
		if p.note.CutBackTo == nil { // a page may have brought later news meanwhile
			end, highWatermark = max(end, p.lag.end), max(highWatermark, p.lag.highWatermark)
		}
		p.sawEnds(end, highWatermark, time.Now())
		p.watchRetention(log.Start)
	}
}

// explainLag returns warnings about what keeps partitions behind although nothing fails.
func (l *link) explainLag() map[string]health.Problem {
	problems := map[string]health.Problem{}
	l.publisher.mu.Lock()
	defer l.publisher.mu.Unlock()
	for _, p := range l.partitions {
		if p.lag.highWatermark > p.lag.end && time.Since(p.lag.endSince) >= longTransaction {
			problems[p.where] = health.Problem{
				State: health.Running, Where: p.where,
				Cause: fmt.Sprintf("a transaction that is open at offset %d holds back every record after it", p.lag.end),
				Cure:  "Have its producer commit or abort it. If that has gone, use kafka-transactions.sh find-hanging, and then abort.",
			}
		}
		if p.throttled() && p.nextUnread() < p.lag.end {
			problems[p.id.Topic] = health.Problem{
				State: health.Running, Where: p.id.Topic, Cause: "Kafka throttles the bridge's fetches under a client quota",
				Cure: "Raise consumer_byte_rate or request_percentage for the bridge's user or its kafka.client_id.",
			}
		}
	}
	return problems
}

// needsTimestamp reports a partition that has stood before an unread record since the last call, and cannot read it.
func (p *partition) needsTimestamp() bool {
	next := p.nextUnread()
	stood := p.lag.stoodAt == next
	p.lag.stoodAt = next
	blocked := !p.wantsRecords() || next >= p.lag.end || p.highest.read < 0 && p.throttled()
	return stood && blocked && next < p.lag.highWatermark && next != p.lag.peekedAt && p.ledger.records == 0 && p.lag.oldestRead.IsZero()
}

// peekTimestamp reads the timestamp of the first unread record. If that fails, the estimate stands.
func (p *partition) peekTimestamp(ctx context.Context) {
	p.publisher.mu.Lock()
	next := p.nextUnread()
	p.publisher.mu.Unlock()
	peeked, err := p.publisher.fetcher.Peek(ctx, p.id, next)
	p.publisher.mu.Lock()
	defer p.publisher.mu.Unlock()
	if err == nil && peeked.Found && p.nextUnread() == next {
		p.lag.unreadTimestamp, p.lag.peekedAt = peeked.Time, next
	}
}

// watchRetention warns while retention is deleting records and we are in the oldest fifth of what is left.
func (p *partition) watchRetention(start int64) {
	margin := p.ledger.settledUpTo().Offset - start
	p.lag.retentionClose = start > p.lag.logStart && margin >= 0 && margin < (p.lag.highWatermark-start)/5
	if !p.lag.retentionClose {
		p.problems.Clear("retention")
		return
	}
	p.problems.Set("retention", health.Problem{
		State: health.Running, Where: p.where,
		Cause: fmt.Sprintf("retention is about to overtake the bridge: it has deleted everything before offset %d", start),
		Cure:  "Raise the topic's retention.ms or retention.bytes until the route has caught up.",
	})
}
