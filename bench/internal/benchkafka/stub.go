package benchkafka

import (
	"bytes"
	"encoding/binary"
	"net"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A stub stands in for a batch in kfake's log: a true header, then a mark and the first serial number.
// That way kfake still handles offsets, watermarks, fetch sessions and long polls, but copies almost nothing.
// The connection swaps each stub for its batch on the way out.
const (
	stubMark = "stub"
	stubSize = headerSize + len(stubMark) + 8
)

func encodeStub(serial, count int) []byte {
	return encodeBatch(binary.BigEndian.AppendUint64([]byte(stubMark), uint64(serial)), count, kgo.CodecNone)
}

// appendInflated appends batches to dst, with each stub swapped for its batch.
func (m *batchMaker) appendInflated(dst, batches []byte) []byte {
	for len(batches) > 0 {
		batch := batches[:batchSize(batches)]
		batches = batches[len(batch):]
		serial, isStub := bytes.CutPrefix(batch[headerSize:], []byte(stubMark))
		if !isStub || len(batch) != stubSize {
			dst = append(dst, batch...)
			continue
		}
		start := len(dst)
		dst = append(dst, batch[:headerSize]...)
		dst = m.appendRecords(dst, int(binary.BigEndian.Uint64(serial)), int(binary.BigEndian.Uint32(batch[countAt:])))
		seal(dst[start:])
	}
	return dst
}

// scaleLimits restates a fetch's byte limits in stubs, so that the inflated answer keeps to the original ones.
func (m *batchMaker) scaleLimits(request *kmsg.FetchRequest) {
	scale := func(limit *int32) { *limit = int32(int(*limit) * stubSize / m.fullSize()) }
	scale(&request.MaxBytes)
	if request.MinBytes > 0 {
		scale(&request.MinBytes)
		request.MinBytes = max(1, request.MinBytes)
	}
	for _, topic := range request.Topics {
		for i := range topic.Partitions {
			scale(&topic.Partitions[i].PartitionMaxBytes)
		}
	}
}

// inflating wraps a broker's end of a connection, and swaps the stubs in its fetch responses for their batches.
func (m *batchMaker) inflating(conn net.Conn) net.Conn {
	var batches []byte // reused between responses
	return rig.EditReplies(conn, func(response kmsg.Response) (bool, error) {
		batches = batches[:0]
		for _, topic := range response.(*kmsg.FetchResponse).Topics {
			for i := range topic.Partitions {
				if partition := &topic.Partitions[i]; len(partition.RecordBatches) > 0 {
					start := len(batches)
					batches = m.appendInflated(batches, partition.RecordBatches)
					partition.RecordBatches = batches[start:]
				}
			}
		}
		return true, nil
	}, kmsg.Fetch)
}
