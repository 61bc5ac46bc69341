// Package bridge moves records between Kafka and Pub/Sub, and settles each at its source
// only once its destination, or a dead-letter topic, holds it.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/tokafka/push"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/env/memory"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/schema"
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
	config *config.Config
	log    *zap.Logger
	tracer trace.Tracer // nil when tracing is off
	budget int64
	routes []*route

	kafka       *kafka.Dialer
	pubsub      *pubsub.Pool
	metadata    *kgo.Client
	topology    *topology.Watcher
	state       *state.Store
	deadLetters *deadletter.Writer
	inspections inspections
	schemas     *schema.Registry // nil if no route has a schema

	// Towards Pub/Sub.
	fetcher   *fetch.Fetcher
	publisher *publisher
	// Towards Kafka.
	writer    *produce.Writer
	allowance *allowance
	push      *push.Server // nil if no route is pushed

	closers []func()
	// stateRefused is set once Kafka has refused to create the state topic.
	stateRefused  atomic.Bool
	creatingState sync.Mutex
	started       atomic.Bool
	draining      atomic.Bool
}

// New prepares a bridge for a config that config.Load returned. It reads credentials,
// which live as long as ctx, opens push.listen if a route needs it, and connects to nothing.
// Call Run, which releases it.
func New(ctx context.Context, cfg *config.Config, options Options) (*Bridge, error) {
	b := &Bridge{config: cfg, log: cmp.Or(options.Logger, zap.NewNop()), budget: int64(cmp.Or(cfg.MemoryBudget, memory.DefaultBudget))}
	if options.TracerProvider != nil {
		b.tracer = options.TracerProvider.Tracer("github.com/topicferry/topicferry/bridge")
	}
	for i := range cfg.Routes {
		if len(options.Routes) > 0 && !slices.Contains(options.Routes, cfg.Routes[i].Name) {
			continue
		}
		for _, direction := range []config.Direction{config.ToPubSub, config.ToKafka} {
			if r := &cfg.Routes[i]; r.Direction == direction || r.Direction == config.Both {
				b.routes = append(b.routes, newRoute(r, direction, b.log))
			}
		}
	}
	if len(b.routes) == 0 {
		return nil, errors.New("the configuration has no routes; one with only topics needs topicferry apply, and no bridge")
	}
	if err := b.connect(ctx); err != nil {
		b.close()
		return nil, err
	}
	b.divideBudget()
	return b, nil
}

func (b *Bridge) connect(ctx context.Context) (err error) {
	b.kafka, err = kafka.NewDialer(b.config.Kafka, b.log)
	if err != nil {
		return err
	}
	b.pubsub, err = pubsub.Connect(b.config.PubSub)
	if err != nil {
		return err
	}
	b.closers = append(b.closers, b.pubsub.Close)
	// The watcher does the retrying, so that a failure is reported at once.
	b.metadata, err = b.kafka.Client(kgo.RequestRetries(2))
	if err != nil {
		return err
	}
	b.closers = append(b.closers, b.metadata.Close)
	b.topology = topology.NewWatcher(b.metadata, topicsToWatch(b.config))
	b.state, err = state.Open(b.kafka, b.config.Kafka, state.Links.Kind, state.Sources.Kind, state.Skips.Kind, state.Beginnings.Kind)
	if err != nil {
		return err
	}
	b.closers = append(b.closers, b.state.Close)
	b.deadLetters, err = deadletter.NewWriter(b.kafka, b.pubsub)
	if err != nil {
		return err
	}
	b.closers = append(b.closers, b.deadLetters.Close)
	b.writer, err = produce.NewWriter(b.kafka, b.topology, kafka.Codec(b.config.Kafka.Compression))
	if err != nil {
		return err
	}
	b.closers = append(b.closers, b.writer.Close)
	b.schemas, err = schema.Open(b.config, b.log)
	if err != nil {
		return err
	}
	b.closers = append(b.closers, b.schemas.Close)
	return b.listenForPush(ctx)
}

func (b *Bridge) listenForPush(ctx context.Context) (err error) {
	if !slices.ContainsFunc(b.routes, func(r *route) bool { return r.config.Pushed() }) {
		return nil
	}
	if auth.Emulated() && b.config.Push.TrustsGoogle() {
		return errors.New("with PUBSUB_EMULATOR_HOST set the bridge does not fetch Google's keys; set push.keys_url to those that sign the emulator's tokens")
	}
	b.push, err = push.Listen(ctx, b.config.Push, b.config.PubSub.AckDeadline, b.log)
	if err == nil {
		b.closers = append(b.closers, b.push.Close)
	}
	return err
}

// topicsToWatch returns nil, meaning all, if any route has a pattern.
func topicsToWatch(cfg *config.Config) (topics []string) {
	if slices.ContainsFunc(cfg.Routes, func(r config.Route) bool { return r.Kafka.TopicPattern != "" }) {
		return nil
	}
	for _, link := range cfg.Links(nil) {
		topics = append(topics, link.KafkaTopic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// divideBudget gives each direction half if both run, so that neither's outage stops the other.
func (b *Bridge) divideBudget() {
	share := b.budget
	if slices.ContainsFunc(b.routes, func(r *route) bool { return r.direction != b.routes[0].direction }) {
		share /= 2
	}
	b.allowance = &allowance{total: share * 3 / 4} // the rest is for the batches made of those messages
	b.publisher = newPublisher(b, share)
	b.fetcher = fetch.New(b.kafka, b.topology, fetch.Limits{Room: b.publisher.room, MaxBatch: int(min(max(2*b.budget, 64<<20), 1<<30))})
	b.closers = append(b.closers, b.publisher.close, b.fetcher.Close)
}

// Run moves records until ctx ends, then drains for up to the drain timeout, commits and returns.
// Outages and misconfigurations do not end it: they show in Status and the log. It can be called once.
// It fails at the start on a broker older than Kafka 2.4.
func (b *Bridge) Run(ctx context.Context) error {
	if b.started.Swap(true) {
		return errors.New("a bridge can run only once")
	}
	defer b.close()
	b.log.Info("starting", zap.Int64("memory_budget", b.budget))

	// Leaders can move during a drain, so the watcher outlives ctx.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	watched := make(chan struct{})
	ctx, refuse := context.WithCancel(ctx)
	defer refuse()
	var refusal error
	supervisor := newSupervisor(ctx, b)
	go func() {
		defer close(watched)
		b.topology.Run(watching, b.config.Kafka.RefreshInterval, func(view *topology.View, err error) {
			if _, old := errors.AsType[*topology.TooOldError](err); old && view.Topics == nil {
				refusal = err
				refuse()
			}
			supervisor.observe(view, err)
		})
	}()

	<-ctx.Done()
	b.draining.Store(true)
	b.log.Info("draining", zap.Duration("drain_timeout", b.config.DrainTimeout))
	supervisor.wait()
	stopWatching()
	<-watched
	b.log.Info("stopped")
	return refusal
}

func (b *Bridge) close() {
	for _, release := range slices.Backward(b.closers) {
		release()
	}
}

// Status reports on every route. It is safe to call at any time, also during Run.
func (b *Bridge) Status() health.Status {
	status := health.Status{MemoryBudget: b.budget, Draining: b.draining.Load()}
	for _, r := range b.routes {
		progress := r.progress()
		status.MemoryUsed += progress.held
		status.Routes = append(status.Routes, r.status(progress))
	}
	return status
}
