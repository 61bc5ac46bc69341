package bridge

import (
	"fmt"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

const (
	// patience is how many failed requests in a row make an outage.
	patience = 5

	// A key is hot once it has stayed backed up for hotKeyTime at close to Pub/Sub's 1 MB/s, or above.
	hotKeyTime    = 3 * time.Second
	hotKeyRate    = 700_000
	hotKeyWarning = time.Minute
)

// A fate is how records are settled.
type fate uint8

const (
	delivered fate = iota
	deadLettered
	dropped
)

// conclude acts on the result of a request. It is the one place where records are settled.
func (p *partition) conclude(r *request, err error, began time.Time) {
	if p.closed {
		return
	}
	now, b := time.Now(), r.batch
	why, refused := asRefusal(err)
	held := schema.TopicProblem(err) != nil
	switch {
	case err == nil && b.condemned != nil:
		p.settle(r, deadLettered, now)
	case err == nil:
		p.settle(r, delivered, now)
		p.destination.tookLong(now.Sub(began), false)
	case !p.stillOurs(now):
	case b.condemned != nil:
		p.destination.breakerFor(*b.condemned).pardon()
		p.stallAt(b.entries[0].offset, deadLetterProblem(err, p.destination.deadLetters, p.where, fmt.Sprintf("the record at offset %d", b.entries[0].offset), *b.condemned), true)
	case held:
		p.stallForSchema(b.entries[0].offset, err)
	case refused && p.destination.bySchema(why):
		p.refusedBySchema(r, now)
	case refused:
		p.refused(r, why)
	default:
		p.failed(r, err)
	}
	p.review()
}

func (p *partition) settle(r *request, end fate, now time.Time) {
	b := r.batch
	settled := b.entries[:r.count]
	p.outlet.count(func(c *counts) {
		for _, e := range settled {
			e.settled = true
			switch end {
			case delivered:
				c.deliver(int(e.payload), now.Sub(e.chunk.readAt))
			case deadLettered:
				c.deadLettered.Add(int(e.payload))
			case dropped:
				c.dropped.Add(int(e.payload))
			}
		}
	})
	if bridge := p.publisher.bridge; bridge.tracer != nil && end != dropped {
		for _, e := range settled {
			bridge.emitSpan(e.parent, p.outlet.route, p.destination.PubSubTopic, e.chunk.readAt, end == deadLettered)
		}
	}
	switch end {
	case dropped:
		b.firstRefusal = 0
	case deadLettered:
		b.firstRefusal = 0
		p.outlet.log.Warn("dead-lettered", zap.String("where", p.where), zap.Int64("offset", settled[0].offset),
			zap.String("reason", string(b.condemned.reason)), zap.Int("attempts", b.refusals))
	case delivered:
		p.destination.breaker.succeeded()
		p.destination.lastAccepted = max(p.destination.lastAccepted, r.number)
		p.highestAccepted = max(p.highestAccepted, settled[r.count-1].offset)
		p.watchForHotKey(b.queue, r.bytes, settled[0].offset, now)
	}
	probed := p.probing
	p.recovered()
	b.entries, b.limit, b.failures, b.refusals, b.condemned = b.entries[r.count:], min(2*b.limit, fullRequest.records), 0, 0, nil
	if len(b.entries) > 0 {
		p.resume(b)
	} else {
		p.finish(b)
	}
	p.account(p.ledger.trim)
	if probed {
		p.publisher.bridge.fetcher.Wake()
	}
}

// refused looks for the culprit by halving the batch, since Pub/Sub does not name it.
func (p *partition) refused(r *request, why refusal) {
	b := r.batch
	if b.firstRefusal == 0 {
		b.firstRefusal = r.number
	}
	b.limit = max(r.count/2, 1)
	if r.count > 1 {
		p.retry(b, 0)
	} else if b.refusals++; b.refusals < p.outlet.config.DeadLetter.MaxAttempts && p.limit() > b.entries[0].offset {
		p.retry(b, p.outlet.retry.Delay(b.refusals))
	} else if r.lastAccepted <= b.firstRefusal && p.destination.lastAccepted > r.lastAccepted {
		p.retry(b, 0) // a success came while this attempt was out, so the destination may just have been mended
	} else {
		p.giveUp(b, why)
	}
}

// giveUp dead-letters a batch's first record, or stalls the partition at it.
func (p *partition) giveUp(b *batch, why refusal) {
	offset, d := b.entries[0].offset, p.destination
	vouched := b.firstRefusal > 0 && d.lastAccepted > b.firstRefusal && p.highestAccepted > offset
	switch {
	case offset >= p.limit():
	case d.deadLetters == deadletter.Target{}:
		p.stallAt(offset, health.Problem{
			State: health.Halted, Where: p.where,
			Cause: fmt.Sprintf("the record at offset %d cannot be published: %s", offset, why.detail),
			Cure:  "Mend the destination, or give the route a dead_letter topic, or give the record up: " + p.skipCommand(offset+1),
		}, true)
	case d.breakerFor(why).blame(vouched):
		b.condemned, b.limit = &why, 1
		p.resume(b)
	default:
		p.stallAt(offset, d.breakerFor(why).problem(d.PubSubTopic, why, ", or pass them with "+p.skipCommand(offset+1)), true)
	}
}

func (p *partition) failed(r *request, err error) {
	b, code := r.batch, status.Code(err)
	problem := pubsubProblem(err, p.destination.PubSubTopic, "publish", "roles/pubsub.publisher")
	switch code {
	case codes.NotFound:
		p.destination.wentMissing(problem)
	case codes.ResourceExhausted:
		b.limit = max(r.count/2, 1)
		if b.queue.key != "" {
			problem.Cure = hotKeyCure + " Or else: " + problem.Cure
			p.warnOfHotKey(b.entries[0].offset)
		}
	}
	p.destination.tookLong(r.deadline.timeout, code == codes.DeadlineExceeded)
	p.failures++
	b.failures++
	if problem.State == health.Held || code == codes.DeadlineExceeded || p.probing || max(p.failures, b.failures) >= patience {
		p.parks = max(p.parks, b.failures-1) // the backoff carries on from where the batch had it
		p.stallAt(nothing, problem, false)
	}
	p.retry(b, p.outlet.retry.Delay(b.failures))
}

func (p *partition) retry(b *batch, wait time.Duration) {
	p.outlet.count(func(c *counts) { c.retries++ })
	if wait == 0 {
		p.resume(b)
		return
	}
	if p.limit() == nothing {
		return
	}
	if p.queues.waiting == nil {
		p.queues.waiting = map[uint64]*batch{}
	}
	p.publisher.requests++
	ticket := p.publisher.requests
	p.queues.waiting[ticket] = b
	time.AfterFunc(wait, func() {
		p.publisher.mu.Lock()
		defer p.publisher.mu.Unlock()
		if waiting := p.queues.waiting[ticket]; waiting != nil {
			delete(p.queues.waiting, ticket)
			p.resume(waiting)
			p.publisher.dispatch()
		}
	})
}

func (p *partition) watchForHotKey(q *keyQueue, bytes int, offset int64, now time.Time) {
	q.sentBytes += bytes
	if busy := now.Sub(q.busySince); q.key != "" && busy >= hotKeyTime {
		if float64(q.sentBytes) >= hotKeyRate*busy.Seconds() {
			p.warnOfHotKey(offset)
		}
		q.sentBytes, q.busySince = 0, now
	}
}

// warnOfHotKey names the key by an offset, since a key may be personal data.
func (p *partition) warnOfHotKey(offset int64) {
	if p.hotKey != nil && p.hotKey.Stop() {
		p.hotKey.Reset(hotKeyWarning)
		return
	}
	p.outlet.problems.set(p.owner+"hot key", health.Problem{
		State: health.Running, Where: p.where, Cure: hotKeyCure,
		Cause: fmt.Sprintf("a hot ordering key, that of offset %d, is throttled or at Pub/Sub's limit", offset),
	})
	p.hotKey = time.AfterFunc(hotKeyWarning, func() { p.outlet.problems.clear(p.owner + "hot key") })
}

// letter tells the story of a batch's first record.
func (p *partition) letter(b *batch, why refusal) (deadletter.Letter, error) {
	e, record := b.entries[0], b.unfit
	if kept := e.original(); kept != nil {
		record = &kept.record
	} else if record == nil {
		restored, err := p.destination.encoder.Record(e.message[len(messageField):])
		if err != nil {
			return deadletter.Letter{}, err
		}
		record = &restored
	}
	return deadletter.Letter{
		Direction:   config.ToPubSub,
		Source:      deadletter.Source{Topic: p.id.Topic, TopicID: p.encoder.Load().Birthplace(p.id.Number, e.offset), Partition: p.id.Number, Offset: e.offset, BrokerTime: record.Attrs.TimestampType() == 1},
		Destination: p.destination.PubSubTopic, Reason: why.reason, Detail: why.detail, Attempts: b.refusals, Time: time.Now(),
		Key: record.Key, Value: record.Value, Headers: record.Headers, Timestamp: record.Timestamp,
	}, nil
}
