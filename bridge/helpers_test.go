package bridge_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, for commits and leases. -parallel still overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// A scene is the shared rig, with numbered records and bridges to run on it.
type scene struct {
	*rig.Rig
	t *testing.T
	// pubsubAddr is where bridges are pointed.
	pubsubAddr string
}

func newScene(t *testing.T, pubsub pubsubd.Options, kafka ...kfake.Opt) *scene {
	t.Parallel()
	r := rig.Start(t, rig.Options{
		PubSub: pubsub, Kafka: append(kafka, kfake.GroupMinSessionTimeout(time.Second)),
		// Keys choose their partitions, and records gather into large batches, as with an application's producer.
		Client: []kgo.Opt{kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)), kgo.ProducerLinger(10 * time.Millisecond)},
	})
	return &scene{Rig: r, t: t, pubsubAddr: r.PubSubAddr()}
}

// pair makes a Kafka topic, and a Pub/Sub topic and subscription, all of one name.
func (r *scene) pair(name string, partitions int32, configs ...string) {
	r.KafkaTopic(name, partitions, append([]string{"max.message.bytes=20000000"}, configs...)...)
	r.PubSubTopic(name)
	r.Subscription(name, name)
}

func (r *scene) deletePubSubTopic(name string) {
	_, err := r.Topics.DeleteTopic(r.t.Context(), &pubsubpb.DeleteTopicRequest{Topic: sandbox.TopicName(name)})
	rig.Must(r.t, err)
}

// A numbered value starts with its place among everything written, which is what order is judged by.
func numbered(n, size int) []byte { return fmt.Appendf(nil, "%d %s", n, strings.Repeat(" ", size)) }

func numberOf(value []byte) int {
	number, _, _ := strings.Cut(string(value[:min(len(value), 12)]), " ")
	n, _ := strconv.Atoi(number)
	return n
}

func records(topic string, from, to, keys, size int) (all []*kgo.Record) {
	for n := from; n < to; n++ {
		all = append(all, &kgo.Record{Topic: topic, Key: fmt.Append(nil, "key-", n%keys), Value: numbered(n, size)})
	}
	return all
}

func (r *scene) publish(all []*kgo.Record) {
	r.t.Helper()
	for _, record := range all {
		r.Publish(record.Topic, &pubsubpb.PubsubMessage{OrderingKey: string(record.Key), Data: record.Value})
	}
}

func (r *scene) inPubSub(topic string) (all []*kgo.Record) {
	for _, m := range r.Published(topic) {
		all = append(all, &kgo.Record{Key: []byte(m.Attributes["key"]), Value: m.Data})
	}
	return all
}

func (r *scene) kafkaSize(topic string) (size int) {
	for _, p := range r.Kafka.PartitionInfos(topic) {
		size += int(p.HighWatermark)
	}
	return size
}

// requireInOrder fails unless 0 to total-1, less those in except, first arrived in their keys' order. It returns the duplicates.
func (r *scene) requireInOrder(arrived []*kgo.Record, total int, except ...int) (duplicates int) {
	r.t.Helper()
	seen, latest := map[int]bool{}, map[string]int{}
	for _, record := range arrived {
		n := numberOf(record.Value)
		if seen[n] {
			duplicates++
			continue
		} else if n < latest[string(record.Key)] {
			r.t.Fatalf("record %d of %s arrived after %d", n, record.Key, latest[string(record.Key)])
		}
		seen[n], latest[string(record.Key)] = true, n
	}
	for n := range total {
		if seen[n] == slices.Contains(except, n) {
			r.t.Fatalf("record %d: arrived is %t", n, seen[n])
		}
	}
	return duplicates
}

func (r *scene) requireOnceInOrder(arrived []*kgo.Record, total int, except ...int) {
	r.t.Helper()
	if duplicates := r.requireInOrder(arrived, total, except...); duplicates > 0 {
		r.t.Fatalf("%d duplicates", duplicates)
	}
}

// A replica is a running bridge.
type replica struct {
	*bridge.Bridge
	scene  *scene
	config *config.Config
	logs   *observer.ObservedLogs
	stop   func()
}

func (r *scene) start(settings string, routes ...string) *replica {
	r.t.Helper()
	return r.startConfig(r.parse(settings, routes...))
}

// parse takes top-level settings, and routes as YAML flow mappings.
func (r *scene) parse(settings string, routes ...string) *config.Config {
	r.t.Helper()
	return r.Config("kafka: {refresh_interval: 1s}", "pubsub: {ack_deadline: 10s}",
		"defaults: {retry: {initial_backoff: 5ms, max_backoff: 100ms}}", "routes: ["+strings.Join(routes, ", ")+"]", settings)
}

func (r *scene) newBridge(cfg *config.Config, options bridge.Options) (b *bridge.Bridge) {
	r.Connect(func() {
		rig.Must(r.t, os.Setenv("PUBSUB_EMULATOR_HOST", r.pubsubAddr))
		var err error
		b, err = bridge.New(context.Background(), cfg, options)
		rig.Must(r.t, err)
	})
	return b
}

func (r *scene) startConfig(cfg *config.Config) *replica {
	core, logs := observer.New(zap.InfoLevel)
	b := r.newBridge(cfg, bridge.Options{Logger: zap.New(core)})
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- b.Run(ctx) }()
	running := &replica{Bridge: b, scene: r, config: cfg, logs: logs, stop: sync.OnceFunc(func() {
		cancel()
		rig.Must(r.t, <-done)
	})}
	r.t.Cleanup(running.stop)
	return running
}

func toPubSub(name, more string) string {
	return fmt.Sprintf("{name: %s, direction: to-pubsub, kafka: {topic: %[1]s}, pubsub: {topic: %[1]s}, %s}", name, more)
}

func toKafka(name, more string) string {
	return fmt.Sprintf("{name: %s, direction: to-kafka, kafka: {topic: %[1]s}, pubsub: {topic: %[1]s, subscription: %[1]s}, %s}", name, more)
}

func (b *replica) await(what string, done func() bool) {
	b.scene.t.Helper()
	if !rig.Within(rig.Timeout, done) {
		for _, route := range b.Status().Routes {
			route.Latency = health.Histogram{}
			b.scene.t.Logf("%+v", route)
		}
		b.scene.t.Fatalf("gave up waiting until %s", what)
	}
}

func (b *replica) route(i int) health.RouteStatus { return b.Status().Routes[i] }

// awaitSettled waits until a route has delivered or dead-lettered so many records.
// Only a stall runs out of time, not a slow machine.
func (b *replica) awaitSettled(route, count int) {
	b.scene.t.Helper()
	for settled := int64(0); settled < int64(count); {
		before := settled
		b.await(fmt.Sprint(count, " records are settled"), func() bool {
			status := b.route(route)
			settled = status.Delivered.Records + status.DeadLettered.Records
			return settled > before
		})
	}
}

// awaitProblem waits for a problem of that state whose cause holds text.
func (b *replica) awaitProblem(route int, state health.State, text string) (found health.Problem) {
	b.scene.t.Helper()
	b.await(fmt.Sprintf("the route is %s because of %q", state, text), func() bool {
		return slices.ContainsFunc(b.route(route).Problems, func(p health.Problem) bool {
			found = p
			return p.State == state && strings.Contains(p.Cause, text) && p.Cure != ""
		})
	})
	return found
}

func (b *replica) awaitHealthy(route int) {
	b.scene.t.Helper()
	b.await("the route is running", func() bool { return b.route(route).State == health.Running })
}

// awaitRetries waits for more failed attempts, which is how a test knows that nothing else is going to happen.
func (b *replica) awaitRetries(more int64) {
	b.scene.t.Helper()
	target := b.route(0).Retries + more
	b.await("the first route has retried", func() bool { return b.route(0).Retries >= target })
}

func (b *replica) committed(partition int32) int64 {
	link := b.config.Links(nil)[0]
	offsets, _ := b.scene.Admin.FetchOffsets(b.scene.t.Context(), link.Group) // the group may not exist yet
	if offset, ok := offsets.Lookup(link.KafkaTopic, partition); ok {
		return offset.At
	}
	return -1
}
