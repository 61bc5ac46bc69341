package harness

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// NewKafkaProxy is a Proxy for a plaintext Kafka cluster. Brokers tell clients where to connect,
// so it replaces each address in their answers with one of its own.
func NewKafkaProxy(t testing.TB, brokers ...string) *Proxy {
	t.Helper()
	return (&Proxy{kafka: true}).open(t, brokers...)
}

// NewKafkaTap is NewKafkaProxy that calls see with the name of each request that writes, such as Produce, once Kafka
// has answered and before the client hears of it.
func NewKafkaTap(t testing.TB, see func(request string), brokers ...string) *Proxy {
	t.Helper()
	return (&Proxy{kafka: true, seeWrite: see}).open(t, brokers...)
}

// RefusedBatches is how many record batches Kafka has answered with an error.
func (p *Proxy) RefusedBatches() int64 { return p.refused.Load() }

var (
	writes = []kmsg.Key{kmsg.Produce, kmsg.OffsetCommit, kmsg.CreateTopics}
	// inspected lists the requests whose replies the proxy decodes.
	inspected = append([]kmsg.Key{kmsg.Metadata, kmsg.FindCoordinator, kmsg.Fetch}, writes...)
)

// inspect counts the refusals in a reply, and puts the proxy's addresses in place of the brokers'.
func (p *Proxy) inspect(reply kmsg.Response) (changed bool, err error) {
	if key := kmsg.Key(reply.Key()); p.seeWrite != nil && slices.Contains(writes, key) {
		p.seeWrite(key.Name())
	}
	replace := func(host *string, port *int32) {
		if err != nil || *port <= 0 {
			return
		}
		var front *net.TCPAddr
		front, err = p.front(net.JoinHostPort(*host, strconv.Itoa(int(*port))))
		if err == nil {
			*host, *port = front.IP.String(), int32(front.Port)
			changed = true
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
	return changed, err
}

// copyFrames is io.Copy with one write for each of a broker's replies. It ends only with an error.
func copyFrames(to io.Writer, from io.Reader) error {
	for {
		var prefix [4]byte
		if _, err := io.ReadFull(from, prefix[:]); err != nil {
			return err
		}
		size := len(prefix) + int(binary.BigEndian.Uint32(prefix[:]))
		if size < rig.ReplyHeadSize || size > 256<<20 {
			return fmt.Errorf("%d bytes are no Kafka frame", size)
		}
		frame := make([]byte, size)
		copy(frame, prefix[:])
		if _, err := io.ReadFull(from, frame[len(prefix):]); err != nil {
			return err
		}
		if _, err := to.Write(frame); err != nil {
			return err
		}
	}
}
