package topubsub

import (
	"fmt"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/mapping/iam"
)

const (
	// outageFailures is how many failed requests in a row make an outage.
	outageFailures = 5

	// A key is hot once it has stayed backed up for hotKeyTime at close to Pub/Sub's 1 MB/s, or above.
	hotKeyTime    = 3 * time.Second
	hotKeyRate    = 700_000
	hotKeyWarning = time.Minute
)

const hotKeyCure = "Pub/Sub takes 1 MB/s for each ordering key. Use ordering: key or more lanes, spread the busiest key, or give up order with ordering: none."

// An outcome is how records are settled.
type outcome uint8

const (
	delivered outcome = iota
	deadLettered
	dropped
)

// conclude acts on the result of a request. It is the one place where records are settled.
func (p *partition) conclude(r *request, err error, began time.Time) {
	if p.state == closed {
		return
	}
	now, b := time.Now(), r.batch
	why, refused := route.AsRefusal(err)
	needsSchema := schema.TopicProblem(err) != nil
	stillOurs := err == nil || p.checkLease(now)
	switch first := b.entries[0].offset; {
	case err == nil && b.deadLetterReason != nil:
		p.settle(r, deadLettered, now)
	case err == nil:
		p.settle(r, delivered, now)
		p.destination.adaptTimeout(now.Sub(began), false)
	case !stillOurs: // the partition has stalled, and will read these records again
	case b.deadLetterReason != nil:
		p.destination.breakerFor(*b.deadLetterReason).Undo()
		record := fmt.Sprintf("the record at offset %d", first)
		p.stallAt(first, route.DeadLetterProblem(err, p.destination.deadLetters, p.where, record, *b.deadLetterReason), true)
	case needsSchema:
		p.stallForSchema(first, err)
	case refused && p.destination.bySchema(why):
		p.refusedBySchema(r, now)
	case refused:
		p.refused(r, why)
	default:
		p.failed(r, err)
	}
	p.advance()
}

func (p *partition) settle(r *request, end outcome, now time.Time) {
	b := r.batch
	settled := b.entries[:r.count]
	for _, e := range settled {
		e.settled = true // from here on, a commit may pass the record
	}
	p.route.Count(func(c *route.Counts) {
		for _, e := range settled {
			switch end {
			case delivered:
				c.Deliver(int(e.payload), now.Sub(e.chunk.readAt))
			case deadLettered:
				c.DeadLettered.Add(int(e.payload))
			case dropped:
				c.Dropped.Add(int(e.payload))
			}
		}
	})
	if services := p.publisher.services; services.Tracer != nil && end != dropped {
		for _, e := range settled {
			services.EmitSpan(e.parent, p.route, p.destination.PubSubTopic, e.chunk.readAt, end == deadLettered)
		}
	}
	switch end {
	case dropped:
		b.firstRefusal = 0
	case deadLettered:
		b.firstRefusal = 0
		p.route.Log.Warn("dead-lettered", zap.String("where", p.where), zap.Int64("offset", settled[0].offset),
			zap.String("reason", string(b.deadLetterReason.Reason)), zap.Int("attempts", b.refusals))
	case delivered:
		p.destination.breaker.Succeeded()
		p.destination.lastAccepted = max(p.destination.lastAccepted, r.number)
		p.highest.accepted = max(p.highest.accepted, settled[r.count-1].offset)
		p.watchForHotKey(b.queue, r.bytes, settled[0].offset, now)
	}
	p.readOn(progressed)
	b.entries, b.limit = b.entries[r.count:], min(2*b.limit, fullRequest.Records)
	b.failures, b.refusals, b.deadLetterReason = 0, 0, nil
	if len(b.entries) > 0 {
		p.resume(b)
	} else {
		p.finish(b)
	}
	p.account(p.ledger.trim)
}

// refused looks for the culprit by halving the batch, since Pub/Sub does not name it.
func (p *partition) refused(r *request, why route.Refusal) {
	b := r.batch
	if b.firstRefusal == 0 {
		b.firstRefusal = r.number
	}
	b.limit = max(r.count/2, 1)
	if r.count > 1 {
		p.retry(b, 0)
		return
	}
	b.refusals++
	switch {
	case b.refusals < p.route.Config.DeadLetter.MaxAttempts && p.limit() > b.entries[0].offset:
		p.retry(b, p.route.Backoff.Delay(b.refusals))
	case r.lastAccepted <= b.firstRefusal && p.destination.lastAccepted > r.lastAccepted:
		p.retry(b, 0) // a success came while this attempt was out, so the destination may just have been mended
	default:
		p.giveUp(b, why)
	}
}

// giveUp dead-letters a batch's first record, or stalls the partition at it.
func (p *partition) giveUp(b *batch, why route.Refusal) {
	offset, d := b.entries[0].offset, p.destination
	if offset >= p.limit() {
		return
	}
	if d.deadLetters == (deadletter.Target{}) {
		p.stallAt(offset, health.Problem{
			State: health.Halted, Where: p.where,
			Cause: fmt.Sprintf("the record at offset %d cannot be published: %s", offset, why.Detail),
			Cure:  problem.Sentences(why.Cure, "To set such records aside, give the route a dead_letter topic. To give this one up: "+p.skipCommand(offset+1)),
		}, true)
		return
	}
	laterAccepted := b.firstRefusal > 0 && d.lastAccepted > b.firstRefusal && p.highest.accepted > offset
	mayDeadLetter := d.breakerFor(why).Refused(laterAccepted)
	if !mayDeadLetter {
		p.stallAt(offset, d.breakerFor(why).Problem(d.PubSubTopic, why, ", or pass them with "+p.skipCommand(offset+1)), true)
		return
	}
	b.deadLetterReason, b.limit = &why, 1
	p.resume(b)
}

// failed deals with a failure that is no record's fault. It tries again, and stalls if the failure looks lasting.
func (p *partition) failed(r *request, err error) {
	b, code := r.batch, status.Code(err)
	why := route.PubSubProblem(err, p.destination.PubSubTopic, "publish", iam.Publisher)
	switch code {
	case codes.NotFound:
		p.destination.wentMissing(why)
	case codes.ResourceExhausted:
		b.limit = max(r.count/2, 1)
		if b.queue.key != "" && !pubsub.OverQuota(err) { // Google does not document the words for a hot key.
			why.Cure = hotKeyCure
			p.warnOfHotKey(b.entries[0].offset)
		}
	}
	p.destination.adaptTimeout(r.deadline.timeout, code == codes.DeadlineExceeded)
	p.failures++
	b.failures++
	if why.State == health.Held || code == codes.DeadlineExceeded || p.state == probing || max(p.failures, b.failures) >= outageFailures {
		p.parks = max(p.parks, b.failures-1) // the backoff carries on from where the batch had it
		p.stallAt(nothing, why, false)
	}
	p.retry(b, p.route.Backoff.Delay(b.failures))
}

func (p *partition) retry(b *batch, wait time.Duration) {
	p.route.CountRetry()
	if wait == 0 {
		p.resume(b)
		return
	}
	if p.limit() == nothing {
		return
	}
	if p.queues.backingOff == nil {
		p.queues.backingOff = map[uint64]*batch{}
	}
	p.publisher.requests++
	ticket := p.publisher.requests
	p.queues.backingOff[ticket] = b
	p.publisher.after(wait, func() {
		if due := p.queues.backingOff[ticket]; due != nil {
			delete(p.queues.backingOff, ticket)
			p.resume(due)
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
	if p.hotKeyTimer != nil && p.hotKeyTimer.Stop() {
		p.hotKeyTimer.Reset(hotKeyWarning)
		return
	}
	p.problems.Set("hot key", health.Problem{
		State: health.Running, Where: p.where, Cure: hotKeyCure,
		Cause: fmt.Sprintf("a hot ordering key, that of offset %d, is throttled or at Pub/Sub's limit", offset),
	})
	p.hotKeyTimer = time.AfterFunc(hotKeyWarning, func() { p.problems.Clear("hot key") })
}

// letter makes the dead letter of a batch's first record. It runs outside the lock.
func (p *partition) letter(b *batch, why route.Refusal) (deadletter.Letter, error) {
	e, record := b.entries[0], b.unencodable
	if kept := e.original(); kept != nil {
		record = kept.record(e)
	} else if record == nil {
		restored, err := p.destination.encoder.Record(e.message[len(messageField):])
		if err != nil {
			return deadletter.Letter{}, err
		}
		record = &restored
	}
	return deadletter.Letter{
		Direction: config.ToPubSub,
		Source: deadletter.Source{
			Topic: p.id.Topic, TopicID: p.encoder.Load().TopicIDAt(p.id.Number, e.offset),
			Partition: p.id.Number, Offset: e.offset, BrokerTime: record.Attrs.TimestampType() == 1,
		},
		Destination: p.destination.PubSubTopic, Reason: why.Reason, Detail: why.Detail, Attempts: b.refusals, Time: time.Now(),
		Key: record.Key, Value: record.Value, Headers: record.Headers, Timestamp: record.Timestamp,
	}, nil
}
