package topubsub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/mapping/iam"
)

// takeFramed is take for a route with a schema.
func (in *intake) takeFramed(records []*kgo.Record) bool {
	d, r := in.destination, records[0]
	if in.encoder.IsEcho(r) {
		return in.skipEcho(r)
	}
	value, err := d.codec.TryUnframe(r, &in.scratch)
	if why, refused := route.AsRefusal(err); refused {
		return in.refuse(r, why)
	}
	if writer := value.Writer; err != nil || !d.gate.Admits(writer) {
		missing := err
		in.lookUp = func(ctx context.Context) error { return d.lookUp(ctx, missing, writer) }
		return false
	}
	in.decoded = in.decoded || r.Value != nil
	kept := r.Value
	if !value.Converted {
		kept = kept[:len(kept)-len(value.Data)]
	}
	size := packedSize(r, len(kept)) + in.estimate(r) - len(r.Value) + len(value.Data) + 2*len(value.Note)
	if cap(in.slab)-len(in.slab) < size {
		in.newFramedSlab(size, len(records))
	}
	packed := pack(in.slab[len(in.slab):], r, kept)
	free := packed[len(packed):]
	message, key, err := in.encoder.AppendUnframed(append(free, messageField...), r, value.Data, value.Note)
	if why, refused := route.AsRefusal(err); refused {
		return in.refuse(r, why)
	}
	in.slab = in.slab[:len(in.slab)+len(packed)]
	if cap(message) == cap(free) {
		in.slab = in.slab[:len(in.slab)+len(message)]
	} else {
		in.building.bytes += int64(cap(message))
	}
	if cap(in.slab)-len(in.slab) < size {
		in.slab = nil
	}
	in.keep(r, original{packed: packed, writer: value.Writer, framingOnly: !value.Converted})
	return in.accept(r, message, key)
}

// newFramedSlab goes by the size of the record at hand, since a value's size says little about its JSON's.
// Once the chunk is full, a slab takes one record, so that the chunk is admitted after it.
func (in *intake) newFramedSlab(size, records int) {
	c, count := in.building, 1
	if !in.onlyOne {
		count = min(records, 1+max(0, chunkBytes-int(c.bytes))/size)
	}
	in.slab = slices.Grow([]byte(nil), count*size)
	c.bytes += int64(cap(in.slab))
	c.entries = slices.Grow(c.entries, count+count/8)
}

// lookUp does what the intake could not wait for: it fetches a schema, or asks whether the topic carries it.
func (d *destination) lookUp(ctx context.Context, missing error, writer schema.Writer) error {
	if miss, ok := errors.AsType[*schema.MissError](missing); ok {
		return d.codec.Fetch(ctx, miss)
	} else if missing != nil {
		return missing
	}
	return d.gate.Check(ctx, writer)
}

// awaitSchema stops reading until the schema of the record at the partition's position is known, or else stalls there.
func (p *partition) awaitSchema(lookUp func(context.Context) error) {
	offset, rewinds := p.ledger.position.Offset, p.rewinds
	p.awaitingSchema = true
	p.publisher.running.Go(func() {
		err := lookUp(p.ctx)
		p.publisher.mu.Lock()
		defer p.publisher.mu.Unlock()
		p.awaitingSchema = false
		if err != nil && p.state != closed && p.rewinds == rewinds {
			p.stallForSchema(offset, err)
			p.advance()
			p.publisher.dispatch()
		}
		p.publisher.wake()
	})
}

func (p *partition) stallForSchema(offset int64, err error) {
	why := route.PubSubProblem(err, p.destination.PubSubTopic, "look at the topic's schema", iam.Viewer)
	if hold := schema.TopicProblem(err); hold != nil {
		why = health.Problem{State: health.Held, Where: p.destination.PubSubTopic, Cause: hold.Cause, Cure: hold.Cure}
	} else if schema.RegistryProblem(err) != nil {
		why = route.RegistryProblem(err, p.id.Topic)
	}
	if why.State == health.Held {
		why.Cure = problem.Sentences(why.Cure, "To give up the one record instead: "+p.skipCommand(offset+1))
	}
	p.route.CountRetry()
	p.stallAt(offset, why, why.State == health.Held)
}

// bySchema reports whether a refusal is that of the topic's schema, on a route whose records have passed their own.
func (d *destination) bySchema(why route.Refusal) bool {
	return d.codec != nil && why.BySchema
}

// explainRefusal asks why the topic's schema refused a single record that has passed its own.
// That is the topic's fault, so the answer holds the route. It runs outside the lock.
func (r *request) explainRefusal(err error) error {
	d, first := r.partition.destination, r.batch.entries[0]
	if why, _ := route.AsRefusal(err); r.count == 1 && d.bySchema(why) && !first.isTombstone() {
		return d.gate.Refused(r.partition.ctx, first.original().writer)
	}
	return err
}

// refusedBySchema narrows a batch down to a tombstone, or to the first record that the topic's schema lacks.
// Neither is a record's fault, so neither waits for a backoff or counts towards the breaker.
func (p *partition) refusedBySchema(r *request, now time.Time) {
	b := r.batch
	if r.count > 1 {
		b.limit = r.count / 2
		if tombstone := slices.IndexFunc(b.entries[:r.count], (*entry).isTombstone); tombstone >= 0 {
			b.limit = max(tombstone, 1)
		}
		p.resume(b)
		return
	}
	switch offset := b.entries[0].offset; p.route.Config.Schema.Tombstones {
	case config.TombstonesDrop:
		p.settle(r, dropped, now)
	case config.TombstonesDeadLetter:
		b.deadLetterReason = &route.Refusal{Reason: deadletter.Schema, Detail: "it is a tombstone, which the topic's schema refuses", Final: true}
		b.limit, b.refusals = 1, 1
		p.resume(b)
	default:
		p.stallAt(offset, health.Problem{
			State: health.Halted, Where: p.where,
			Cause: fmt.Sprintf("the record at offset %d is a tombstone, which the topic's schema refuses", offset),
			Cure:  "Set schema.tombstones to dead-letter or drop, or use a topic without a schema, or give this one up: " + p.skipCommand(offset+1),
		}, true)
	}
}

// breakerFor gives undecodable records a breaker of their own. The other one is reset by any successful publish,
// but only a record that decodes shows that the route's registry and schema are right.
func (d *destination) breakerFor(why route.Refusal) *route.Breaker {
	if why.Reason == deadletter.Undecodable {
		return &d.decodeBreaker
	}
	return &d.breaker
}

// sawDecoded ends a run of undecodable records, unless the partition has stalled within it.
func (p *partition) sawDecoded(decoded bool) {
	if decoded && p.state.reads() {
		p.destination.decodeBreaker.Succeeded()
	}
}
