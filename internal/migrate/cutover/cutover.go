// Package cutover positions a consumer group's subscriptions so that they deliver what the group has not consumed.
//
// It first rehearses on a scratch subscription, until it has seen every record that the group still needs, and only
// then touches the real one. Clocks other than Pub/Sub's only say where to look first.
// docs/reference/handover.md describes the steps.
package cutover

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// concurrency is how many subscriptions are read at once.
const concurrency = 4

// Options describes one cutover.
type Options struct {
	Group string
	// Routes limits it to the subscriptions of those routes.
	Routes []string
	Timing
	// AcceptMissing is how many needed records may be absent from Pub/Sub. The subscriber does not get them.
	AcceptMissing int64
	// DryRun stops after the rehearsal.
	DryRun bool
	// Confirm sees what is about to be done, and stops it by returning an error. It may be nil.
	Confirm func(*Report) error
	// Progress is told of each step, from several goroutines. It may be nil.
	Progress terminal.Progress

	// leaseLimit replaces maxLeased in tests.
	leaseLimit int
}

// Timing is how long a cutover waits for what it cannot be told. The zero value stands for DefaultTiming.
type Timing struct {
	// BridgeTimeout is how long the bridge gets to catch up.
	BridgeTimeout time.Duration
	// Settle is how long a seek may take. One that takes longer undoes acks, and those records repeat.
	Settle time.Duration
	// Quiet is the silence that ends a read once all that was expected has come, and Patience when it has not.
	Quiet, Patience time.Duration
	// Margin is how far before the first needed message a seek aims.
	Margin time.Duration
}

// DefaultTiming suits the server that the environment names.
func DefaultTiming() Timing {
	server := pubsub.DefaultTiming()
	return Timing{
		BridgeTimeout: 2 * time.Minute, Margin: time.Minute,
		Settle: server.SeekDelay, Quiet: server.Quiet, Patience: server.LongQuiet,
	}
}

// silenceNeeded is the silence that ends a read. It is shorter once all that was expected has come.
func (t Timing) silenceNeeded(complete bool) time.Duration {
	if complete {
		return min(t.Quiet, t.Patience)
	}
	return t.Patience
}

// refuse says why the group cannot be cut over as things stand, and what to do.
func refuse(cure, cause string, args ...any) *problem.Problem {
	return problem.New(problem.Refused, cause, args...).WithCure("%s", cure)
}

// A run is one attempt. It keeps nothing that the next would need.
type run struct {
	Options
	client handover.Client
	// began is a moment before Kafka was first looked at, by Pub/Sub's clock.
	began time.Time
}

// Run cuts a group over, and can be repeated with a new client after any failure. Its error is a problem of kind
// Refused or Invalid, Confirm's own, or else a failure to reach or to tell. The report is nil only if the
// error came before there was a plan.
func Run(ctx context.Context, client handover.Client, options Options) (*Report, error) {
	options.Timing = cmp.Or(options.Timing, DefaultTiming())
	r := &run{Options: options, client: client}
	all, err := r.plan(ctx)
	if err != nil {
		return nil, err
	}
	report, open := r.report(all), unfinished(all)
	if r.DryRun || len(open) == 0 {
		return report, nil
	}
	if r.Confirm != nil {
		if err := r.Confirm(report); err != nil {
			return report, err
		}
	}
	changed, err := r.apply(ctx, open)
	report = r.report(all)
	report.Changed = changed
	return report, err
}

func each(ctx context.Context, moves []*move, do func(context.Context, *move) error) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(concurrency)
	for _, m := range moves {
		workers.Go(func() error { return do(ctx, m) })
	}
	return workers.Wait()
}
