// Package topologytest makes a kfake cluster's brokers tell of it as old, starting or lagging ones do.
package topologytest

import (
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// An Edit changes a broker's answer before it is sent. Several may run at once.
type Edit func(broker int32, answer *kmsg.MetadataResponse)

// Metadata edits the Metadata answers of a cluster without TLS. The zero value changes nothing.
type Metadata struct{ edits atomic.Pointer[[]Edit] }

// Set replaces the edits.
func (m *Metadata) Set(edits ...Edit) { m.edits.Store(&edits) }

// NoIDs answers as a cluster does whose inter.broker.protocol.version is below 2.8.
func NoIDs(_ int32, answer *kmsg.MetadataResponse) {
	for i := range answer.Topics {
		answer.Topics[i].TopicID = [16]byte{}
	}
}

// On limits an edit to some brokers.
func On(edit Edit, brokers ...int32) Edit {
	return func(broker int32, answer *kmsg.MetadataResponse) {
		if slices.Contains(brokers, broker) {
			edit(broker, answer)
		}
	}
}

// Option ties a cluster to m.
func (m *Metadata) Option() kfake.Opt {
	return kfake.ListenFn(func(network, address string) (net.Listener, error) {
		inner, err := net.Listen(network, address)
		return listener{inner, m}, err
	})
}

type listener struct {
	net.Listener
	metadata *Metadata
}

func (l listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: inner, metadata: l.metadata}, nil
}

type conn struct {
	net.Conn
	metadata *Metadata
	unread   []byte
	// versions holds the version of each Metadata request, by its correlation ID.
	versions sync.Map
}

func (c *conn) Read(p []byte) (int, error) {
	const sizeEnd, keyEnd, versionEnd, correlationEnd = 4, 6, 8, 12
	n, err := c.Conn.Read(p)
	for c.unread = append(c.unread, p[:n]...); len(c.unread) >= correlationEnd; {
		end := sizeEnd + int(binary.BigEndian.Uint32(c.unread))
		if len(c.unread) < end {
			break
		}
		if kmsg.Key(binary.BigEndian.Uint16(c.unread[sizeEnd:])) == kmsg.Metadata {
			c.versions.Store(binary.BigEndian.Uint32(c.unread[versionEnd:]), int16(binary.BigEndian.Uint16(c.unread[keyEnd:])))
		}
		c.unread = c.unread[end:]
	}
	return n, err
}

// Write relies on kfake's writing each answer whole.
func (c *conn) Write(frame []byte) (int, error) {
	version, asked := c.versions.LoadAndDelete(binary.BigEndian.Uint32(frame[4:]))
	edits := c.metadata.edits.Load()
	if !asked || edits == nil {
		return c.Conn.Write(frame)
	}
	answer, header := &kmsg.MetadataResponse{Version: version.(int16)}, 8
	if answer.IsFlexible() {
		header++
	}
	if err := answer.ReadFrom(frame[header:]); err != nil {
		return 0, err
	}
	self := int32(-1)
	for _, broker := range answer.Brokers {
		if int(broker.Port) == c.LocalAddr().(*net.TCPAddr).Port {
			self = broker.NodeID
		}
	}
	for _, edit := range *edits {
		edit(self, answer)
	}
	edited := answer.AppendTo(slices.Clone(frame[:header]))
	binary.BigEndian.PutUint32(edited, uint32(len(edited)-4))
	_, err := c.Conn.Write(edited)
	return len(frame), err
}
