package bridge

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	pullMethod      = "/google.pubsub.v1.Subscriber/Pull"
	maxPullMessages = 1000
	// busyPull is the size of a response that shows a backlog.
	busyPull = 100
	// pullTimeout outlasts the time for which Pub/Sub lets a call wait for a message.
	pullTimeout = 100 * time.Second
	// emptyPullPause keeps a server that answers at once from being polled in a tight loop.
	emptyPullPause = 100 * time.Millisecond
)

// pullOnce makes one Pull call.
func (st *stream) pullOnce() (worked bool, err error) {
	p := st.puller
	ctx, cancel := context.WithTimeout(p.ctx, pullTimeout)
	defer cancel()
	// What a cancelled call was about to deliver stays leased, so it gets a moment.
	defer context.AfterFunc(st.stopping, func() { time.AfterFunc(goodbyeWait, cancel) })()
	proven := time.AfterFunc(provenAfter, func() { p.route.problems.clear(p.owner + "stream") })

	began, count := time.Now(), 0
	request := rawproto.AppendVarint(rawproto.AppendBytes(nil, 1, []byte(p.Subscription)), 3, uint64(st.appetite()))
	var frame rawproto.Frame
	err = p.bridge.pubsub.Invoke(ctx, pullMethod, rawproto.NewFrame(request), &frame, rawproto.Passthrough)
	waited := !proven.Stop()
	if err == nil {
		count, err = st.take(&frame)
	} else if waited && status.Code(err) == codes.DeadlineExceeded {
		err = nil // how Pub/Sub may end a call that found nothing
	}
	if err != nil {
		return false, err
	}
	p.route.problems.clear(p.owner + "stream")
	if count == 0 {
		retry.Sleep(st.stopping, emptyPullPause-time.Since(began))
	}
	return true, nil
}

// appetite is how many messages to ask for. Pull takes no limit in bytes, so the last response stands for the next.
func (st *stream) appetite() int {
	st.puller.mu.Lock()
	defer st.puller.mu.Unlock()
	if st.largest == 0 {
		return 1
	}
	return max(1, min(maxPullMessages, st.limit.records-st.held.records, (st.limit.bytes-st.held.bytes)/st.largest))
}
