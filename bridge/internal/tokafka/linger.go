package tokafka

import "time"

// lingerShare is the part of its flow control that a stream may fill before its messages stop lingering.
const lingerShare = 8

// A gatherer passes items on in order, at most once in the route's linger, so that they share requests.
// The first after a quiet spell does not wait. The pipeline's lock guards it.
type gatherer[T any] struct {
	pipeline *pipeline
	// pass must not keep the slice.
	pass func([]T)

	held     []T
	passedAt time.Time
	timer    *time.Timer // nil unless items wait
}

// add takes items. Urgent ones go at once, behind those that were held.
func (g *gatherer[T]) add(urgent bool, items ...T) {
	g.held = append(g.held, items...)
	wait := g.pipeline.route.Config.Linger - time.Since(g.passedAt)
	switch {
	case urgent || wait <= 0 || g.pipeline.stopping.Err() != nil:
		g.flush()
	case g.timer == nil:
		g.timer = time.AfterFunc(wait, func() {
			g.pipeline.mu.Lock()
			defer g.pipeline.mu.Unlock()
			if g.pipeline.ctx.Err() == nil { // a dropped pipeline must start nothing
				g.flush()
			}
		})
	}
}

func (g *gatherer[T]) flush() {
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
	if len(g.held) > 0 {
		g.passedAt = time.Now()
		g.pass(g.held)
		clear(g.held)
		g.held = g.held[:0]
	}
}

// mustNotLinger reports whether waiting would hold up later messages. Pub/Sub sends a stream only so much
// that is unacked, and pushes only one message of a key at a time.
func (d *delivery) mustNotLinger() bool {
	st := d.stream
	return st == nil || st.unsettled.Records*lingerShare >= st.limit.Records || st.unsettled.Bytes*lingerShare >= st.limit.Bytes
}
