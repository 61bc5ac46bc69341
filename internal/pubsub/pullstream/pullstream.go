// Package pullstream opens StreamingPull calls, and notices one that has died behind a live connection, as it can behind a proxy.
// From protocol version 1 on, Pub/Sub answers each empty request with a response.
package pullstream

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

const (
	// LongestSilence is how long a dead call goes unnoticed: as in Google's clients, 30 s to a ping and 15 s for its answer.
	LongestSilence = 45 * time.Second

	protocolVersion = 1
	// maxAnswerBytes holds the subscription's properties, and no message with its ack ID and publish time.
	maxAnswerBytes = 16
)

// ErrSilent ends a call that is taken for dead. Its code is that of an outage, so callers open another.
var ErrSilent = status.Error(codes.Unavailable, "the stream stopped answering pings")

// A Monitor opens calls to one server. Its zero value is ready to use.
type Monitor struct {
	silence  atomic.Int64
	answered atomic.Bool
}

// Hurry puts silence in place of LongestSilence for later calls, so that tests need not wait.
func (m *Monitor) Hurry(silence time.Duration) { m.silence.Store(int64(silence)) }

// A Call is a StreamingPull call that pings. One goroutine may receive, while any send.
type Call struct {
	monitor *Monitor
	stream  grpc.ClientStream
	hangUp  context.CancelFunc
	silence time.Duration
	silent  atomic.Bool

	sending    sync.Mutex
	halfClosed bool
}

// Open starts a call with its first request. The caller must end ctx.
func (m *Monitor) Open(ctx context.Context, client pubsubpb.SubscriberClient, first *pubsubpb.StreamingPullRequest) (*Call, error) {
	c := &Call{monitor: m, silence: cmp.Or(time.Duration(m.silence.Load()), LongestSilence)}
	ctx, c.hangUp = context.WithCancel(ctx)
	var err error
	c.stream, err = client.StreamingPull(ctx, rawproto.Passthrough)
	if err != nil {
		c.hangUp()
		return nil, err
	}
	first = proto.CloneOf(first)
	first.ProtocolVersion = protocolVersion
	c.Send(first)
	go func() {
		pings := time.Tick(c.silence * 2 / 3)
		for ctx.Err() == nil {
			c.send(&pubsubpb.StreamingPullRequest{})
			select {
			case <-ctx.Done():
			case <-pings:
			}
		}
	}()
	return c, nil
}

// Send returns no error, since a failure is the call's, and the receiver gets its reason.
func (c *Call) Send(request *pubsubpb.StreamingPullRequest) {
	defer c.limitWait()()
	c.send(request)
}

func (c *Call) send(request *pubsubpb.StreamingPullRequest) {
	encoded, err := proto.Marshal(request)
	if err != nil {
		c.hangUp()
		return
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	if !c.halfClosed {
		_ = c.stream.SendMsg(rawproto.NewFrame(encoded))
	}
}

// CloseSend asks Pub/Sub to end the call once it has sent what is on its way.
func (c *Call) CloseSend() {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.halfClosed = true
	_ = c.stream.CloseSend() // it never fails
}

// limitWait ends the call unless stop comes in time. Only a wait for Pub/Sub counts as silence, so a slow reader is safe.
func (c *Call) limitWait() (stop func() bool) {
	return time.AfterFunc(c.silence, func() {
		// Google's emulator before 0.8.32 answers no ping, so an emulator must have shown that it does.
		if c.monitor.answered.Load() || !auth.Emulated() {
			c.silent.Store(true)
			c.hangUp()
		}
	}).Stop
}

// RecvFrame waits for the next response, which may hold no message.
func (c *Call) RecvFrame(frame *rawproto.Frame) error {
	defer c.limitWait()()
	err := c.stream.RecvMsg(frame)
	if err != nil && c.silent.Load() {
		return ErrSilent
	} else if err == nil && frame.Pieces.Len() <= maxAnswerBytes {
		c.monitor.answered.Store(true)
	}
	return err
}

// Recv waits for the next messages.
func (c *Call) Recv() ([]*pubsubpb.ReceivedMessage, error) {
	for {
		var frame rawproto.Frame
		if err := c.RecvFrame(&frame); err != nil {
			return nil, err
		}
		encoded := frame.Pieces.MaterializeToBuffer(mem.DefaultBufferPool())
		frame.Pieces.Free()
		var response pubsubpb.StreamingPullResponse
		err := proto.Unmarshal(encoded.ReadOnlyData(), &response)
		encoded.Free()
		if err != nil || len(response.GetReceivedMessages()) > 0 {
			return response.GetReceivedMessages(), err
		}
	}
}
