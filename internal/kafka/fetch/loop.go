package fetch

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// quietFailures is how many failures in a row go unreported, since a moving leader causes a few.
	quietFailures = 2
	// firstByID is the first version of Fetch that gives topics by ID.
	firstByID = 13
)

var backoff = retry.Policy{Initial: 100 * time.Millisecond, Max: 3 * time.Second}

// A role says which of a broker's two loops one is.
type role int32

const (
	// liveRole polls, in a session, for partitions that are caught up or soon will be.
	liveRole role = iota
	// backlogRole asks only when a reader has room, so it needs no poll, and gives tiered storage time to answer.
	// It has no session, so that the broker reads the partitions in our order.
	backlogRole
	roles = 2
)

type assignment map[Partition]*slot

// A broker is the loops that fetch from one, and the partitions that they divide between them.
type broker struct {
	id         int32
	assignment atomic.Pointer[assignment]
	loops      [roles]*loop
}

type loop struct {
	fetcher *Fetcher
	broker  *broker
	role    role
	client  *kgo.Client
	woken   chan struct{}

	adopted *assignment
	slots   []*slot // a topic's are adjacent
	ids     [][16]byte
	// named has each slot under both spellings: a response has the topic's name or its ID.
	named     map[Partition]*slot
	session   session
	claim     claim
	pace      pace
	inflation float64
	failures  int // requests in a row
	// These are scratch slices, kept to save allocations.
	wanting, tailing, asking []*slot
}

func (f *Fetcher) startLoops(t *clientSet, id int32) *broker {
	b := &broker{id: id}
	b.assignment.Store(new(assignment))
	for i, client := range t.clients {
		l := &loop{fetcher: f, broker: b, role: role(i), client: client, woken: make(chan struct{}, 1), inflation: 1}
		l.claim.loop, b.loops[i] = l, l
	}
	for _, l := range b.loops {
		f.running.Go(func() { l.run(f.ctx) })
	}
	return b
}

func (b *broker) assign(current assignment) {
	if !maps.Equal(current, *b.assignment.Load()) {
		b.assignment.Store(&current)
		for _, l := range b.loops {
			l.wake()
		}
	}
}

func (l *loop) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func (l *loop) replica(s *slot) replica {
	return replica{Partition: s.Partition, leader: s.leader, client: l.client, topology: l.fetcher.topology}
}

func (l *loop) run(ctx context.Context) {
	for ctx.Err() == nil {
		l.adopt()
		p := l.plan(time.Now())
		if len(p.slots) == 0 {
			l.sleep(ctx, p)
			continue
		}
		var err error
		p.slots, err = l.validate(ctx, p.slots)
		if err == nil && len(p.slots) > 0 {
			err = l.fetch(ctx, p)
		}
		l.fetcher.budget.release(p.grant)
		if err == nil {
			l.failures = 0
			l.pace.rest(ctx, l, p)
			continue
		}
		l.session.reset()
		l.replica(p.slots[0]).relocate()
		l.failures++
		for _, s := range p.slots {
			s.identityKnown = false
			if l.failures > quietFailures && ctx.Err() == nil {
				s.reader.Receive(&Page{From: s.demand.From, Err: err})
			}
		}
		retry.Sleep(ctx, backoff.Delay(l.failures))
	}
}

func (l *loop) sleep(ctx context.Context, p plan) {
	if l.role == backlogRole || len(l.wanting) == 0 {
		p.wait = longPoll // it is woken when there is room
	}
	select {
	case <-ctx.Done():
	case <-l.woken:
	case <-time.After(p.wait):
	}
}

// adopt takes over the broker's latest assignment, if it has changed.
func (l *loop) adopt() {
	current := l.broker.assignment.Load()
	if current == l.adopted {
		return
	}
	l.adopted, l.named, l.ids = current, map[Partition]*slot{}, nil
	l.slots = slices.SortedFunc(maps.Values(*current), func(a, b *slot) int { return cmp.Compare(a.Topic, b.Topic) })
	for _, s := range l.slots {
		l.named[Partition{Topic: s.Topic, Number: s.Number}], l.named[Partition{TopicID: s.TopicID, Number: s.Number}] = s, s
		l.ids = append(l.ids, s.TopicID)
	}
	l.ids = slices.Compact(l.ids)
	l.wanting, l.tailing, l.asking = nil, nil, nil
	l.session.reset()
}

func (l *loop) request(p plan) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.MinBytes = 1, 1
	request.MaxBytes, request.MaxWaitMillis = l.maxBytes(p.grant), int32(p.wait.Milliseconds())
	if l.role == liveRole {
		l.session.fill(request, p.slots)
		return request
	}
	request.SessionEpoch = -1
	for _, s := range p.slots {
		s.addTo(request)
	}
	return request
}

func (l *loop) fetch(ctx context.Context, p plan) error {
	request, sent := l.request(p), time.Now()
	raw, err := l.client.Broker(int(l.broker.id)).Request(ctx, topology.Addressed(request, l.ids...))
	if err != nil {
		return err
	}
	response, now := raw.(*kmsg.FetchResponse), time.Now()
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return err
	}
	if response.ThrottleMillis > 0 {
		l.fetcher.throttles.Note(l.broker.id, time.Duration(response.ThrottleMillis)*time.Millisecond)
	}
	l.fetcher.byName.Store(response.Version < firstByID)
	l.session.advance(response)
	if response.ThrottleMillis > 0 && len(response.Topics) == 0 {
		return nil // a throttled broker answers without reading any partition
	}
	// An answer can be older than it looks, if the process was paused.
	heard := sent.Add(min(now.Sub(sent), p.wait))
	answers := map[*slot]*kmsg.FetchResponseTopicPartition{}
	for _, topic := range response.Topics {
		for i, answer := range topic.Partitions {
			answers[l.named[Partition{Topic: topic.Topic, TopicID: topic.TopicID, Number: answer.Partition}]] = &topic.Partitions[i]
		}
	}
	var wire, inflated int
	for i, s := range p.slots {
		answer := answers[s]
		if answer != nil || request.SessionEpoch > 0 { // a session leaves out those with no news
			s.heard, s.identityKnown = heard, true
		}
		if answer == nil {
			if s.behind() {
				s.empties++
			}
		} else if page := l.page(ctx, s, answer, i == 0 && p.wait == remoteWait); page != nil {
			l.deliver(s, page)
			wire, inflated = wire+page.wire, inflated+page.inflated
		}
	}
	if wire > 0 {
		l.inflation = float64(inflated) / float64(wire)
	}
	return nil
}

// page returns nil if there is nothing more to tell the reader. A slot is favoured if it came first in a
// request that waited for tiered storage, so that an empty answer cannot be put down to other partitions.
func (l *loop) page(ctx context.Context, s *slot, answer *kmsg.FetchResponseTopicPartition, favoured bool) *Page {
	err := kerr.ErrorForCode(answer.ErrorCode)
	switch diverging := answer.DivergingEpoch; {
	case errors.Is(err, kerr.OffsetOutOfRange):
		err = l.explainOutOfRange(ctx, s)
	case err == nil && diverging.EndOffset >= 0:
		err = l.checkAnchor(ctx, s)
		if err == nil {
			err = l.explainDivergence(ctx, s, Position{Offset: diverging.EndOffset, Epoch: diverging.Epoch})
		}
	}
	if err != nil {
		l.fail(s, err)
		return nil
	}
	page := newPage(s, answer)
	s.end = page.End
	if len(page.batches) > 0 || !s.behind() {
		s.empties, s.failures, s.served = 0, 0, time.Now()
		return page
	}
	s.empties++
	if favoured {
		l.fail(s, ErrWithheld)
	}
	if s.failures > 0 {
		return nil // an empty page would clear the failure that the reader has been told of
	}
	return page
}

func (l *loop) deliver(s *slot, page *Page) {
	if len(page.batches) == 0 {
		s.reader.Receive(page)
		return
	}
	page.parser = <-l.fetcher.parsers
	page.parser.decompressor = decompressorOf(l.client)
	s.reader.Receive(page)
	page.parser.forget()
	l.fetcher.parsers <- page.parser
	s.learn(page)
	if s.measured {
		l.fetcher.sizing.Store(new(s.sizing))
	}
}

// fail backs a slot off. It tells the reader at once of a final error, and of any other once it has recurred.
func (l *loop) fail(s *slot, err error) {
	s.failures++
	s.served = time.Now()
	s.notBefore, s.identityKnown = s.served.Add(backoff.Delay(s.failures)), false
	l.session.reset() // so that the broker answers for this partition again, even with no news
	if isFinal(err) {
		s.failures, s.validated = 0, noPosition
	} else if !errors.Is(err, ErrWithheld) {
		l.fetcher.topology.Refresh()
	}
	if s.failures == 0 || s.failures > quietFailures {
		s.reader.Receive(&Page{From: s.demand.From, Err: err})
	}
}
