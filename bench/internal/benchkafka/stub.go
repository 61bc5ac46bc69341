package benchkafka

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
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

type inflatingListener struct {
	net.Listener
	maker *batchMaker
}

func (l inflatingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &inflatingConn{Conn: conn, maker: l.maker}, nil
}

// requestHeadSize covers a request's size, key, version and correlation ID.
const requestHeadSize = 12

// inflatingConn notes which requests are fetches, and inflates the stubs in their answers.
type inflatingConn struct {
	net.Conn
	maker *batchMaker

	head   []byte // of the request being read
	unread int    // bytes of that request after its head

	mu      sync.Mutex
	fetches []pendingFetch

	batches, frame []byte // reused between answers
}

type pendingFetch struct {
	correlation uint32
	version     int16
}

func (c *inflatingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	for data := p[:n]; len(data) > 0; {
		skip := min(c.unread, len(data))
		c.unread, data = c.unread-skip, data[skip:]
		take := min(requestHeadSize-len(c.head), len(data))
		c.head, data = append(c.head, data[:take]...), data[take:]
		if len(c.head) == requestHeadSize {
			c.noteRequest()
		}
	}
	return n, err
}

func (c *inflatingConn) noteRequest() {
	head := c.head
	c.head, c.unread = head[:0], max(0, int(binary.BigEndian.Uint32(head))+4-requestHeadSize)
	if kmsg.Key(binary.BigEndian.Uint16(head[4:])) == kmsg.Fetch {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.fetches = append(c.fetches, pendingFetch{binary.BigEndian.Uint32(head[8:]), int16(binary.BigEndian.Uint16(head[6:]))})
	}
}

// answeredFetch finds the fetch that an answer belongs to. Kafka answers in the order of the requests.
func (c *inflatingConn) answeredFetch(answer []byte) (version int16, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.fetches) == 0 || c.fetches[0].correlation != binary.BigEndian.Uint32(answer[4:]) {
		return 0, false
	}
	version, c.fetches = c.fetches[0].version, c.fetches[1:]
	return version, true
}

// Write takes one whole answer, as kfake writes them.
func (c *inflatingConn) Write(answer []byte) (int, error) {
	version, isFetch := c.answeredFetch(answer)
	if !isFetch {
		return c.Conn.Write(answer)
	}
	response := kmsg.FetchResponse{Version: version}
	bodyAt := 8 // after the size and the correlation ID
	if response.IsFlexible() {
		bodyAt++ // and no tags
	}
	if err := response.ReadFrom(answer[bodyAt:]); err != nil {
		return 0, fmt.Errorf("read kfake's fetch response: %w", err)
	}
	c.batches = c.batches[:0]
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			if partition := &topic.Partitions[i]; len(partition.RecordBatches) > 0 {
				start := len(c.batches)
				c.batches = c.maker.appendInflated(c.batches, partition.RecordBatches)
				partition.RecordBatches = c.batches[start:]
			}
		}
	}
	c.frame = response.AppendTo(append(c.frame[:0], answer[:bodyAt]...))
	binary.BigEndian.PutUint32(c.frame, uint32(len(c.frame)-4))
	if _, err := c.Conn.Write(c.frame); err != nil {
		return 0, err
	}
	return len(answer), nil
}
