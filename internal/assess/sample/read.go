package sample

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/mapping"
)

const (
	// topicsAtOnce bounds memory, and leaves whole samples behind if the time runs out.
	topicsAtOnce  = 32
	maxPartitions = 32
	minFetchBytes = 16 << 10
	// bytesPerRecord turns a number of records into a limit on bytes.
	bytesPerRecord = 4 << 10
	// stallTimeout gives up on a broker none of whose partitions makes progress.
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
	scanner := logrange.Scanner{Client: c.Client, SkipDeleted: true, ResponseBytes: maxResponseBytes, StallTimeout: stallTimeout}
	for some := range slices.Chunk(logs, topicsAtOnce) {
		readers := make([][]*reader, len(some))
		var cursors []*logrange.Cursor
		for i, log := range some {
			readers[i] = c.readersOf(log, options)
			for _, r := range readers[i] {
				cursors = append(cursors, &r.cursor)
			}
		}
		scanner.Scan(ctx, cursors)
		for i, log := range some {
			each(collect(log, readers[i]))
		}
	}
}

// readersOf takes the busiest partitions, since a hot key is in one of them.
func (c *Cluster) readersOf(log *Log, options Options) []*reader {
	partitions := slices.DeleteFunc(slices.Clone(log.Partitions), func(p Partition) bool { return p.StableEnd <= p.Start })
	slices.SortStableFunc(partitions, func(a, b Partition) int {
		return cmp.Or(cmp.Compare(b.PerSecond, a.PerSecond), cmp.Compare(b.StableEnd-b.Start, a.StableEnd-a.Start))
	})
	partitions = partitions[:min(len(partitions), maxPartitions)]
	slices.SortFunc(partitions, func(a, b Partition) int { return cmp.Compare(a.Number, b.Number) })

	encoder := mapping.NewEncoder(mapping.EncoderConfig{
		ClusterID: c.ClusterID, KafkaTopic: log.Topic, TopicID: log.ID, PubSubTopic: options.Destination(log.Topic), Ordering: mapping.OrderByKey,
	})
	readers := make([]*reader, len(partitions))
	for i, p := range partitions {
		r := &reader{partition: p, encoder: encoder, perWindow: max(options.Records/(int(windows)*len(partitions)), 1)}
		r.cursor = logrange.Cursor{
			Topic: log.Topic, ID: log.ID, Partition: p.Number, Range: logrange.Range{From: p.Start},
			Visit: r.take, More: r.nextWindow, FetchBytes: max(r.perWindow<<10, minFetchBytes),
		}
		r.enter(Start)
		readers[i] = r
	}
	return readers
}

func collect(log *Log, readers []*reader) *Sample {
	s := &Sample{Log: log}
	for _, p := range log.Partitions {
		s.Err = cmp.Or(s.Err, p.Err)
	}
	for _, r := range readers {
		s.Records, s.keys = append(s.Records, r.records...), append(s.keys, r.keys...)
		s.Offsets += r.cursor.From - r.partition.Start - r.jumped - r.cursor.Deleted
		s.Sampled += min(len(r.records), 1)
		s.Err = cmp.Or(s.Err, r.cursor.Err)
	}
	return s
}

// A reader takes one partition's windows in turn. They never overlap, so a small partition is read whole.
type reader struct {
	partition Partition
	encoder   *mapping.Encoder
	perWindow int
	cursor    logrange.Cursor

	window                 Window
	recordsLeft, bytesLeft int
	// jumped counts the offsets between the windows.
	jumped  int64
	records []Record
	keys    []placedKey
}

func (r *reader) nextWindow() bool {
	if r.window == End {
		return false
	}
	r.enter(r.window + 1)
	return true
}

// enter moves the cursor to a window's first offset, unless it is already beyond that.
func (r *reader) enter(window Window) {
	p, from := r.partition, r.cursor.From
	switch window {
	case Middle:
		from = max(from, p.Start+(p.StableEnd-p.Start-int64(r.perWindow))/2)
	case End:
		from = max(from, p.StableEnd-int64(r.perWindow))
	}
	r.jumped += from - r.cursor.From
	r.cursor.Range = logrange.Range{From: from, To: p.StableEnd}
	r.window, r.recordsLeft, r.bytesLeft = window, r.perWindow, r.perWindow*bytesPerRecord
}

func (r *reader) take(record *kgo.Record) error {
	measured := measure(record, r.window, r.encoder)
	r.records = append(r.records, measured)
	if key, ok := placedKeyOf(record, r.window); ok {
		r.keys = append(r.keys, key)
	}
	r.recordsLeft, r.bytesLeft = r.recordsLeft-1, r.bytesLeft-measured.Bytes
	if r.recordsLeft <= 0 || r.bytesLeft <= 0 {
		return logrange.ErrEnough
	}
	return nil
}
