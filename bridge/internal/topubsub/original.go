package topubsub

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/schema"
)

// messageData is the number of a PubsubMessage's data.
const messageData = 1

// An original is a record as it was read, kept where its message would not give it back for a dead letter.
type original struct {
	offset int64
	// packed has the value, the key, and each header's name and value.
	packed []byte
	writer schema.Writer
	attrs  kgo.RecordAttrs
	// framingOnly says that the value goes on with the message's data, which need not be kept twice.
	framingOnly bool
}

// packedSize is enough for a record of whose value so many bytes are kept.
func packedSize(r *kgo.Record, value int) int {
	size := value + len(r.Key) + 2*binary.MaxVarintLen32*(1+len(r.Headers))
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// pack appends a record to dst, with value in place of its own.
func pack(dst []byte, r *kgo.Record, value []byte) []byte {
	dst = packPart(packPart(dst, value), r.Key)
	for _, h := range r.Headers {
		dst = packPart(append(binary.AppendVarint(dst, int64(len(h.Key))), h.Key...), h.Value)
	}
	return dst
}

// packPart tells nil from empty, as Kafka does.
func packPart(dst, part []byte) []byte {
	if part == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(part))), part...)
}

func unpackPart(packed []byte) (part, rest []byte) {
	length, size := binary.Varint(packed)
	rest = packed[size:]
	if length < 0 {
		return nil, rest
	}
	return rest[:length:length], rest[length:]
}

// keepOriginal keeps a whole record, in memory of its own.
func (in *intake) keepOriginal(r *kgo.Record) {
	packed := pack(make([]byte, 0, packedSize(r, len(r.Value))), r, r.Value)
	in.building.bytes += int64(cap(packed))
	in.keep(r, original{packed: packed})
}

func (in *intake) keep(r *kgo.Record, kept original) {
	kept.offset, kept.attrs = r.Offset, r.Attrs
	c := in.building
	c.bytes -= int64(cap(c.originals)) * int64(unsafe.Sizeof(kept))
	c.originals = append(slices.Grow(c.originals, cap(c.entries)-len(c.entries)), kept)
	c.bytes += int64(cap(c.originals)) * int64(unsafe.Sizeof(kept))
}

// original returns nil if none was kept.
func (e *entry) original() *original {
	kept := e.chunk.originals
	i, found := slices.BinarySearchFunc(kept, e.offset, func(o original, offset int64) int { return cmp.Compare(o.offset, offset) })
	if !found {
		return nil
	}
	return &kept[i]
}

// record unpacks the original of an entry.
func (o *original) record(e *entry) *kgo.Record {
	r, rest := &kgo.Record{Timestamp: time.UnixMilli(e.timestamp), Attrs: o.attrs}, o.packed
	r.Value, rest = unpackPart(rest)
	r.Key, rest = unpackPart(rest)
	for len(rest) > 0 {
		var name, value []byte
		name, rest = unpackPart(rest)
		value, rest = unpackPart(rest)
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(name), Value: value})
	}
	for fields := rawproto.Fields(e.message[len(messageField):]); o.framingOnly && fields.Next(); {
		if fields.Number == messageData {
			r.Value = append(r.Value, fields.Bytes...)
		}
	}
	return r
}

// isTombstone may be asked only on a route with a schema.
func (e *entry) isTombstone() bool {
	value, _ := unpackPart(e.original().packed)
	return value == nil
}
