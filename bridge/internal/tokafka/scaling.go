package tokafka

import (
	"context"
	"slices"
	"time"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/config"
)

// flowLeft is what the route's flow and rate limits leave for one more stream.
func (p *puller) flowLeft(beside []*stream) route.Size {
	left := p.pipeline.flowLimit()
	for _, other := range beside {
		left.Records -= other.limit.Records
		left.Bytes -= other.limit.Bytes
	}
	return left
}

// borrowStream adds a stream with spare memory, and reports whether it could.
func (p *puller) borrowStream(left route.Size) bool {
	// Flow control always lets one message through, however large, and it is copied on its way.
	memory := max(streamMemory, 2*int64(p.largestMessage))
	if left.Records <= 0 || left.Bytes <= 0 || p.pipeline.stopping.Err() != nil || !p.budget.borrow(memory) {
		return false
	}
	p.addStream(flowControl(streamMemory).Within(left), memory)
	return true
}

func (p *puller) addStream(limit route.Size, borrowed int64) {
	now := time.Now()
	st := &stream{puller: p, limit: limit, borrowed: borrowed, periodStart: now, lastBusy: now}
	st.stopping, st.stop = context.WithCancel(p.pipeline.stopping)
	p.streams = append(p.streams, st)
	p.receiving.Go(st.run)
}

// growIfNeeded adds a stream beside one that is near Pub/Sub's speed limit or its own flow control.
func (p *puller) growIfNeeded(d *delivery) {
	st := d.stream
	for _, m := range d.messages {
		if m != nil {
			st.periodBytes += m.size
		}
	}
	elapsed := d.receivedAt.Sub(st.periodStart)
	fast := float64(st.periodBytes) >= busyRate*max(elapsed, ratePeriod).Seconds()
	if fast || elapsed >= ratePeriod {
		st.periodStart, st.periodBytes = d.receivedAt, 0
	}
	// A single call waits a round trip for each response, so a large one means that there is a backlog.
	if fast || st.isFull() || p.route.Config.PubSub.Delivery == config.Pull && len(d.messages) >= busyPull {
		st.lastBusy = d.receivedAt
	}
	// Streams that have nothing to carry show that more would not help.
	keepingUp := func(other *stream) bool {
		return !other.ended && d.receivedAt.Sub(other.lastBusy) > 5*ratePeriod && !other.isFull()
	}
	if st.lastBusy.Equal(d.receivedAt) && !slices.ContainsFunc(p.streams, keepingUp) {
		p.borrowStream(p.flowLeft(p.streams))
	}
}

// addStreamIfFull adds a stream when all are full, so that stuck messages do not stop the other keys.
// Halted ones are not on their way anywhere, so they do not count against the route's limits.
func (p *puller) addStreamIfFull() {
	allFull := !slices.ContainsFunc(p.streams, func(st *stream) bool { return !st.ended && !st.isFull() })
	switch {
	case allFull && p.pipeline.busyLocked():
		p.borrowStream(p.flowLeft(p.streams))
	case allFull && p.pipeline.stopping.Err() == nil && p.pipeline.unsettled.Records > 0 && !p.borrowStream(p.flowLeft(nil)):
		p.problems.Set("clogged", health.Problem{
			State: health.Halted, Where: p.link.Subscription, Cause: "halted messages fill the route's memory, so the whole subscription waits",
			Cure: "Mend what halts them, or raise memory_budget.",
		})
	case !allFull:
		p.problems.Clear("clogged")
	}
}

// shrink closes the added streams that have long been idle, and returns the memory of those that have ended.
func (p *puller) shrink(now time.Time) {
	p.largestMessage /= 2
	p.streams = slices.DeleteFunc(p.streams, func(st *stream) bool {
		// While any stream is full, the others are still needed.
		if st.borrowed > 0 && now.Sub(st.lastBusy) > idleAfter && !slices.ContainsFunc(p.streams, func(other *stream) bool { return other != nil && other.isFull() }) {
			st.stop()
		}
		if !st.ended || st.unsettled.Records > 0 {
			return false
		}
		st.retire()
		return true
	})
}
