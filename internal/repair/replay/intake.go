package replay

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/mapping"
)

// An intake turns one topic's records into messages, as its route would.
type intake struct {
	*publisher
	encoder *mapping.Encoder
	codec   *schema.Codec
	gate    *schema.Gate
	pace    pace
	// next is, by partition, the first offset that the publisher has not been given.
	next    map[int32]int64
	scratch []byte
}

func (in *intake) take(r *kgo.Record) error {
	m := message{
		partition: r.Partition, offset: r.Offset, offsets: r.Offset + 1 - in.next[r.Partition],
		payload: len(r.Key) + len(r.Value), tombstone: r.Value == nil,
	}
	if err := context.Cause(in.ctx); err != nil {
		return err
	}
	key, err := in.encode(r, &m)
	_, undecodable := errors.AsType[*schema.UndecodableError](err)
	switch {
	case errors.Is(err, mapping.ErrEcho):
		in.settle([]message{m}, func(report *Report) { report.Echoes++ })
	case undecodable, errors.Is(err, mapping.ErrTooLarge), errors.Is(err, mapping.ErrTooManyHeaders):
		in.fail(m, err.Error())
	case err != nil:
		return err
	default:
		in.pace.wait(in.ctx, m.payload)
		if err := in.add(key, m); err != nil {
			return err
		}
	}
	in.next[r.Partition] = r.Offset + 1
	return nil
}

// encode gives m bytes of its own, since the record's would keep a whole response alive.
func (in *intake) encode(r *kgo.Record, m *message) (orderingKey string, err error) {
	if in.encoder.IsEcho(r) {
		return "", mapping.ErrEcho
	}
	var unframed schema.Unframed
	err = in.retry(func() (err error) {
		unframed, err = in.codec.Unframe(in.ctx, r)
		if err != nil {
			return err
		}
		return in.gate.Check(in.ctx, unframed.Writer)
	})
	if hold := schema.TopicProblem(err); hold != nil {
		return "", problem.New(problem.Refused, "cannot send %s/%d@%d. %s\n%s", r.Topic, r.Partition, r.Offset, hold.Cause, hold.Cure)
	} else if err != nil {
		return "", err
	}
	var key []byte
	in.scratch, key, err = in.encoder.AppendUnframed(in.scratch[:0], r, unframed.Data, unframed.Note)
	if err != nil {
		return "", err
	}
	m.encoded = slices.Clone(in.scratch)
	return string(key), nil
}
