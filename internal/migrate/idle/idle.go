// Package idle runs a bridge until it has caught up, for scheduled jobs and backfills.
package idle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// DefaultPatience outlasts a rebalance after a crash, and a short outage.
const DefaultPatience = 5 * time.Minute

const (
	tick           = 100 * time.Millisecond
	recountTimeout = 2 * time.Second
)

var errTimedOut = errors.New("the time ran out")

// Options say when a run is over.
type Options struct {
	// Idle is how long a subscription must be quiet. Zero works it out from the leases and retry delays.
	Idle time.Duration
	// Patience is how long a route may get no further. Zero is DefaultPatience.
	Patience time.Duration
	// Timeout bounds the run, apart from its drain. Zero is no bound.
	Timeout time.Duration
	// Progress, if set, is called several times a second.
	Progress terminal.Progress
	// Log, if set, is told each reason to wait.
	Log *zap.Logger

	stuckAfter time.Duration
	observe    func(Progress)
}

type watch struct {
	cfg     *config.Config
	options Options
	ends    *endWatch
	routes  []*route
}

// Run runs the bridge until each route is done or can get no further, or ctx ends. It returns after the drain.
func Run(ctx context.Context, cfg *config.Config, client *handover.Client, b *bridge.Bridge, options Options) (*Report, error) {
	began := time.Now()
	options.Patience = cmp.Or(options.Patience, DefaultPatience)
	if options.observe == nil {
		options.observe = showProgress(options.Progress, cmp.Or(options.Log, zap.NewNop()))
	}
	w := &watch{cfg: cfg, options: options, ends: &endWatch{client: client}}
	for _, status := range b.Status().Routes {
		configured := &cfg.Routes[slices.IndexFunc(cfg.Routes, func(r config.Route) bool { return r.Name == status.Name })]
		w.ends.routes = append(w.ends.routes, status.Name)
		w.routes = append(w.routes, &route{config: configured, status: status, lastProgress: began, quietSince: began})
	}
	if options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, options.Timeout, errTimedOut)
		defer cancel()
	}

	// The bridge is stopped only after the verdict, since a drain clears its problems.
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	workers.Go(func() { stop(b.Run(running)) })
	workers.Go(func() { w.ends.run(running) })
	w.wait(ctx, running, b)
	err := context.Cause(running)
	stop(nil)
	workers.Wait()
	if err != nil {
		return nil, err
	}
	w.recount(ctx)
	return w.report(b.Status(), time.Since(began)), nil
}

func (w *watch) wait(ctx, running context.Context, b *bridge.Bridge) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for running.Err() == nil {
		stopped, now := ctx.Err() != nil, time.Now()
		for i, status := range b.Status().Routes {
			w.observe(ctx, w.routes[i], status, now)
		}
		w.options.observe(w.progress())
		if stopped {
			w.cutShort(context.Cause(ctx))
		}
		if !slices.ContainsFunc(w.routes, func(r *route) bool { return r.outcome == working }) {
			return
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (w *watch) cutShort(cause error) {
	why := "it was interrupted"
	if errors.Is(cause, errTimedOut) {
		why = errTimedOut.Error()
	}
	for _, r := range w.routes {
		if r.outcome == working {
			r.cutShort(why)
		}
	}
}

// recount takes in what the drain has committed, where offsets were left.
func (w *watch) recount(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recountTimeout)
	defer cancel()
	w.ends.refresh(ctx)
	for _, r := range w.routes {
		r.distance, _ = w.ends.distance(r.status.Name)
	}
}

func (w *watch) progress() Progress {
	var p Progress
	copying := false
	for _, r := range w.routes {
		p.Moved += r.status.Delivered.Records
		if r.status.Direction == config.ToPubSub {
			p.Offsets, p.TotalOffsets = p.Offsets+r.distance.total-r.distance.left, p.TotalOffsets+r.distance.total
		}
		switch {
		case r.outcome != working:
		case r.status.Direction == config.ToPubSub:
			copying, p.BehindTransaction = true, p.BehindTransaction || r.waitsForTransaction()
		default:
			p.Silence, p.SilenceLeft = max(p.Silence, r.silence), max(p.SilenceLeft, r.silence-time.Since(r.quietSince))
		}
	}
	if copying {
		p.SilenceLeft = 0
	}
	return p
}

func (w *watch) report(drained health.Status, took time.Duration) *Report {
	report := &Report{Result: Done, Seconds: took.Round(time.Millisecond).Seconds()}
	for i, r := range w.routes {
		counts := drained.Routes[i]
		line := RouteReport{
			Name: counts.Name, Direction: counts.Direction, Result: r.outcome, Reason: r.reason, Problems: r.status.Problems,
			Delivered: counts.Delivered, DeadLettered: counts.DeadLettered, Echoes: counts.Echoes, Dropped: counts.Dropped,
		}
		if counts.Direction == config.ToPubSub {
			line.OffsetsLeft = r.distance.left
		}
		report.Routes = append(report.Routes, line)
		if slices.Index(bestFirst, r.outcome) > slices.Index(bestFirst, report.Result) {
			report.Result = r.outcome
		}
	}
	return report
}
