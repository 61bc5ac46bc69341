// Package logrange reads ranges of Kafka partitions to their ends. It joins no group and commits nothing.
// Everything but the engine reads Kafka through it.
//
// It sends its own fetch requests, because a consumer does not say when it has passed offsets that hold no record
// for it. As it asks only for offsets that exist, it can let a broker take its time without waiting at a log's end.
package logrange

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	// ErrRecreated says that the offsets have lost their meaning.
	ErrRecreated = errors.New("the topic was re-created meanwhile")
	// ErrEnough is what a Cursor's Visit returns to end its range after this record, without a failure.
	ErrEnough = errors.New("enough records have been read")
)

// A Range is the offsets from From up to, and without, To.
type Range struct{ From, To int64 }

// A Reader reads one topic, from one broker at a time, and stops at the first failure. A Scanner reads several, and goes on.
type Reader struct {
	Client *kgo.Client
	Topic  string
	// ID is the incarnation to read. If it is zero, the first one seen is.
	ID [16]byte
	// Uncommitted takes in the records of open and aborted transactions.
	Uncommitted bool
	// SkipDeleted goes on from a partition's new start when retention overtakes the reader.
	SkipDeleted bool
	// Skipped, if set, is told of each such jump before any later record is visited.
	Skipped func(partition int32, start int64)
	// ResponseBytes is a Scanner's.
	ResponseBytes int
}

// Read calls visit for each record of the ranges, in order within a partition, and holds few at a time.
// It leaves each range's From after what it has read. Unless SkipDeleted is set, it fails rather than leave a record
// out: with kerr.OffsetOutOfRange if records have been deleted. An error from visit is returned as it is.
func (r *Reader) Read(ctx context.Context, ranges map[int32]Range, visit func(*kgo.Record) error) error {
	var visitErr error
	var cursors []*Cursor
	for number, span := range ranges {
		c := &Cursor{Topic: r.Topic, ID: r.ID, Partition: number, Range: span, skipped: r.Skipped}
		c.Visit = func(record *kgo.Record) error {
			visitErr = visit(record)
			return visitErr
		}
		cursors = append(cursors, c)
	}
	only := Scanner{Client: r.Client, Uncommitted: r.Uncommitted, SkipDeleted: r.SkipDeleted, ResponseBytes: r.ResponseBytes}.newScan(new(shared))
	only.failFast = true
	only.run(ctx, cursors)
	var err error
	for _, c := range cursors {
		ranges[c.Partition] = c.Range
		if c.ID != [16]byte{} {
			r.ID = c.ID
		}
		if c.Err != nil {
			err = fmt.Errorf("read the Kafka topic %s: %w", r.Topic, c.Err)
		}
	}
	if err != nil && visitErr != nil {
		return visitErr
	}
	return err
}
