// Package bridge moves records between Kafka and Pub/Sub, and settles each at its source
// only once its destination, or a dead-letter topic, holds it.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/bridge/internal/tokafka"
	"github.com/topicferry/topicferry/bridge/internal/tokafka/push"
	"github.com/topicferry/topicferry/bridge/internal/topubsub"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/env/memory"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/internal/store/state"
)

// Options are a bridge's ties to its program. Each may be nil.
type Options struct {
	Logger *zap.Logger
	// TracerProvider gets a span for each record whose traceparent is sampled.
	TracerProvider trace.TracerProvider
	// Routes names the routes to run. Without it, all run.
	Routes []string
}

// Bridge runs the routes of one configuration.
type Bridge struct {
	env      *env.Env // nil if every route is retired
	services *route.Services
	budget   int64
	routes   []*route.Route
	// retired are the routes that the config marks so. They are only shown.
	retired []*route.Route

	publisher     *topubsub.Publisher
	toKafkaBudget *tokafka.Budget
	push          *push.Server // nil if no route is pushed

	started  atomic.Bool
	draining atomic.Bool
}

// New prepares a bridge for a config that config.Load returned. It reads credentials,
// opens push.listen if a route needs it, and connects to nothing. Call Run, which releases it.
func New(ctx context.Context, cfg *config.Config, options Options) (*Bridge, error) {
	b := &Bridge{
		services: &route.Services{Config: cfg, Log: cmp.Or(options.Logger, zap.NewNop())},
		budget:   int64(cmp.Or(cfg.MemoryBudget, memory.DefaultBudget)),
	}
	if options.TracerProvider != nil {
		b.services.Tracer = options.TracerProvider.Tracer("github.com/topicferry/topicferry/bridge")
	}
	b.routes, b.retired = b.choose(cfg.Routes, options.Routes), b.choose(cfg.RetiredRoutes(), options.Routes)
	for _, r := range b.retired {
		r.SetRetired(true)
	}
	if len(b.routes) == 0 && len(b.retired) > 0 {
		return b, nil
	}
	if len(b.routes) == 0 {
		return nil, errors.New("the configuration has no routes; one with only topics needs topicferry apply, and no bridge")
	}
	var err error
	// Few retries, because the topology watcher has its own, and reports each failure at once.
	b.env, err = env.Open(cfg, b.services.Log, env.Kafka(kgo.RequestRetries(2)), env.PubSub, env.Registry,
		env.State(state.Links.Kind, state.Positions.Kind, state.Skips.Kind, state.Beginnings.Kind, state.Retirements.Kind))
	if err != nil {
		return nil, err
	}
	if err := b.connect(ctx); err != nil {
		b.env.Close()
		return nil, err
	}
	b.divideBudget()
	return b, nil
}

// choose returns each direction of the named routes, or of all if none is named.
func (b *Bridge) choose(routes []config.Route, names []string) (chosen []*route.Route) {
	for i := range routes {
		if len(names) > 0 && !slices.Contains(names, routes[i].Name) {
			continue
		}
		for _, direction := range []config.Direction{config.ToPubSub, config.ToKafka} {
			if r := &routes[i]; r.Direction == direction || r.Direction == config.Both {
				chosen = append(chosen, route.New(r, direction, b.services.Log))
			}
		}
	}
	return chosen
}

func (b *Bridge) connect(ctx context.Context) error {
	s, e := b.services, b.env
	// The engine has its own backoff for each kind of call, so it takes the pool that repeats none.
	s.Kafka, s.Cluster, s.PubSub, s.State, s.Schemas = e.Dialer, e.Kafka, e.Pool, e.State, e.Registry
	s.Topology = topology.NewWatcher(e.Kafka, env.TopicsToDescribe(e.Config))
	deadLetters, err := deadletter.NewWriter(e.Dialer, e.Pool)
	if err != nil {
		return err
	}
	e.OnClose(deadLetters.Close)
	writer, err := produce.NewWriter(e.Dialer, s.Topology, kafka.Codec(e.Config.Kafka.Compression))
	if err != nil {
		return err
	}
	e.OnClose(writer.Close)
	s.DeadLetters, s.Writer = deadLetters, writer
	return b.listenForPush(ctx)
}

func (b *Bridge) listenForPush(ctx context.Context) (err error) {
	if !slices.ContainsFunc(b.routes, func(r *route.Route) bool { return r.Config.Pushed() }) {
		return nil
	}
	if auth.Emulated() && b.env.Config.Push.TrustsGoogle() {
		return errors.New("with PUBSUB_EMULATOR_HOST set the bridge does not fetch Google's keys; " +
			"set push.keys_url to those that sign the pushes, or delivery: streaming for Google's emulator, which signs none")
	}
	b.push, err = push.Listen(ctx, b.env.Config.Push, b.env.Config.PubSub.AckDeadline, b.env.Log)
	if err == nil {
		b.env.OnClose(b.push.Close)
	}
	return err
}

// divideBudget gives each direction half if both run, so that neither's outage stops the other.
func (b *Bridge) divideBudget() {
	share := b.budget
	if slices.ContainsFunc(b.routes, func(r *route.Route) bool { return r.Direction != b.routes[0].Direction }) {
		share /= 2
	}
	b.toKafkaBudget = tokafka.NewBudget(share)
	b.publisher = topubsub.NewPublisher(b.services, share, int(min(max(2*b.budget, 64<<20), 1<<30)))
	b.env.OnClose(b.publisher.Close)
}

// Run moves records until ctx ends, then drains for up to the drain timeout, commits and returns.
// Outages and misconfigurations do not end it: they show in Status and the log. It can be called once.
// It fails at the start on a broker older than Kafka 2.4.
func (b *Bridge) Run(ctx context.Context) error {
	if b.started.Swap(true) {
		return errors.New("a bridge can run only once")
	}
	if len(b.routes) == 0 { // To exit would look like a crash to a Deployment.
		b.services.Log.Info("every route of this bridge is retired, so it can be uninstalled")
		<-ctx.Done()
		b.draining.Store(true)
		return nil
	}
	defer b.env.Close()
	b.env.Log.Info("starting", zap.Int64("memory_budget", b.budget))

	// Leaders can move during a drain, so the watcher outlives ctx.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	watched := make(chan struct{})
	ctx, refuse := context.WithCancel(ctx)
	defer refuse()
	var refusal error
	supervisor := newSupervisor(ctx, b)
	supervisor.running.Go(supervisor.followRetirements)
	go func() {
		defer close(watched)
		b.services.Topology.Run(watching, b.env.Config.Kafka.RefreshInterval, func(view *topology.View, err error) {
			if _, old := errors.AsType[*topology.TooOldError](err); old && view.Topics == nil {
				refusal = err
				refuse()
			}
			supervisor.observe(view, err)
		})
	}()

	<-ctx.Done()
	b.draining.Store(true)
	b.env.Log.Info("draining", zap.Duration("drain_timeout", b.env.Config.DrainTimeout))
	supervisor.wait()
	stopWatching()
	<-watched
	b.env.Log.Info("stopped")
	return refusal
}

// Status reports on every route. It is safe to call at any time, also during Run.
func (b *Bridge) Status() health.Status {
	status := health.Status{MemoryBudget: b.budget, Draining: b.draining.Load()}
	for _, r := range slices.Concat(b.routes, b.retired) {
		one, bytes := r.Status()
		status.Routes = append(status.Routes, one)
		status.MemoryUsed += bytes
	}
	return status
}
