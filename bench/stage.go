package main

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/topicferry/topicferry/bench/internal/kafkarig"
	"github.com/topicferry/topicferry/bench/internal/pubsubrig"
	"github.com/topicferry/topicferry/bench/internal/workload"
	"github.com/topicferry/topicferry/config"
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
	pubsub  pubsubrig.Options
	// live starts with empty sources, which the job feeds.
	live bool
	// emptyHotPartition leaves out the hot partition's records, which are never waited for.
	emptyHotPartition bool
}

// newScenario is one route with default settings and the common workload.
func newScenario(direction config.Direction, records int) scenario {
	return scenario{
		direction: direction, ordering: "key", routes: 1, brokers: 3,
		backlog: workload.Backlog{Records: records, Partitions: partitions, ValueSize: valueSize, Keys: commonKeys},
		pubsub:  pubsubrig.Options{Delay: callDelay},
	}
}

func (sc scenario) readsKafka() bool  { return sc.direction != config.ToKafka }
func (sc scenario) writesKafka() bool { return sc.direction != config.ToPubSub }

// storage is the least that kfake can keep while the bridge still reads what it would from a real cluster.
func (sc scenario) storage() kafkarig.Storage {
	switch {
	case sc.live || sc.direction == config.Both || sc.backlog.Compressible:
		return kafkarig.Stored
	case sc.readsKafka():
		return kafkarig.Generated
	default:
		return kafkarig.Discarded
	}
}

// stage is a scenario's Kafka side. It is filled once, and every run reads it with a new group.
type stage struct {
	scenario
	suite  *suite
	kafka  *kafkarig.Cluster
	topics []string
	// backlogBytes is the size of the backlog in Kafka.
	backlogBytes int
}

// onStage sets a scenario up for use, and takes it down afterwards.
func (s *suite) onStage(ctx context.Context, sc scenario, use func(*stage) error) (err error) {
	st := &stage{scenario: sc, suite: s}
	debug.FreeOSMemory() // the last stage's garbage is not to be collected during a run
	st.kafka, err = kafkarig.Open(s.brokers, sc.brokers, sc.backlog, sc.storage())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, st.kafka.Close()) }()
	st.topics, err = st.kafka.CreateTopics(ctx, "t", sc.routes)
	if err != nil {
		return err
	}
	if sc.readsKafka() && !sc.live {
		firstPartition := 0
		if sc.emptyHotPartition {
			firstPartition = 1
		}
		st.backlogBytes, err = st.kafka.Fill(ctx, st.topics, firstPartition)
		if err != nil {
			return err
		}
	}
	return use(st)
}

// runOnce sets a scenario up for a single run of topicferry.
func (s *suite) runOnce(ctx context.Context, sc scenario, drive func(context.Context, *run) error) (result sample, err error) {
	err = s.onStage(ctx, sc, func(st *stage) (err error) {
		result, err = st.run(ctx, topicferry{}, drive)
		return err
	})
	return result, err
}
