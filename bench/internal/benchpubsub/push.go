package benchpubsub

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/topicferry/topicferry/bench/internal/workload"
	"github.com/topicferry/topicferry/internal/retry"
)

// pushPause is the real service's shortest wait after a request has failed.
const pushPause = 100 * time.Millisecond

// Push pushes a subscription's whole backlog, wrapped, to a listener that speaks HTTP/1.1, as a load balancer would pass it on.
// A key's next message goes one Delay after the answer to the last. It returns once all are acked, or ctx has ended.
func (s *Server) Push(ctx context.Context, name, address, token string) {
	subscription := s.subscriptions[name]
	head := fmt.Sprintf("POST /%s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
		"Accept: application/json\r\nFrom: noreply@google.com\r\nUser-Agent: APIs-Google\r\nContent-Length: ", name, address, token)
	var keys sync.WaitGroup
	for key := range subscription.keys {
		keys.Go(func() {
			p := pusher{address: address}
			defer p.hangUp()
			var body, request []byte
			for serial := key; serial < len(subscription.states) && ctx.Err() == nil; serial += len(subscription.keys) {
				body = subscription.messages.appendEnvelope(body[:0], name, serial)
				request = append(fmt.Appendf(request[:0], "%s%d\r\n\r\n", head, len(body)), body...)
				subscription.change(func() { subscription.progress.Sent++ })
				for !p.post(ctx, request) {
					if !retry.Sleep(ctx, pushPause) {
						return
					}
				}
				s.noteRecord()
				subscription.change(func() { subscription.progress.Acked++ })
				time.Sleep(s.options.Delay)
			}
		})
	}
	keys.Wait()
}

func (m *Messages) appendEnvelope(dst []byte, subscription string, serial int) []byte {
	t, key, now := &m.templates[serial%len(m.templates)], make([]byte, workload.KeySize), time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
	value := append(make([]byte, 0, 2<<10), t.value...)
	m.backlog.Number(value[t.serialInValue:], serial)
	m.backlog.PutKey(key, serial)
	dst = append(dst, `{"message":{"attributes":{"`+workload.HeaderName+`":"`+workload.HeaderValue+`"},"data":"`...)
	return fmt.Appendf(base64.StdEncoding.AppendEncode(dst, value),
		`","messageId":"1%016[1]d","message_id":"1%016[1]d","orderingKey":"%[2]s","publishTime":"%[3]s","publish_time":"%[3]s"},"subscription":"%[4]s"}`,
		serial, key, now, subscription)
}

// A pusher keeps one connection. It costs a fraction of an http.Client, which would take the CPU from the bridge.
type pusher struct {
	address string
	conn    net.Conn
	answers *bufio.Reader
	unwatch func() bool
}

// post reports whether the request was acked.
func (p *pusher) post(ctx context.Context, request []byte) bool {
	if p.conn == nil {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
		if err != nil {
			return false
		}
		p.conn, p.answers, p.unwatch = conn, bufio.NewReaderSize(conn, 512), context.AfterFunc(ctx, func() { conn.Close() })
	}
	_, _ = p.conn.Write(request) // a broken connection fails the read too
	answer, err := http.ReadResponse(p.answers, nil)
	if err != nil {
		p.hangUp()
		return false
	}
	defer answer.Body.Close()
	if _, err := io.Copy(io.Discard, answer.Body); err != nil || answer.Close {
		p.hangUp()
	}
	return answer.StatusCode == http.StatusNoContent
}

func (p *pusher) hangUp() {
	if p.conn != nil {
		p.unwatch()
		p.conn.Close()
		p.conn = nil
	}
}
