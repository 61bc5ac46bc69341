package main

import (
	"context"
	"errors"
	"net"
	"runtime/debug"
	"time"

	"github.com/topicferry/topicferry/bench/internal/benchkafka"
	"github.com/topicferry/topicferry/bench/internal/benchpubsub"
	"github.com/topicferry/topicferry/bench/internal/wan"
	"github.com/topicferry/topicferry/bench/internal/workload"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox"
)

// callDelay is how long every call to Pub/Sub takes.
const callDelay = 20 * time.Millisecond

// scenario is what a bridge is given to do.
type scenario struct {
	direction config.Direction
	ordering  string
	routes    int
	// brokers is how many kfake has.
	brokers int
	// backlog is what each route has to move, in each of its directions.
	backlog workload.Backlog
	pubsub  benchpubsub.Options
	// distance, if set, is the delay each way to Kafka and to Pub/Sub, which then both need TLS.
	distance time.Duration
	// live starts with empty sources, which the job feeds.
	live bool
	// firstPartition is the first to be filled. 1 leaves out the hot partition's records, which are never waited for.
	firstPartition int
	// settings are YAML documents that are merged into topicferry's config, and baselineFlags are added to the baseline's.
	settings, baselineFlags []string
}

// newScenario is one route with default settings and the common workload.
func newScenario(direction config.Direction, records int) scenario {
	return scenario{
		direction: direction, ordering: "key", routes: 1, brokers: 3,
		backlog: workload.Backlog{Records: records, Partitions: partitions, ValueSize: valueSize, Keys: commonKeys},
		pubsub:  benchpubsub.Options{Delay: callDelay},
	}
}

func (sc scenario) readsKafka() bool  { return sc.direction != config.ToKafka }
func (sc scenario) writesKafka() bool { return sc.direction != config.ToPubSub }

// storage is the least that kfake can keep while the bridge still reads what it would from a real cluster.
func (sc scenario) storage() benchkafka.Storage {
	switch {
	case sc.live || sc.direction == config.Both || sc.backlog.Compressible || sc.backlog.Text:
		return benchkafka.Stored
	case sc.readsKafka():
		return benchkafka.Generated
	default:
		return benchkafka.Discarded
	}
}

// fixture is a scenario's Kafka side. It is filled once, and every run reads it with a new group.
type fixture struct {
	scenario
	suite  *suite
	kafka  *benchkafka.Cluster
	topics []string
	// network is nil unless the scenario has a distance.
	network *wan.Network
	// backlogBytes is the size of the backlog in Kafka.
	backlogBytes int
	// pprofAddr, once set, is where topicferry serves profiles.
	pprofAddr string
}

// withFixture sets a scenario up for use, and takes it down afterwards.
func (s *suite) withFixture(ctx context.Context, sc scenario, use func(*fixture) error) (err error) {
	f := &fixture{scenario: sc, suite: s}
	debug.FreeOSMemory() // so that the previous fixture's garbage is not collected during a run
	var wrap func(net.Conn) net.Conn
	if sc.distance > 0 {
		f.network, err = wan.New(s.dir, sc.distance)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, f.network.Close()) }()
		wrap = f.network.Wrap
		f.pubsub.Network = func(listener net.Listener) net.Listener { return sandbox.WrapConns(listener, wrap) }
	}
	f.kafka, err = benchkafka.OpenBehind(wrap, s.brokers, sc.brokers, sc.backlog, sc.storage())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.kafka.Close()) }()
	f.topics, err = f.kafka.CreateTopics(ctx, "t", sc.routes)
	if err != nil {
		return err
	}
	if sc.readsKafka() && !sc.live {
		f.backlogBytes, err = f.kafka.Fill(ctx, f.topics, sc.firstPartition)
		if err != nil {
			return err
		}
	}
	return use(f)
}

// runOnce sets a scenario up for a single run of topicferry.
func (s *suite) runOnce(ctx context.Context, sc scenario, drive func(context.Context, *run) error) (result sample, err error) {
	err = s.withFixture(ctx, sc, func(f *fixture) (err error) {
		result, err = f.run(ctx, topicferry, drive)
		return err
	})
	return result, err
}
