package tokafka

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub/pullstream"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/mapping/iam"
)

const (
	// Pub/Sub sends at most 10 MB/s on a stream, so another is opened once one carries busyRate.
	busyRate   = 6_000_000
	ratePeriod = 100 * time.Millisecond
	idleAfter  = 30 * time.Second
	// workingAfter is how long a silent stream must last to count as working.
	workingAfter = 2 * time.Second
	// closeWait is how long a stream that we have closed may go on delivering.
	closeWait = time.Second
	roomPoll  = 20 * time.Millisecond
)

// A stream is a share of the budget, and the StreamingPull or Pull calls that use it one after another.
// The pipeline's lock guards what changes.
type stream struct {
	puller    *puller
	limit     route.Size
	unsettled route.Size
	borrowed  int64 // none for a pipeline's first stream
	stopping  context.Context
	stop      context.CancelFunc
	// waiting says that the stream takes nothing until it holds less.
	waiting, ended bool

	periodStart time.Time
	periodBytes int
	lastBusy    time.Time
	largest     int // the largest message of the last response
	// sawProperties says that Pub/Sub has described the subscription. Only the stream's own goroutine uses it.
	sawProperties bool
}

func (st *stream) isFull() bool {
	return st.waiting || st.unsettled.Records >= st.limit.Records*7/8+1 || st.unsettled.Bytes >= st.limit.Bytes*7/8+1
}

func (st *stream) retire() {
	st.stop()
	st.puller.budget.giveBack(st.borrowed)
	st.borrowed = 0
}

func (st *stream) run() {
	p := st.puller
	call := st.pullStream
	if p.route.Config.PubSub.Delivery == config.Pull {
		call = st.pullOnce
	}
	// A new call gets a new allowance from Pub/Sub, so most of the old one's must have been settled.
	for failures := 0; st.waitForRoom(st.stopping, 0.5); {
		worked, err := call()
		if err == nil {
			failures = 0
			continue
		}
		failures++
		if worked {
			failures = 1
		}
		if st.stopping.Err() != nil {
			break
		}
		fault := route.PubSubProblem(err, p.link.Subscription, "receive", iam.Subscriber)
		switch {
		case errors.Is(err, pullstream.ErrSilent): // only a response clears this, since a dead stream also stays open
			fault.Cure = "The route opens another by itself. If a proxy or a firewall keeps breaking streams, set pubsub.delivery: pull."
			p.problems.Set("silent", fault)
			p.route.CountRetry()
		case fault.State == health.Held || failures > 1: // Pub/Sub ends healthy streams too, every so often
			p.problems.Set("stream", fault)
			p.route.CountRetry()
		}
		retry.Sleep(st.stopping, p.route.Backoff.Delay(failures))
	}
	p.pipeline.mu.Lock()
	defer p.pipeline.mu.Unlock()
	st.ended = true
}

// waitForRoom waits until the stream holds no more than a fraction of its limit. It reports false if ctx ends.
func (st *stream) waitForRoom(ctx context.Context, fraction float64) bool {
	for wait := roomPoll; ctx.Err() == nil; wait = min(2*wait, 10*roomPoll) {
		st.puller.pipeline.mu.Lock()
		room := float64(st.unsettled.Records) <= fraction*float64(st.limit.Records) && float64(st.unsettled.Bytes) <= fraction*float64(st.limit.Bytes)
		st.waiting = !room
		st.puller.pipeline.mu.Unlock()
		if room {
			return true
		}
		retry.Sleep(ctx, wait)
	}
	return false
}

// pullStream runs one StreamingPull call to its end.
func (st *stream) pullStream() (worked bool, err error) {
	p := st.puller
	ctx, cancel := context.WithCancel(p.pipeline.ctx)
	defer cancel()
	defer context.AfterFunc(st.stopping, func() { time.AfterFunc(closeWait, cancel) })()
	call, err := p.services.Streams.Open(ctx, pubsubpb.NewSubscriberClient(p.services.PubSub), &pubsubpb.StreamingPullRequest{
		Subscription: p.link.Subscription, StreamAckDeadlineSeconds: int32(p.services.Config.PubSub.AckDeadline.Seconds()),
		MaxOutstandingMessages: int64(st.limit.Records), MaxOutstandingBytes: int64(st.limit.Bytes),
		// A new ID every time: under an old one, a key could go on past messages that the old call lost.
		ClientId: rand.Text(),
	})
	if err != nil {
		return false, err
	}
	defer context.AfterFunc(st.stopping, call.CloseSend)()
	working := time.AfterFunc(workingAfter, func() { p.problems.Clear("stream") })
	defer func() { worked = !working.Stop() || worked }()

	for {
		var frame rawproto.Frame
		if err := call.RecvFrame(&frame); err != nil {
			return worked, err
		}
		messages, err := st.take(&frame)
		if err != nil {
			return worked, err
		}
		if !worked || messages == 0 { // the stream that went silent may have been retired since
			p.problems.Clear("silent")
		}
		if !worked {
			worked = true
			p.problems.Clear("stream")
		}
		if !st.waitIfOverrun(ctx) {
			return worked, io.ErrNoProgress
		}
	}
}

func (st *stream) take(frame *rawproto.Frame) (messages int, err error) {
	response := frame.Pieces.MaterializeToBuffer(rawproto.Buffers)
	defer response.Free()
	frame.Pieces.Free()
	return st.puller.receive(st, response.ReadOnlyData())
}

// waitIfOverrun bounds memory where Pub/Sub sends more than it was told to. Messages left unread
// are leased all the same, so after a while the call is given up, and they will come again.
func (st *stream) waitIfOverrun(ctx context.Context) bool {
	st.puller.pipeline.mu.Lock()
	overrun := st.unsettled.Records > 2*st.limit.Records || st.unsettled.Bytes > 2*st.limit.Bytes
	st.puller.pipeline.mu.Unlock()
	if !overrun {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, st.puller.leaseInterval())
	defer cancel()
	return st.waitForRoom(ctx, 2)
}
