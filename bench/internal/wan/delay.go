package wan

import (
	"io"
	"net"
	"sync"
	"time"
)

const (
	blockSize = 256 << 10
	// minPacketRoom is the least that is left in a block for a packet to start there.
	minPacketRoom = 32 << 10
	// maxPackets in one direction carry over 2 GB/s at 30 ms, even if each is a single TLS record.
	maxPackets = 4096
)

type block [blockSize]byte

var blocks = sync.Pool{New: func() any { return new(block) }}

// A packet is the bytes of one read or write.
type packet struct {
	data []byte
	due  time.Time
	// lastOf is the block that is free once the packet has arrived, if any.
	lastOf *block
}

func (p packet) release() {
	if p.lastOf != nil {
		blocks.Put(p.lastOf)
	}
}

// A line is one direction of a connection. It has one sender at a time.
type line struct {
	delay   time.Duration
	packets chan packet
	closed  <-chan struct{}
	block   *block
	used    int
}

// room is where the next packet's bytes go.
func (l *line) room() []byte {
	if l.block == nil {
		l.block, l.used = blocks.Get().(*block), 0
	}
	return l.block[l.used:]
}

// send makes a packet of the first n bytes of room. It fails once the connection is closed.
func (l *line) send(n int) bool {
	p := packet{data: l.block[l.used:][:n], due: time.Now().Add(l.delay)}
	l.used += n
	if blockSize-l.used < minPacketRoom {
		p.lastOf, l.block = l.block, nil
	}
	select {
	case l.packets <- p:
		return true
	case <-l.closed:
		return false
	}
}

// A delayedConn holds back what it reads and what it writes, without limiting their rate.
// Close drops what is on its way, as a reset does.
type delayedConn struct {
	net.Conn
	in, out line
	close   func()

	reading  sync.Mutex
	arriving packet

	writing sync.Mutex
}

func delayed(conn net.Conn, delay time.Duration) net.Conn {
	closed := make(chan struct{})
	newLine := func() line { return line{delay: delay, packets: make(chan packet, maxPackets), closed: closed} }
	c := &delayedConn{Conn: conn, in: newLine(), out: newLine(), close: sync.OnceFunc(func() { close(closed) })}
	go c.receive()
	go c.deliver()
	return c
}

func (c *delayedConn) receive() {
	defer close(c.in.packets)
	for {
		n, err := c.Conn.Read(c.in.room())
		if n > 0 && !c.in.send(n) || err != nil {
			return
		}
	}
}

func (c *delayedConn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if len(c.arriving.data) == 0 {
		next, open := <-c.in.packets
		if !open {
			return 0, io.EOF
		}
		c.arriving = next
		time.Sleep(time.Until(next.due))
	}
	n := copy(p, c.arriving.data)
	c.arriving.data = c.arriving.data[n:]
	if len(c.arriving.data) == 0 {
		c.arriving.release()
	}
	return n, nil
}

func (c *delayedConn) Write(p []byte) (written int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	for written < len(p) {
		n := copy(c.out.room(), p[written:])
		if !c.out.send(n) {
			return written, net.ErrClosed
		}
		written += n
	}
	return written, nil
}

// deliver writes all the packets that are due in one system call.
func (c *delayedConn) deliver() {
	defer c.Close()
	var waiting []packet
	for {
		if len(waiting) == 0 {
			select {
			case first := <-c.out.packets:
				waiting = append(waiting, first)
			case <-c.out.closed:
				return
			}
		}
		time.Sleep(time.Until(waiting[0].due))
		for len(c.out.packets) > 0 && len(waiting) < maxPackets {
			waiting = append(waiting, <-c.out.packets)
		}
		var due net.Buffers
		for now := time.Now(); len(due) < len(waiting) && !waiting[len(due)].due.After(now); {
			due = append(due, waiting[len(due)].data)
		}
		count := len(due)
		if _, err := due.WriteTo(c.Conn); err != nil {
			return
		}
		for _, p := range waiting[:count] {
			p.release()
		}
		waiting = waiting[count:]
	}
}

func (c *delayedConn) Close() error {
	c.close()
	return c.Conn.Close()
}
