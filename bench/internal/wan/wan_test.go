package wan

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestBytesComeBackWholeAndNoSoonerThanARoundTrip(t *testing.T) {
	const delay = 10 * time.Millisecond
	network, err := New(t.TempDir(), delay)
	rig.Must(t, err)
	defer func() { rig.Must(t, network.Close()) }()
	ca, err := os.ReadFile(network.caFile)
	rig.Must(t, err)
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(ca)

	near, far := net.Pipe()
	defer near.Close()
	server := network.Wrap(far)
	defer server.Close()
	go func() { _, _ = io.Copy(server, server) }() // an error shows as missing bytes
	client := tls.Client(near, &tls.Config{RootCAs: trusted, ServerName: "127.0.0.1"})
	rig.Must(t, client.Handshake())

	for _, size := range []int{1, 10*blockSize + 1} {
		sent, received, began := make([]byte, size), make([]byte, size), time.Now()
		_, _ = rand.Read(sent) // it never fails
		_, err = client.Write(sent)
		rig.Must(t, err)
		_, err = io.ReadFull(client, received)
		rig.Must(t, err)
		if took := time.Since(began); !bytes.Equal(sent, received) || took < 2*delay {
			t.Errorf("%d bytes came back after %s, intact: %t", size, took, bytes.Equal(sent, received))
		}
	}
}

func TestARequestForAnythingButATokenFailsTheJob(t *testing.T) {
	network, err := New(t.TempDir(), 0)
	rig.Must(t, err)
	response, err := http.Get(network.tokens.URL + "/other")
	rig.Must(t, err)
	response.Body.Close()
	err = network.Close()
	if err == nil || !strings.Contains(err.Error(), "/other") {
		t.Errorf("got %v", err)
	}
}
