package progress

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

const (
	// tailOffsets is how much of a partition's end is read in any case. For what lies before,
	// the bridge's commit says when it last had something to publish.
	tailOffsets = 64
	tailRoom    = 64 << 10
)

// tail looks for the latest record of a partition that the route did not write itself. If the last
// offsets hold none, it goes on with those that the bridge has not committed.
type tail struct {
	extent
	committed note.Committed // Offset is -1 without one in this incarnation of the topic
	encoder   *mapping.Encoder
	done      chan struct{}

	mu             sync.Mutex
	from, to, next int64 // the stretch being read
	finished       bool
	err            error
	// produced is the offset of the record, or -1.
	produced   int64
	producedAt time.Time
	// oldestEcho is the earliest timestamp among the route's own records that were read.
	oldestEcho time.Time
}

func (e *evidence) readTails(ctx context.Context, fetcher *fetch.Fetcher) {
	e.tails = map[linkID][]*tail{}
	// A request can name a partition once, so a topic's second route goes in a second round.
	var rounds []map[fetch.Partition]fetch.Reader
	var all []*tail
	for name, links := range e.links {
		id := e.view.Topics[name].ID
		for i, link := range links {
			if i == len(rounds) {
				rounds = append(rounds, map[fetch.Partition]fetch.Reader{})
			}
			if !link.Route.Publishes() {
				continue
			}
			encoder := mapping.NewEncoder(mapping.EncoderConfig{
				ClusterID: e.view.ClusterID, KafkaTopic: name, TopicID: id, PubSubTopic: link.PubSubTopic, Ordering: mapping.OrderNone,
			})
			for number, extent := range e.logs[name].partitions {
				committed := note.Find(e.groups.byName[link.Group].offsets, name, int32(number))
				if !committed.In(state.TopicID(id)) {
					committed = note.Committed{Offset: -1}
				}
				t := newTail(extent, committed, encoder)
				e.tails[idOf(link)], all = append(e.tails[idOf(link)], t), append(all, t)
				if !t.finished {
					rounds[i][fetch.Partition{Topic: name, TopicID: id, Number: int32(number)}] = t
				}
			}
		}
	}
	var err error
	for _, readers := range rounds {
		err = cmp.Or(err, fetcher.Add(readers))
	}
	for _, t := range all {
		if err == nil {
			select {
			case <-t.done:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		t.mu.Lock()
		t.finish(err)
		t.mu.Unlock()
	}
}

func newTail(extent extent, committed note.Committed, encoder *mapping.Encoder) *tail {
	t := &tail{extent: extent, committed: committed, encoder: encoder, done: make(chan struct{}), produced: -1}
	t.from, t.to = max(t.start, t.end-tailOffsets), t.end
	t.advance(t.from)
	return t
}

func (t *tail) begun() bool { return t.committed.Offset >= 0 }

// uncommitted is the first offset that the bridge has yet to settle.
func (t *tail) uncommitted() int64 {
	if !t.begun() {
		return t.start
	}
	return t.committed.Offset
}

// finish freezes the findings, which may then be read without the lock.
func (t *tail) finish(err error) {
	if !t.finished {
		t.finished, t.err = true, err
		close(t.done)
	}
}

func (t *tail) advance(to int64) {
	t.next = max(t.next, to)
	earlier := max(t.start, t.uncommitted())
	switch {
	case t.produced >= 0 && (t.next >= t.to || t.to < t.end):
		t.finish(nil)
	case t.next < t.to:
	case earlier < t.from:
		t.from, t.to, t.next = earlier, t.from, earlier
	default:
		t.finish(nil)
	}
}

// Demand implements fetch.Reader.
func (t *tail) Demand() fetch.Demand {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished {
		return fetch.Demand{}
	}
	return fetch.Demand{From: fetch.Position{Offset: t.next, Epoch: -1}, Room: min(max((t.to-t.next)<<10, tailRoom), maxResponseBytes)}
}

// Receive implements fetch.Reader.
func (t *tail) Receive(page *fetch.Page) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished || page.From.Offset != t.next {
		return
	}
	var scratch []byte
	for page.Position.Offset < t.to {
		batch, ok := page.Next()
		if !ok {
			break
		}
		for _, record := range batch {
			if record.Offset >= t.next && record.Offset < t.to {
				scratch = t.note(record, scratch)
			}
		}
	}
	if page.Err != nil {
		t.finish(page.Err)
		return
	}
	t.advance(page.Position.Offset)
}

// note leaves it to the encoder to say what is an echo, as the bridge does.
func (t *tail) note(record *kgo.Record, scratch []byte) []byte {
	scratch, _, err := t.encoder.Append(scratch[:0], record)
	switch {
	case !errors.Is(err, mapping.ErrEcho):
		t.produced, t.producedAt = record.Offset, later(t.producedAt, record.Timestamp)
	case t.oldestEcho.IsZero() || record.Timestamp.Before(t.oldestEcho):
		t.oldestEcho = record.Timestamp
	}
	return scratch
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
