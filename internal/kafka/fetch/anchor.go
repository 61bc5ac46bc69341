package fetch

import (
	"context"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

// An Anchor is a record that a log is known to have held. It tells one incarnation of a topic
// from the next where topics have no IDs. The zero value is none.
type Anchor struct {
	Offset int64
	// Sum is a hash of the record's timestamp, key and value, and never 0.
	Sum uint64
}

// AnchorOf returns the anchor of a record. Anchors are stored, so the hash must never change.
func AnchorOf(r *kgo.Record) Anchor {
	var head [16]byte
	binary.BigEndian.PutUint64(head[:], uint64(r.Timestamp.UnixMilli()))
	binary.BigEndian.PutUint64(head[8:], uint64(len(r.Key)))
	var digest xxhash.Digest
	digest.Reset()
	for _, part := range [][]byte{head[:], r.Key, r.Value} {
		_, _ = digest.Write(part) // it never fails
	}
	return Anchor{Offset: r.Offset, Sum: max(digest.Sum64(), 1)}
}

// A Verdict says whether a log is the one that an anchor was taken from.
type Verdict int

const (
	// Unknown is for an anchor that retention or compaction has removed, or for none.
	Unknown Verdict = iota
	// Same is for a log that still holds the anchor.
	Same
	// Replaced is for a log that has another record at the anchor's offset, or ends before it.
	Replaced
)

// Check looks for an anchor in a partition's log. After an error it is worth trying again.
func (f *Fetcher) Check(ctx context.Context, p Partition, a Anchor) (Verdict, error) {
	if a == (Anchor{}) {
		return Unknown, nil
	}
	return askLeader(f, p, func(r replica) (Verdict, error) { return r.check(ctx, a) })
}

func (r replica) check(ctx context.Context, a Anchor) (Verdict, error) {
	first, err := r.peek(ctx, a.Offset)
	switch {
	case err != nil:
		return Unknown, err
	case first.Anchor == a:
		return Same, nil
	case first.Found && first.Offset == a.Offset:
		return r.replaced(ctx)
	case first.HighWatermark > a.Offset:
		return Unknown, nil
	}
	// A new leader's high watermark can lag. It lists no offsets until that has caught up.
	_, end, err := r.bounds(ctx)
	if err != nil {
		return Unknown, err
	} else if end > a.Offset {
		return Unknown, errUnsettled
	}
	return r.replaced(ctx)
}

func (r replica) replaced(ctx context.Context) (Verdict, error) {
	if err := r.confirm(ctx); err != nil {
		return Unknown, err
	}
	return Replaced, nil
}
