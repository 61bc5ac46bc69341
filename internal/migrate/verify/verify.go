// Package verify compares Kafka and Pub/Sub record by record. It publishes and produces nothing,
// but for its result in the state topic, and reads Pub/Sub only through scratch subscriptions.
package verify

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/repair/redrive"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// The defaults of Options. The timeout outlasts a slow seek.
const (
	DefaultTimeout = 90 * time.Second
	DefaultSettle  = 2 * time.Second
)

// memoryLimit is the collector's soft limit, which matters when many large routes are read at once.
const memoryLimit = 320 << 20

// By is what makes a record on one side the same as one on the other.
type By string

// The ways to compare.
const (
	ByID      By = "id"
	ByContent By = "content"
)

// Options chooses what to compare. The zero value takes all that every route retains, by ferry_id.
type Options struct {
	Routes []string
	By     By
	// Since is inclusive and Until is not. They apply to a source's timestamp or publish time.
	Since, Until time.Time
	// AllowForeign says that applications are meant to publish to the topic of a one-way route.
	AllowForeign bool
	// Timeout is how long to wait for what is absent, once both sides have been read.
	Timeout time.Duration
	// Settle is the silence after which no further copy is expected.
	Settle time.Duration
	// Version goes into the report.
	Version  string
	Log      *zap.Logger
	Progress terminal.Progress
	// Notify is told of a cost before it arises, from any goroutine.
	Notify func(text string)

	timing pubsub.Timing
}

// A verifier is what the pairings of one run share.
type verifier struct {
	Options
	env       *env.Env
	clusterID string
	workspace *scratch.Workspace
	// working is held by those that fetch from Kafka or analyse.
	working *semaphore.Weighted
	links   []env.Link
	// retired are the links that the config or the state topic says have ended.
	retired []config.Link
	// discards are by letter ID. discardsErr says why they are unknown.
	discards    map[string]state.Discard
	discardsErr error
	// read is how many records both sides have yielded, expected an estimate of how many they will, and pending how
	// many the bridge has yet to settle.
	read, expected, pending atomic.Int64
}

func (v *verifier) progress() (text string, done, total int64) {
	read := v.read.Load()
	text = "Verifying: " + units.Count(read, "record") + " read"
	if pending := v.pending.Load(); pending > 0 {
		return text + "; waiting for the bridge to settle " + units.Number(pending) + ". Is topicferry run running?", read, 0
	}
	return text, read, v.expected.Load()
}

// Run compares the routes of a config. It sets the process's soft memory limit, unless GOMEMLIMIT has.
// Its error is for credentials that cannot be read. Whatever else goes wrong, an interrupt included,
// is a doubt in the report.
func Run(ctx context.Context, cfg *config.Config, options Options) (*Report, error) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit)
	}
	options.timing = pubsub.DefaultTiming()
	v, err := newVerifier(cfg, options)
	if err != nil {
		return nil, err
	}
	defer v.env.Close()
	stopPolling := options.Progress.Poll(v.progress)
	defer stopPolling()
	return v.run(ctx), nil
}

func newVerifier(cfg *config.Config, options Options) (*verifier, error) {
	options.By = cmp.Or(options.By, ByID)
	options.Timeout, options.Settle = cmp.Or(options.Timeout, DefaultTimeout), cmp.Or(options.Settle, DefaultSettle)
	if options.Notify == nil {
		options.Notify = func(string) {}
	}
	kinds := append([]state.Kind{state.Handovers.Kind, state.Verifications.Kind, state.Retirements.Kind}, redrive.ReceiptKinds...)
	e, err := env.Open(cfg, options.Log, env.Kafka(kgo.RetryTimeout(5*time.Second)), env.State(kinds...), env.PubSub, env.Registry)
	if err != nil {
		return nil, err
	}
	workspace := scratch.NewWorkspace(e.Pool, cfg.PubSub.Project, owner)
	return &verifier{Options: options, env: e, workspace: workspace, working: semaphore.NewWeighted(workingAtOnce * int64(fullWeight))}, nil
}

func (v *verifier) run(ctx context.Context) *Report {
	report := &Report{
		Version: reportVersion, Tool: v.Version, By: v.By, Since: v.Since.UTC(), Until: v.Until.UTC(),
		Started: time.Now().UTC(), Comparisons: []Comparison{},
	}
	var sweeping sync.WaitGroup
	var swept []string
	var sweepErr error
	sweeping.Go(func() { swept, sweepErr = v.workspace.Sweep(ctx) })
	cleaningErr := v.compareAll(ctx, report)
	sweeping.Wait()
	if len(swept) > 0 {
		report.Notes = append(report.Notes, "deleted what earlier runs had left: "+units.Few(swept, 3))
	}
	if err := errors.Join(sweepErr, cleaningErr); err != nil {
		report.Notes = append(report.Notes, "scratch subscriptions may remain until a later run, or for a day: "+explain(err))
	}
	report.Finished = time.Now().UTC()
	report.sum()
	v.remember(ctx, report)
	return report
}

// compareAll fills in the report, and returns what it could not clean up.
func (v *verifier) compareAll(ctx context.Context, report *Report) error {
	links, clusterID, err := v.env.Links(ctx)
	if err != nil {
		report.Doubts = append(report.Doubts, explain(err))
		return nil
	}
	v.links, v.clusterID, report.ClusterID = links, clusterID, clusterID
	v.readDiscards(ctx)
	for i := range v.env.Config.Routes {
		route := &v.env.Config.Routes[i]
		if v.takes(route) && !slices.ContainsFunc(links, func(link env.Link) bool { return link.Route == route }) {
			report.Doubts = append(report.Doubts, "the pattern of route "+route.Name+" matches no topic that this identity may describe")
		}
	}
	links = v.leaveRetiredOut(links, report)
	if lists.Count(links, func(link env.Link) bool { return v.takes(link.Route) }) > largeAtOnce {
		v.workspace.Share()
	}
	pairings := v.pairingsOf(v.legsOf(ctx, links), links)
	if len(pairings)+len(report.Doubts) == 0 {
		report.Doubts = append(report.Doubts, "there is no route to compare")
	}
	comparisons, cleaning := v.compareSideBySide(ctx, pairings)
	report.Comparisons = append(report.Comparisons, comparisons...)
	return cleaning
}
