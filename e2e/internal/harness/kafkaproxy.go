package harness

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// NewKafkaProxy is a Proxy for a plaintext Kafka cluster. Brokers tell clients where to connect,
// so it replaces each address in their answers with one of its own.
func NewKafkaProxy(t testing.TB, brokers ...string) *Proxy {
	t.Helper()
	p := newProxy(t)
	p.relay = p.relayKafka
	p.open(t, brokers...)
	return p
}

// RefusedBatches is how many record batches Kafka has answered with an error.
func (p *Proxy) RefusedBatches() int64 { return p.refused.Load() }

// inspected lists the requests whose replies the proxy decodes.
var inspected = []kmsg.Key{kmsg.Metadata, kmsg.FindCoordinator, kmsg.Produce, kmsg.Fetch}

// Offsets in a frame, which starts with its length.
const (
	requestKeyAt         = 4
	requestVersionAt     = 6
	requestCorrelationAt = 8
	replyCorrelationAt   = 4
	replyBodyAt          = 8
)

func (p *Proxy) relayKafka(client io.ReadWriter, server net.Conn) {
	var mu sync.Mutex
	awaited := map[uint32]kmsg.Response{} // replies to inspect, by correlation ID

	p.workers.Go(func() {
		defer server.Close()
		for {
			request, err := readFrame(client, requestCorrelationAt+4)
			if err != nil {
				return
			}
			if key := kmsg.Key(binary.BigEndian.Uint16(request[requestKeyAt:])); slices.Contains(inspected, key) {
				reply := key.Response()
				reply.SetVersion(int16(binary.BigEndian.Uint16(request[requestVersionAt:])))
				mu.Lock()
				awaited[binary.BigEndian.Uint32(request[requestCorrelationAt:])] = reply
				mu.Unlock()
			}
			if _, err := server.Write(request); err != nil {
				return
			}
		}
	})

	for {
		frame, err := readFrame(server, replyBodyAt)
		if err != nil {
			return
		}
		correlation := binary.BigEndian.Uint32(frame[replyCorrelationAt:])
		mu.Lock()
		reply, wanted := awaited[correlation]
		delete(awaited, correlation)
		mu.Unlock()
		if wanted {
			frame, err = p.inspect(frame, reply)
			if err != nil {
				return
			}
		}
		if _, err := client.Write(frame); err != nil {
			return
		}
	}
}

// inspect decodes frame into reply, counts refusals, and encodes it again with the proxy's addresses.
func (p *Proxy) inspect(frame []byte, reply kmsg.Response) ([]byte, error) {
	bodyAt := replyBodyAt
	if reply.IsFlexible() {
		bodyAt++ // the header's empty list of tags
	}
	err := reply.ReadFrom(frame[bodyAt:])
	replace := func(host *string, port *int32) {
		if err != nil || *port <= 0 {
			return
		}
		var front *net.TCPAddr
		front, err = p.front(net.JoinHostPort(*host, strconv.Itoa(int(*port))))
		if err == nil {
			*host, *port = front.IP.String(), int32(front.Port)
		}
	}
	switch reply := reply.(type) {
	case *kmsg.ProduceResponse:
		for _, topic := range reply.Topics {
			for _, partition := range topic.Partitions {
				if partition.ErrorCode != 0 {
					p.refused.Add(1)
				}
			}
		}
		// A broker that has lost a partition names the new leader.
		for i := range reply.Brokers {
			replace(&reply.Brokers[i].Host, &reply.Brokers[i].Port)
		}
	case *kmsg.FetchResponse:
		if len(reply.Brokers) == 0 {
			return frame, err
		}
		for i := range reply.Brokers {
			replace(&reply.Brokers[i].Host, &reply.Brokers[i].Port)
		}
	case *kmsg.MetadataResponse:
		for i := range reply.Brokers {
			replace(&reply.Brokers[i].Host, &reply.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		replace(&reply.Host, &reply.Port)
		for i := range reply.Coordinators {
			replace(&reply.Coordinators[i].Host, &reply.Coordinators[i].Port)
		}
	}
	frame = reply.AppendTo(frame[:bodyAt:bodyAt])
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame, err
}

func readFrame(from io.Reader, shortest int) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(from, prefix[:]); err != nil {
		return nil, err
	}
	size := len(prefix) + int(binary.BigEndian.Uint32(prefix[:]))
	if size < shortest || size > 256<<20 {
		return nil, fmt.Errorf("%d bytes are no Kafka frame", size)
	}
	frame := make([]byte, size)
	copy(frame, prefix[:])
	_, err := io.ReadFull(from, frame[len(prefix):])
	return frame, err
}
