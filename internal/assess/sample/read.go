package sample

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/mapping"
)

const (
	// topicsAtOnce bounds memory, and leaves whole samples behind if the time runs out.
	topicsAtOnce  = 32
	maxPartitions = 32
	// bytesPerRecord turns a number of records into a limit on bytes.
	bytesPerRecord = 4 << 10
	// stallTimeout ends a wave of topics in which no partition makes progress.
	stallTimeout = 15 * time.Second
)

// A Window is a place in a partition where records are sampled.
type Window int

// The windows, in the order of their offsets.
const (
	Start Window = iota
	Middle
	End
	windows
)

// A Sample is what was read of one topic.
type Sample struct {
	*Log
	// Records has the partitions one after another, each in the order of its offsets.
	Records []Record
	// Sampled is the number of partitions that Records comes from.
	Sampled int
	// Offsets is how many offsets the records span. Compaction and transactions make it more than their number.
	Offsets int64
	// Err says why the sample is smaller than it should be.
	Err error

	keys []placedKey
}

// Options bound a sample.
type Options struct {
	// Records is roughly how many are read of a topic. Fewer are if they are large.
	Records int
	// Destination names the Pub/Sub topic that a topic's records are encoded for.
	Destination func(topic string) string
}

// Read samples each log, and calls each for them in order. Once ctx ends, samples hold only its error.
func (c *Cluster) Read(ctx context.Context, logs []*Log, options Options, each func(*Sample)) {
	for wave := range slices.Chunk(logs, topicsAtOnce) {
		progress := &progress{signal: make(chan struct{}, 1)}
		readers := make([][]*reader, len(wave))
		all := map[fetch.Partition]fetch.Reader{}
		for i, log := range wave {
			readers[i] = c.readersOf(log, options, progress)
			for _, r := range readers[i] {
				all[fetch.Partition{Topic: log.Topic, TopicID: log.ID, Number: r.partition.Number}] = r
			}
		}
		progress.unfinished.Store(int64(len(all)))
		err := ctx.Err()
		if err == nil {
			if err = c.Fetcher.Add(all); err == nil {
				err = progress.wait(ctx)
			}
			c.Fetcher.Remove(all)
		}
		for i, log := range wave {
			each(collect(log, readers[i], err))
		}
	}
}

// readersOf takes the busiest partitions, since a hot key is in one of them.
func (c *Cluster) readersOf(log *Log, options Options, progress *progress) []*reader {
	partitions := slices.DeleteFunc(slices.Clone(log.Partitions), func(p Partition) bool { return p.End <= p.Start })
	slices.SortStableFunc(partitions, func(a, b Partition) int {
		return cmp.Or(cmp.Compare(b.PerSecond, a.PerSecond), cmp.Compare(b.End-b.Start, a.End-a.Start))
	})
	partitions = partitions[:min(len(partitions), maxPartitions)]
	slices.SortFunc(partitions, func(a, b Partition) int { return cmp.Compare(a.Number, b.Number) })

	encoder := mapping.NewEncoder(mapping.EncoderConfig{
		ClusterID: c.ID, KafkaTopic: log.Topic, TopicID: log.ID, PubSubTopic: options.Destination(log.Topic), Ordering: mapping.OrderByKey,
	})
	readers := make([]*reader, len(partitions))
	for i, p := range partitions {
		r := &reader{partition: p, encoder: encoder, progress: progress, perWindow: max(options.Records/(int(windows)*len(partitions)), 1)}
		r.position = p.Start
		r.enter(Start)
		readers[i] = r
	}
	return readers
}

func collect(log *Log, readers []*reader, unfinished error) *Sample {
	s := &Sample{Log: log}
	for _, p := range log.Partitions {
		s.Err = cmp.Or(s.Err, p.Err)
	}
	for _, r := range readers {
		r.mu.Lock()
		if r.window < windows {
			r.window, r.err = windows, unfinished // a page may still be on its way
		}
		s.Records, s.keys = append(s.Records, r.records...), append(s.keys, r.keys...)
		s.Offsets += r.offsets
		s.Sampled += min(len(r.records), 1)
		s.Err = cmp.Or(s.Err, r.err)
		r.mu.Unlock()
	}
	return s
}

type progress struct {
	unfinished atomic.Int64
	signal     chan struct{}
}

func (p *progress) made() {
	select {
	case p.signal <- struct{}{}:
	default:
	}
}

func (p *progress) wait(ctx context.Context) error {
	for p.unfinished.Load() > 0 {
		select {
		case <-p.signal:
		case <-time.After(stallTimeout):
			return kafka.ErrUnanswered
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// A reader takes one partition's windows in turn. They never overlap, so a small partition is read whole.
type reader struct {
	partition Partition
	encoder   *mapping.Encoder
	progress  *progress
	perWindow int

	mu                     sync.Mutex
	window                 Window
	position               int64
	recordsLeft, bytesLeft int
	records                []Record
	keys                   []placedKey
	offsets                int64
	err                    error
}

func (r *reader) enter(window Window) {
	p := r.partition
	r.window, r.recordsLeft, r.bytesLeft = window, r.perWindow, r.perWindow*bytesPerRecord
	switch window {
	case Middle:
		r.position = max(r.position, p.Start+(p.End-p.Start-int64(r.perWindow))/2)
	case End:
		r.position = max(r.position, p.End-int64(r.perWindow))
	}
	if window == windows || r.position >= p.End {
		r.window = windows
		r.progress.unfinished.Add(-1)
	}
}

// Demand implements fetch.Reader.
func (r *reader) Demand() fetch.Demand {
	r.mu.Lock()
	defer r.mu.Unlock()
	demand := fetch.Demand{From: fetch.Position{Offset: r.position, Epoch: -1}}
	if r.window < windows {
		demand.Room = int64(min(r.bytesLeft, r.recordsLeft<<10))
	}
	return demand
}

// Receive implements fetch.Reader.
func (r *reader) Receive(page *fetch.Page) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.window == windows || page.From.Offset != r.position {
		return
	}
	r.take(page)
	if gap, ok := errors.AsType[*fetch.GapError](page.Err); ok { // retention has been at work
		r.position = gap.Start
		r.enter(r.window)
	} else if page.Err != nil && r.window < windows {
		r.err = page.Err
		r.enter(windows)
	}
	if r.position != page.From.Offset || r.window == windows {
		r.progress.made()
	}
}

func (r *reader) take(page *fetch.Page) {
	var scratch []byte
	for r.window < windows && page.Position.Offset >= r.position {
		batch, ok := page.Next()
		if !ok {
			return
		}
		for _, record := range batch {
			if record.Offset < r.position || record.Offset >= r.partition.End || r.window == windows {
				continue
			}
			var measured Record
			measured, scratch = measure(record, r.window, r.encoder, scratch)
			r.records = append(r.records, measured)
			if key, ok := placedKeyOf(record, r.window); ok {
				r.keys = append(r.keys, key)
			}
			r.recordsLeft, r.bytesLeft = r.recordsLeft-1, r.bytesLeft-measured.Bytes
			r.advance(record.Offset + 1)
		}
		if r.window < windows && page.Position.Offset > r.position {
			r.advance(page.Position.Offset)
		}
	}
}

func (r *reader) advance(to int64) {
	to = min(to, r.partition.End)
	r.offsets += to - r.position
	r.position = to
	if r.recordsLeft <= 0 || r.bytesLeft <= 0 || to == r.partition.End {
		r.enter(r.window + 1)
	}
}
