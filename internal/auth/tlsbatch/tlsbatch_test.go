package tlsbatch

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/topicferry/topicferry/internal/auth/certstore/certtest"
)

type countingConn struct {
	net.Conn
	writes atomic.Int32
}

func (c *countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

// connect returns both ends of a connection on which a write waits for its reader.
func connect(t *testing.T) (client net.Conn, wire *countingConn, server *tls.Conn) {
	t.Helper()
	ca := certtest.NewCA(t, "ca")
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	wire, server = &countingConn{Conn: near}, tls.Server(far, ca.Issue("broker").Server())
	socket := NewSocket(wire)
	encrypted := tls.Client(socket, &tls.Config{RootCAs: ca.Pool(), ServerName: "broker"})
	go func() { _ = server.Handshake() }() // a failure shows at the client
	if err := encrypted.Handshake(); err != nil {
		t.Fatal(err)
	}
	wire.writes.Store(0)
	return socket.Batched(encrypted), wire, server
}

func TestWritesArriveWholeInFewCalls(t *testing.T) {
	client, wire, server := connect(t)
	received := make(chan []byte)
	go func() {
		all, _ := io.ReadAll(server) // an error shows as missing bytes
		received <- all
	}()
	var sent []byte
	for _, test := range []struct{ size, calls int }{{100, 1}, {recordBytes + 1, 1}, {batchBytes, 1}, {3*batchBytes + 1, 4}, {1, 1}} {
		data := make([]byte, test.size)
		_, _ = rand.Read(data) // it never fails
		sent = append(sent, data...)
		n, err := client.Write(data)
		if calls := int(wire.writes.Swap(0)); n != test.size || err != nil || calls != test.calls {
			t.Errorf("%d bytes: wrote %d in %d calls, want %d calls; %v", test.size, n, calls, test.calls, err)
		}
	}
	if err := client.Close(); err != nil {
		t.Error(err)
	}
	if !bytes.Equal(<-received, sent) {
		t.Error("other bytes arrived than were sent")
	}
}

func TestCloseBreaksOffAWrite(t *testing.T) {
	client, _, server := connect(t)
	result := make(chan error)
	go func() {
		_, err := client.Write(make([]byte, batchBytes))
		result <- err
	}()
	if _, err := server.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	if err := client.Close(); err != nil {
		t.Error(err)
	}
	broken := <-result
	if _, next := client.Write([]byte{1}); broken == nil || next == nil {
		t.Errorf("the write gave %v, and the next one %v", broken, next)
	}
}
