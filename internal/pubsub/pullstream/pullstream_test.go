package pullstream

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const topic, subscription = "projects/p/topics/orders", "projects/p/subscriptions/orders"

// A caller opens calls, and counts the requests that they send.
type caller struct {
	*pubsubd.Server
	Monitor
	t      *testing.T
	client pubsubpb.SubscriberClient
	sent   atomic.Int64
}

type countingStream struct {
	grpc.ClientStream
	sent *atomic.Int64
}

func (s countingStream) SendMsg(m any) error {
	s.sent.Add(1)
	return s.ClientStream.SendMsg(m)
}

func newCaller(t *testing.T) *caller {
	servers := rig.New(t)
	servers.PubSubTopic(topic)
	servers.Subscription(subscription, topic)
	r := &caller{Server: servers.PubSub, t: t}
	conn, err := grpc.NewClient(r.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStreamInterceptor(
		func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
			stream, err := open(ctx, desc, conn, method, options...)
			return countingStream{stream, &r.sent}, err
		}))
	rig.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	r.client = pubsubpb.NewSubscriberClient(conn)
	return r
}

func (r *caller) open(silence time.Duration) *Call {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	r.t.Cleanup(cancel)
	r.Hurry(silence)
	call, err := r.Open(ctx, r.client, &pubsubpb.StreamingPullRequest{Subscription: subscription, StreamAckDeadlineSeconds: 60})
	rig.Must(r.t, err)
	return call
}

// awaitPings returns once a silence has passed since the first ping, as it is shorter than two intervals.
func (r *caller) awaitPings() {
	rig.Eventually(r.t, "three pings are sent", func() bool { return r.sent.Load() >= 1+3 })
}

func (r *caller) expectMessage(call *Call) {
	r.t.Helper()
	if received, err := call.Recv(); err != nil || len(received) != 1 {
		r.t.Fatalf("got %d messages and %v", len(received), err)
	}
}

func (r *caller) publish() {
	if err := r.Publish(topic, &pubsubpb.PubsubMessage{Data: []byte("x")}); err != nil {
		r.t.Error(err)
	}
}

func (r *caller) expectSilent(call *Call) {
	r.t.Helper()
	if _, err := call.Recv(); !errors.Is(err, ErrSilent) {
		r.t.Fatalf("got %v", err)
	}
}

func TestAQuietCallLastsWhileItAnswers(t *testing.T) {
	r := newCaller(t)
	call := r.open(3 * time.Second)
	go func() {
		r.awaitPings()
		r.publish()
	}()
	r.expectMessage(call)
	call.CloseSend()
	call.Send(&pubsubpb.StreamingPullRequest{})
	if _, err := call.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("after a half-close: %v", err)
	}
}

func TestACallThatStopsAnsweringIsEnded(t *testing.T) {
	r := newCaller(t)
	call := r.open(time.Second)
	rig.Must(t, call.RecvFrame(new(rawproto.Frame)))
	r.SilenceStreams(subscription)
	r.expectSilent(call)
}

func TestASlowReaderIsNoSilence(t *testing.T) {
	r := newCaller(t)
	call := r.open(time.Second)
	rig.Must(t, call.RecvFrame(new(rawproto.Frame)))
	r.publish()
	r.awaitPings()
	r.expectMessage(call)
}

func TestOnlyAnEmulatorMayNeverAnswer(t *testing.T) {
	r := newCaller(t)
	release := make(chan struct{})
	r.SetHook(func(pubsubd.Call) pubsubd.Fault { return pubsubd.Fault{Until: release} })
	call := r.open(50 * time.Millisecond)
	go func() {
		r.awaitPings()
		r.publish()
		close(release)
	}()
	rig.Must(t, call.RecvFrame(new(rawproto.Frame)))

	r = newCaller(t)
	t.Setenv("PUBSUB_EMULATOR_HOST", "") // the client has its address already
	r.SetHook(func(pubsubd.Call) pubsubd.Fault { return pubsubd.Fault{Hang: true} })
	r.expectSilent(r.open(50 * time.Millisecond))
}
