package tokafka

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A gathering is a gatherer of numbers, in fake time.
type gathering struct {
	gatherer[int]
	t       *testing.T
	stop    context.CancelFunc
	batches []string
}

func gather(t *testing.T, linger time.Duration, test func(*gathering)) {
	synctest.Test(t, func(t *testing.T) {
		p := &pipeline{worker: &worker{route: &route.Route{Config: &config.Route{Linger: linger}}}}
		g := &gathering{t: t}
		p.ctx, p.drop = context.WithCancel(t.Context())
		p.stopping, g.stop = context.WithCancel(p.ctx)
		g.gatherer = gatherer[int]{pipeline: p, pass: func(items []int) { g.batches = append(g.batches, fmt.Sprint(items)) }}
		test(g)
	})
}

func (g *gathering) offer(urgent bool, items ...int) {
	g.pipeline.mu.Lock()
	defer g.pipeline.mu.Unlock()
	for _, item := range items {
		g.add(urgent, item)
	}
}

func (g *gathering) requireAfter(wait time.Duration, want string) {
	g.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	g.pipeline.mu.Lock()
	defer g.pipeline.mu.Unlock()
	rig.Equal(g.t, "batches", fmt.Sprint(g.batches), want)
}

func TestTheFirstGoesAtOnceAndTheRestOnceInALinger(t *testing.T) {
	gather(t, 10*time.Millisecond, func(g *gathering) {
		g.offer(false, 1, 2)
		g.requireAfter(9*time.Millisecond, "[[1]]")
		g.offer(false, 3)
		g.requireAfter(time.Millisecond, "[[1] [2 3]]")
		g.offer(false, 4)
		g.requireAfter(9*time.Millisecond, "[[1] [2 3]]")
		g.requireAfter(11*time.Millisecond, "[[1] [2 3] [4]]")
		g.offer(false, 5)
		g.requireAfter(0, "[[1] [2 3] [4] [5]]")
	})
}

func TestWithoutALingerNothingWaits(t *testing.T) {
	gather(t, 0, func(g *gathering) {
		g.offer(false, 1, 2, 3)
		g.requireAfter(0, "[[1] [2] [3]]")
	})
}

func TestWhatCannotWaitOvertakesNothing(t *testing.T) {
	gather(t, time.Second, func(g *gathering) {
		g.offer(false, 1, 2)
		g.offer(true, 3)
		g.offer(false, 4)
		g.stop()
		g.offer(false, 5)
		g.requireAfter(0, "[[1] [2 3] [4 5]]")
	})
}

func TestADroppedPipelinePassesNothingOn(t *testing.T) {
	gather(t, time.Second, func(g *gathering) {
		g.offer(false, 1, 2)
		g.pipeline.drop()
		g.requireAfter(time.Minute, "[[1]]")
	})
}

func TestPushesAndFillingStreamsDoNotLinger(t *testing.T) {
	holding := func(records, bytes int) *delivery {
		return &delivery{stream: &stream{limit: route.Size{Records: 80, Bytes: 8000}, unsettled: route.Size{Records: records, Bytes: bytes}}}
	}
	rig.Equal(t, "a trickle", holding(9, 999).mustNotLinger(), false)
	rig.Equal(t, "many records", holding(10, 10).mustNotLinger(), true)
	rig.Equal(t, "many bytes", holding(1, 1000).mustNotLinger(), true)
	rig.Equal(t, "a push", new(delivery).mustNotLinger(), true)
}
