package fetch

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// recordOverhead is the memory that a reader is taken to spend on a record beyond its bytes.
const recordOverhead = 320

// Where things are in the header of a record batch.
const (
	lengthAt    = 8
	epochAt     = 12
	magicAt     = 16
	lastDeltaAt = 23
	headerSize  = 27
)

// A Page is a broker's answer for one partition.
type Page struct {
	// From is the position that was asked for, and Position the one after the batches read so far.
	From, Position Position
	// End is the offset up to which the partition can be read at present.
	End int64
	// HighWatermark is beyond End while a transaction is open.
	HighWatermark int64
	// Err says why the page is empty or ended early.
	Err error

	slot    *slot
	batches []byte
	aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction
	parser  *parser
	// doubted says that a follower has sent a batch that cannot be read.
	doubted bool

	// cutOff is the size of the piece of a batch at the end.
	wire, inflated, largestBatch, cutOff int
}

func endsOf(answer *kmsg.FetchResponseTopicPartition) ends {
	if answer.LastStableOffset < 0 {
		return ends{answer.HighWatermark, answer.HighWatermark}
	}
	return ends{answer.LastStableOffset, answer.HighWatermark}
}

func newPage(s *slot, answer *kmsg.FetchResponseTopicPartition) *Page {
	return &Page{
		From: s.demand.From, Position: s.demand.From, End: endsOf(answer).stable, HighWatermark: answer.HighWatermark,
		slot: s, batches: answer.RecordBatches, aborted: answer.AbortedTransactions,
	}
}

func sizeOf(batch []byte) int { return epochAt + int(binary.BigEndian.Uint32(batch[lengthAt:])) }

func positionAfter(batch []byte) Position {
	after := Position{Offset: int64(binary.BigEndian.Uint64(batch)) + 1, Epoch: -1}
	if len(batch) >= headerSize && batch[magicAt] == 2 {
		after.Offset += int64(binary.BigEndian.Uint32(batch[lastDeltaAt:]))
		after.Epoch = int32(binary.BigEndian.Uint32(batch[epochAt:]))
	}
	return after
}

// last returns what Position will be once every whole batch has been read. It goes by their headers alone.
func (p *Page) last() Position {
	last := p.Position
	for rest := p.batches; len(rest) > magicAt && sizeOf(rest) <= len(rest); rest = rest[sizeOf(rest):] {
		if after := positionAfter(rest[:sizeOf(rest)]); after.Offset > last.Offset {
			last = after
		}
	}
	return last
}

// cost is the memory that the page is likely to come to. Only the slot's loop may ask.
func (p *Page) cost() int64 { return int64(float64(len(p.batches)) * p.slot.sizing.inflation) }

// Next inflates the next batch and returns its committed records, which may be none.
// They are valid until the next call.
func (p *Page) Next() (records []*kgo.Record, ok bool) {
	if p.Err != nil || len(p.batches) <= magicAt {
		return nil, false
	}
	size := sizeOf(p.batches)
	if size > len(p.batches) { // brokers cut the last batch off at the size limit
		p.largestBatch, p.cutOff = max(p.largestBatch, min(size, maxPartitionBytes)), len(p.batches)
		return nil, false
	}
	p.largestBatch = max(p.largestBatch, size)
	batch := p.batches[:size]
	p.batches = p.batches[size:]

	after := positionAfter(batch)
	options := kgo.ProcessFetchPartitionOpts{
		KeepControlRecords: true, Offset: p.Position.Offset,
		Topic: p.slot.Topic, Partition: p.slot.Number, Pools: []kgo.Pool{p.parser},
	}
	answer := kmsg.FetchResponseTopicPartition{Partition: p.slot.Number, RecordBatches: batch}
	parsed, next := kgo.ProcessFetchPartition(options, &answer, p.parser.decompressor, func(m kgo.FetchBatchMetrics) {
		p.wire += size
		p.inflated += max(m.UncompressedBytes, size) + m.NumRecords*recordOverhead
	})
	if parsed.Err == nil && next < after.Offset {
		parsed.Err = errors.New("it holds fewer records than it claims")
	}
	if parsed.Err != nil && p.slot.follower != nil { // the leader's copy may be sound
		p.batches, p.doubted = nil, true
		return nil, false
	} else if parsed.Err != nil {
		p.Err = &UnreadableError{Next: after.Offset, Cause: parsed.Err}
		return nil, false
	}
	if after.Offset > p.Position.Offset {
		p.slot.state.history.note(p.Position, after)
		p.Position = after
	}
	return p.committed(parsed.Records), true
}

// committed drops a batch that is a transaction's marker, or belongs to an aborted one.
func (p *Page) committed(batch []*kgo.Record) []*kgo.Record {
	if len(batch) == 0 || !batch[0].Attrs.IsTransactional() && !batch[0].Attrs.IsControl() {
		return batch
	}
	first := batch[0]
	// A producer has one transaction open at a time, and those that have ended are no longer listed.
	open := func(t kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
		return t.ProducerID == first.ProducerID && t.FirstOffset <= first.Offset
	}
	if !first.Attrs.IsControl() && !slices.ContainsFunc(p.aborted, open) {
		return batch
	}
	if first.Attrs.IsControl() && len(first.Key) >= 4 && binary.BigEndian.Uint16(first.Key[2:]) == 0 {
		p.aborted = slices.DeleteFunc(p.aborted, open) // a broker may list one twice
	}
	return nil
}

// A parser lends franz-go the same records for every batch.
type parser struct {
	decompressor kgo.Decompressor
	records      []kgo.Record
}

func decompressorOf(client *kgo.Client) kgo.Decompressor {
	return client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
}

// GetRecords implements kgo.PoolRecords.
func (p *parser) GetRecords(n int) []kgo.Record {
	p.forget()
	p.records = slices.Grow(p.records, n)[:n]
	return p.records
}

// PutRecords implements kgo.PoolRecords.
func (*parser) PutRecords([]kgo.Record) {}

// forget lets go of the response that the records point into.
func (p *parser) forget() {
	clear(p.records)
	p.records = p.records[:0]
}
