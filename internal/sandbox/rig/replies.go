package rig

import (
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// requestHeadSize covers a request's size, key, version and correlation ID.
	requestHeadSize = 12
	// ReplyHeadSize covers a reply's size and correlation ID.
	ReplyHeadSize = 8
)

// EditReplies wraps the broker's end of a plaintext Kafka connection, so that edit can change the replies to the
// requests with those keys. Each write must be one whole reply, as kfake's are.
func EditReplies(conn net.Conn, edit func(kmsg.Response) (changed bool, err error), keys ...kmsg.Key) net.Conn {
	return &editingConn{Conn: conn, edit: edit, keys: keys}
}

type editingConn struct {
	net.Conn
	edit func(kmsg.Response) (changed bool, err error)
	keys []kmsg.Key

	head    []byte   // of the request being read
	unread  int      // bytes of that request after its head
	awaited sync.Map // an empty response for each reply to edit, by correlation ID
	edited  []byte   // reused between replies
}

func (c *editingConn) Read(p []byte) (int, error) {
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

func (c *editingConn) noteRequest() {
	head := c.head
	c.head, c.unread = head[:0], max(0, int(binary.BigEndian.Uint32(head))+4-requestHeadSize)
	if key := kmsg.Key(binary.BigEndian.Uint16(head[4:])); slices.Contains(c.keys, key) {
		response := key.Response()
		response.SetVersion(int16(binary.BigEndian.Uint16(head[6:])))
		c.awaited.Store(binary.BigEndian.Uint32(head[8:]), response)
	}
}

func (c *editingConn) Write(reply []byte) (int, error) {
	awaited, found := c.awaited.LoadAndDelete(binary.BigEndian.Uint32(reply[4:]))
	if !found {
		return c.Conn.Write(reply)
	}
	response, bodyAt := awaited.(kmsg.Response), ReplyHeadSize
	if response.IsFlexible() {
		bodyAt++ // the header's empty list of tags
	}
	if err := response.ReadFrom(reply[bodyAt:]); err != nil {
		return 0, fmt.Errorf("read a broker's reply: %w", err)
	}
	changed, err := c.edit(response)
	if err != nil {
		return 0, err
	}
	if !changed {
		return c.Conn.Write(reply)
	}
	c.edited = response.AppendTo(append(c.edited[:0], reply[:bodyAt]...))
	binary.BigEndian.PutUint32(c.edited, uint32(len(c.edited)-4))
	if _, err := c.Conn.Write(c.edited); err != nil {
		return 0, err
	}
	return len(reply), nil
}
