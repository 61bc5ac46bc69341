package produce

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Where things are in the header of a record batch.
const (
	lengthAt         = 8
	leaderEpochAt    = 12
	magicAt          = 16
	crcAt            = 17
	attributesAt     = 21
	lastDeltaAt      = 23
	firstTimestampAt = 27
	maxTimestampAt   = 35
	producerIDAt     = 43
	producerEpochAt  = 51
	sequenceAt       = 53
	countAt          = 57
	headerSize       = 61
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Size is at least what a record adds to a batch.
func Size(r *kgo.Record) int {
	const framing, headerFraming = 32, 8
	size := framing + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += headerFraming + len(h.Key) + len(h.Value)
	}
	return size
}

// Batch returns an uncompressed batch of records, from a producer that is not idempotent.
func Batch(records ...*kgo.Record) []byte {
	batch := encode(nil, records, nil)
	stamp(batch, producerID{id: -1, epoch: -1}, -1)
	return batch
}

// encode returns a record batch that still needs its stamp.
func encode(scratch []byte, records []*kgo.Record, compressor kgo.Compressor) []byte {
	size := headerSize
	for _, r := range records {
		size += Size(r)
	}
	batch := append(slices.Grow(scratch[:0], size), make([]byte, headerSize)...)
	first := records[0].Timestamp.UnixMilli()
	latest := first
	for i, r := range records {
		timestamp := r.Timestamp.UnixMilli()
		latest = max(latest, timestamp)
		batch = appendRecord(batch, r, timestamp-first, int32(i))
	}
	if compressor != nil {
		// Kafka's size limit counts compressed bytes, so growing a batch could get it refused.
		if packed, codec := compressor.Compress(new(bytes.Buffer), batch[headerSize:]); codec > kgo.CodecNone && len(packed) < len(batch)-headerSize {
			batch = append(batch[:headerSize], packed...)
			binary.BigEndian.PutUint16(batch[attributesAt:], uint16(codec))
		}
	}
	binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-leaderEpochAt))
	binary.BigEndian.PutUint32(batch[leaderEpochAt:], 0xffffffff)
	batch[magicAt] = 2
	binary.BigEndian.PutUint32(batch[lastDeltaAt:], uint32(len(records)-1))
	binary.BigEndian.PutUint64(batch[firstTimestampAt:], uint64(first))
	binary.BigEndian.PutUint64(batch[maxTimestampAt:], uint64(latest))
	binary.BigEndian.PutUint32(batch[countAt:], uint32(len(records)))
	return batch
}

func appendRecord(dst []byte, r *kgo.Record, timestampDelta int64, offsetDelta int32) []byte {
	length := 1 + kbin.VarlongLen(timestampDelta) + kbin.VarintLen(offsetDelta) +
		sizeOfBytes(len(r.Key)) + sizeOfBytes(len(r.Value)) + kbin.VarintLen(int32(len(r.Headers)))
	for _, h := range r.Headers {
		length += sizeOfBytes(len(h.Key)) + sizeOfBytes(len(h.Value))
	}
	dst = append(kbin.AppendVarint(dst, int32(length)), 0)
	dst = kbin.AppendVarint(kbin.AppendVarlong(dst, timestampDelta), offsetDelta)
	dst = kbin.AppendVarintBytes(kbin.AppendVarintBytes(dst, r.Key), r.Value)
	dst = kbin.AppendVarint(dst, int32(len(r.Headers)))
	for _, h := range r.Headers {
		dst = kbin.AppendVarintBytes(kbin.AppendVarintString(dst, h.Key), h.Value)
	}
	return dst
}

// sizeOfBytes also holds for null, whose length of -1 takes one byte as 0 does.
func sizeOfBytes(length int) int { return kbin.VarintLen(int32(length)) + length }

// stamp gives a batch the identity by which a broker knows a repeat of it.
func stamp(batch []byte, producer producerID, sequence int32) {
	binary.BigEndian.PutUint64(batch[producerIDAt:], uint64(producer.id))
	binary.BigEndian.PutUint16(batch[producerEpochAt:], uint16(producer.epoch))
	binary.BigEndian.PutUint32(batch[sequenceAt:], uint32(sequence))
	binary.BigEndian.PutUint32(batch[crcAt:], crc32.Checksum(batch[attributesAt:], castagnoli))
}
