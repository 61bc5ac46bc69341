package tokafka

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
	ctx, cancel := context.WithTimeout(p.pipeline.ctx, pullTimeout)
	defer cancel()
	// What a cancelled call was about to deliver stays leased, so it gets a moment.
	defer context.AfterFunc(st.stopping, func() { time.AfterFunc(closeWait, cancel) })()
	working := time.AfterFunc(workingAfter, func() { p.problems.Clear("stream") })

	began, count := time.Now(), 0
	request := rawproto.AppendVarint(rawproto.AppendBytes(nil, 1, []byte(p.link.Subscription)), 3, uint64(st.maxMessages()))
	var frame rawproto.Frame
	err = p.services.PubSub.Invoke(ctx, pullMethod, rawproto.NewFrame(request), &frame, rawproto.Passthrough)
	waited := !working.Stop()
	if err == nil {
		count, err = st.take(&frame)
	} else if waited && status.Code(err) == codes.DeadlineExceeded {
		err = nil // how Pub/Sub may end a call that found nothing
	}
	if err != nil {
		return false, err
	}
	p.problems.Clear("stream")
	if count == 0 {
		retry.Sleep(st.stopping, emptyPullPause-time.Since(began))
	}
	return true, nil
}

// maxMessages is how many messages to ask for. Pull takes no limit in bytes, so the last response stands for the next.
func (st *stream) maxMessages() int {
	st.puller.pipeline.mu.Lock()
	defer st.puller.pipeline.mu.Unlock()
	if st.largest == 0 {
		return 1
	}
	return max(1, min(maxPullMessages, st.limit.Records-st.unsettled.Records, (st.limit.Bytes-st.unsettled.Bytes)/st.largest))
}
