package benchkafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/bench/internal/workload"
)

// Positions in a record batch of format 2.
const (
	lengthAt     = 8
	lengthEnd    = 12
	crcAt        = 17
	attributesAt = 21
	countAt      = 57
	headerSize   = 61
)

const (
	plainBatchBytes = 128 << 10
	// A compressing producer fills far more into a batch, which is the hard case for a reader's memory.
	compressedBatchBytes = 1000 << 10
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	zstd       = sync.OnceValues(func() (kgo.Compressor, error) { return kgo.DefaultCompressor(kgo.ZstdCompression()) })
)

// batchMaker turns out a backlog's batches by renumbering the keys and values of one encoded batch.
type batchMaker struct {
	backlog workload.Backlog
	records []byte
	places  []place
}

// place locates a record's parts in batchMaker.records.
type place struct{ key, serial, end int }

func newBatchMaker(backlog workload.Backlog) *batchMaker {
	size := plainBatchBytes
	if backlog.Compressible {
		size = compressedBatchBytes
	}
	m := &batchMaker{backlog: backlog}
	record := kmsg.Record{
		Key:     make([]byte, workload.KeySize),
		Headers: []kmsg.Header{{Key: workload.HeaderName, Value: []byte(workload.HeaderValue)}},
	}
	backlog.PutKey(record.Key, 0)
	for i := range max(1, size/backlog.ValueSize) {
		var serialAt int
		record.Value, serialAt = backlog.Value(i)
		record.OffsetDelta, record.Length = int32(i), 0
		record.Length = int32(len(record.AppendTo(nil)) - 1) // a length of zero takes one byte
		start := len(m.records)
		m.records = record.AppendTo(m.records)
		key := start + bytes.Index(m.records[start:], record.Key)
		value := key + workload.KeySize + len(binary.AppendVarint(nil, int64(len(record.Value))))
		m.places = append(m.places, place{key: key, serial: value + serialAt, end: len(m.records)})
	}
	return m
}

func (m *batchMaker) recordsPerBatch() int { return len(m.places) }

func (m *batchMaker) fullSize() int { return headerSize + len(m.records) }

// appendRecords appends count records of one partition, beginning with the given serial number.
func (m *batchMaker) appendRecords(dst []byte, serial, count int) []byte {
	start := len(dst)
	dst = append(dst, m.records[:m.places[count-1].end]...)
	for _, at := range m.places[:count] {
		m.backlog.PutKey(dst[start+at.key:], serial)
		m.backlog.Number(dst[start+at.serial:], serial)
		serial += m.backlog.Partitions
	}
	return dst
}

// batch is a whole batch for a broker to store, compressed if the backlog is compressible.
func (m *batchMaker) batch(serial, count int) ([]byte, error) {
	records := m.appendRecords(nil, serial, count)
	if !m.backlog.Compressible && !m.backlog.Text {
		return encodeBatch(records, count, kgo.CodecNone), nil
	}
	compressor, err := zstd()
	if err != nil {
		return nil, err
	}
	compressed, codec := compressor.Compress(new(bytes.Buffer), records)
	if codec != kgo.CodecZstd {
		return nil, errors.New("compressing a batch failed")
	}
	return encodeBatch(compressed, count, codec), nil
}

func encodeBatch(records []byte, count int, codec kgo.CompressionCodecType) []byte {
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(codec),
		LastOffsetDelta: int32(count - 1), FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(count), Records: records,
	}
	return seal(batch.AppendTo(nil))
}

// seal sets a batch's length and checksum.
func seal(batch []byte) []byte {
	binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-lengthEnd))
	binary.BigEndian.PutUint32(batch[crcAt:], crc32.Checksum(batch[attributesAt:], castagnoli))
	return batch
}

func isIntact(batch []byte) bool {
	return len(batch) >= headerSize && batchSize(batch) == len(batch) &&
		binary.BigEndian.Uint32(batch[crcAt:]) == crc32.Checksum(batch[attributesAt:], castagnoli)
}

// batchSize is the size of the first batch in batches.
func batchSize(batches []byte) int {
	return lengthEnd + int(binary.BigEndian.Uint32(batches[lengthAt:]))
}
