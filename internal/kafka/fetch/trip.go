package fetch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/retry"
)

// A trip is one request and what came of it.
type trip struct {
	plan
	// assignment and failures are the loop's, as they were when it asked.
	assignment *assignment
	failures   int

	request       *kmsg.FetchRequest
	response      *kmsg.FetchResponse
	err           error
	sent, arrived time.Time
}

// ask sends a plan's request. The live loop waits for the answer, since a session allows one request at a time.
func (l *loop) ask(ctx context.Context, p plan) {
	t := &trip{plan: p, assignment: l.adopted, failures: l.failures}
	t.slots, t.err = l.validate(ctx, p.slots)
	if t.err != nil || len(t.slots) == 0 {
		l.finish(ctx, t)
		return
	}
	t.request = l.request(t.plan)
	if l.role == liveRole {
		l.send(ctx, t)
		l.finish(ctx, t)
		return
	}
	t.slots = slices.Clone(t.slots)
	for _, s := range t.slots {
		s.asked = true
	}
	l.trips++
	l.claim.onWire += t.grant.cost
	l.fetcher.running.Go(func() {
		l.send(ctx, t)
		l.returned <- t
	})
	l.sleep(ctx, tripSpacing)
}

func (l *loop) request(p plan) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.MinBytes, request.Rack = 1, 1, l.rack()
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

// send touches nothing that the loop changes.
func (l *loop) send(ctx context.Context, t *trip) {
	t.sent = time.Now()
	raw, err := l.client.Broker(int(l.broker.id)).Request(ctx, t.assignment.address(t.request))
	t.arrived, t.err = time.Now(), err
	if err == nil {
		t.response = raw.(*kmsg.FetchResponse)
		t.err = kerr.ErrorForCode(t.response.ErrorCode)
	}
}

func (a *assignment) address(request *kmsg.FetchRequest) kmsg.Request {
	if a.lacksID {
		return topology.Addressed(request, [16]byte{})
	}
	return request
}

// finish gives a trip's pages to their readers, or backs off after its failure.
func (l *loop) finish(ctx context.Context, t *trip) {
	if t.err == nil {
		l.failures = 0
		l.deliver(l.pages(ctx, t), t)
		l.hush(t)
		l.pace.rest(ctx, l, t.plan)
		return
	}
	l.fetcher.budget.release(t.grant)
	l.session.reset()
	l.fetcher.topology.Refresh()
	l.client.ForceMetadataRefresh()
	// Requests that were on the wire together fail together, which counts once.
	first := l.failures <= t.failures
	if first {
		l.failures++
	}
	for _, s := range t.slots {
		s.identityKnown = false
		if s.follower != nil {
			l.leave(s)
		} else if l.failures > quietFailures && ctx.Err() == nil {
			l.report(s, t.err)
		}
	}
	if first {
		retry.Sleep(ctx, backoff.Delay(l.failures))
	}
}

// pages takes in a response, and returns what there is to tell the readers.
func (l *loop) pages(ctx context.Context, t *trip) (pages []*Page) {
	response := t.response
	if response == nil {
		return nil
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
	heard := t.sent.Add(min(t.arrived.Sub(t.sent), t.wait))
	l.quiet.heard = heard
	answers := map[*slot]*kmsg.FetchResponseTopicPartition{}
	for _, topic := range response.Topics {
		for i, answer := range topic.Partitions {
			s := t.assignment.named[Partition{Topic: topic.Topic, TopicID: topic.TopicID, Number: answer.Partition}]
			answers[s] = &topic.Partitions[i]
			if s != nil && l.role == liveRole && s.entry.quiet {
				l.rouse(s)
				t.slots = append(t.slots, s)
			}
		}
	}
	for i, s := range t.slots {
		answer := answers[s]
		if answer != nil || t.request.SessionEpoch > 0 { // a session leaves out those with no news
			s.heard, s.identityKnown = heard, true
		}
		if answer == nil {
			if s.behind() {
				s.empties++
			}
		} else if page := l.page(ctx, s, answer, i == 0 && t.wait == remoteWait); page != nil {
			pages = append(pages, page)
		}
	}
	return pages
}

// page returns nil if there is nothing more to tell the reader. A slot is favoured if it came first in a
// request that waited for tiered storage, so that an empty answer cannot be put down to other partitions.
func (l *loop) page(ctx context.Context, s *slot, answer *kmsg.FetchResponseTopicPartition, favoured bool) *Page {
	err := kerr.ErrorForCode(answer.ErrorCode)
	switch diverging := answer.DivergingEpoch; {
	case s.follower != nil && !l.trusts(ctx, s, answer):
		l.leave(s)
		return nil
	case answer.PreferredReadReplica >= 0 && l.rack() != "":
		l.redirects = true
		l.askAfresh(s)
		return nil
	case s.ahead && (err != nil || diverging.EndOffset >= 0):
		// The reader may never get to this position. If it does, the question is put again.
		// The error may still be the only sign that the topic was deleted.
		s.wary, s.identityKnown = true, false
		l.askAfresh(s)
		return nil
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
	s.sound.Store(true)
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
