package replay

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/mapping"
)

// A converter turns one topic's records into messages, as its route would.
type converter struct {
	*publisher
	encoder *mapping.Encoder
	codec   *schema.Codec
	gate    *schema.Gate
	// records and bytes limit the rate.
	records, bytes *rate.Limiter
	// next is, by partition, the first offset that the publisher has not been given.
	next    map[int32]int64
	scratch []byte
}

func (c *converter) take(r *kgo.Record) error {
	m := message{
		partition: r.Partition, offset: r.Offset, offsets: r.Offset + 1 - c.next[r.Partition],
		payload: len(r.Key) + len(r.Value), tombstone: r.Value == nil,
	}
	if err := context.Cause(c.ctx); err != nil {
		return err
	}
	key, err := c.encode(r, &m)
	_, undecodable := errors.AsType[*schema.UndecodableError](err)
	switch {
	case errors.Is(err, mapping.ErrEcho):
		c.settle([]message{m}, func(report *Report) { report.Echoes++ })
	case undecodable, errors.Is(err, mapping.ErrTooLarge), errors.Is(err, mapping.ErrTooManyHeaders):
		c.fail(m, err.Error())
	case err != nil:
		return err
	default:
		if err := cmp.Or(c.wait(c.records, 1), c.wait(c.bytes, m.payload)); err != nil {
			return err
		}
		if err := c.add(key, m); err != nil {
			return err
		}
	}
	c.next[r.Partition] = r.Offset + 1
	return nil
}

// encode gives m bytes of its own, since the record's would keep a whole response alive.
func (c *converter) encode(r *kgo.Record, m *message) (orderingKey string, err error) {
	if c.encoder.IsEcho(r) {
		return "", mapping.ErrEcho
	}
	var unframed schema.Unframed
	err = c.retry(func() (err error) {
		unframed, err = c.codec.Unframe(c.ctx, r)
		if err != nil {
			return err
		}
		return c.gate.Check(c.ctx, unframed.Writer)
	})
	if hold := schema.TopicProblem(err); hold != nil {
		return "", problem.New(problem.Refused, "cannot send %s/%d@%d. %s\n%s", r.Topic, r.Partition, r.Offset, hold.Cause, hold.Cure)
	} else if err != nil {
		return "", err
	}
	var key []byte
	c.scratch, key, err = c.encoder.AppendUnframed(c.scratch[:0], r, unframed.Data, unframed.Note)
	if err != nil {
		return "", err
	}
	m.encoded = slices.Clone(c.scratch)
	return string(key), nil
}

// newLimiter allows so much a second, or anything at 0. Its burst is what 50ms allow, so that a high rate sleeps seldom.
func newLimiter(perSecond float64) *rate.Limiter {
	if perSecond == 0 {
		return rate.NewLimiter(rate.Inf, math.MaxInt32)
	}
	return rate.NewLimiter(rate.Limit(perSecond), int(min(max(perSecond/20, 1), math.MaxInt32)))
}

// wait takes an amount a burst at a time, since a limiter refuses to wait for more.
func (c *converter) wait(limiter *rate.Limiter, amount int) error {
	for ; amount > 0; amount -= limiter.Burst() {
		if err := limiter.WaitN(c.ctx, min(amount, limiter.Burst())); err != nil {
			return cmp.Or(context.Cause(c.ctx), err)
		}
	}
	return nil
}
