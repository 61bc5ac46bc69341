package bridge_test

import (
	"context"
	"errors"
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
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

const patience = time.Minute

func TestMain(m *testing.M) {
	// These tests mostly wait, for commits and leases. -parallel still overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// A rig is a sandbox with an application's clients, and a record of what reached Pub/Sub.
type rig struct {
	*sandbox.Sandbox
	t     *testing.T
	kafka *kgo.Client
	admin *kadm.Client
	// pubsubAddr is where bridges are pointed.
	pubsubAddr string

	mu        sync.Mutex
	published map[string][]*pubsubpb.PubsubMessage
}

func newRig(t *testing.T, pubsub pubsubd.Options, kafka ...kfake.Opt) *rig {
	t.Parallel()
	box, err := sandbox.Start(sandbox.Options{PubSub: pubsub, Kafka: append(kafka, kfake.GroupMinSessionTimeout(time.Second))})
	must(t, err)
	r := &rig{Sandbox: box, t: t, pubsubAddr: box.PubSubAddr(), published: map[string][]*pubsubpb.PubsubMessage{}}
	r.kafka = r.client(kgo.ProducerBatchMaxBytes(16<<20), kgo.ProducerBatchCompression(kgo.NoCompression()))
	r.admin = kadm.NewClient(r.kafka)
	box.PubSub.Observe(func(topic string, m *pubsubpb.PubsubMessage) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.published[topic] = append(r.published[topic], m)
	})
	t.Cleanup(func() {
		if violations := box.PubSub.Violations(); len(violations) > 0 {
			t.Errorf("requests broke Pub/Sub's limits: %v", violations[0])
		}
		box.Close()
	})
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.KafkaBrokers()...))...)
	must(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

// pair makes a Kafka topic, and a Pub/Sub topic and subscription, all of one name.
func (r *rig) pair(name string, partitions int32, configs ...string) {
	settings := map[string]string{"max.message.bytes": "20000000"}
	for _, setting := range configs {
		key, value, _ := strings.Cut(setting, "=")
		settings[key] = value
	}
	must(r.t, r.Kafka.CreateTopic(name, partitions, settings))
	must(r.t, r.CreatePubSubTopic(name))
	must(r.t, r.CreateSubscription(name, name))
}

func (r *rig) deletePubSubTopic(name string) {
	conn, err := grpc.NewClient(r.PubSubAddr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(r.t, err)
	_, err = pubsubpb.NewPublisherClient(conn).DeleteTopic(r.t.Context(), &pubsubpb.DeleteTopicRequest{Topic: sandbox.TopicName(name)})
	must(r.t, errors.Join(err, conn.Close()))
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

func (r *rig) produce(all []*kgo.Record) []*kgo.Record {
	r.t.Helper()
	must(r.t, r.kafka.ProduceSync(r.t.Context(), all...).FirstErr())
	return all
}

func (r *rig) publish(all []*kgo.Record) {
	r.t.Helper()
	for _, record := range all {
		must(r.t, r.PubSub.Publish(sandbox.TopicName(record.Topic), &pubsubpb.PubsubMessage{OrderingKey: string(record.Key), Data: record.Value}))
	}
}

func (r *rig) messages(topic string) []*pubsubpb.PubsubMessage {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.published[sandbox.TopicName(topic)])
}

func (r *rig) inPubSub(topic string) (all []*kgo.Record) {
	for _, m := range r.messages(topic) {
		all = append(all, &kgo.Record{Key: []byte(m.Attributes["key"]), Value: m.Data})
	}
	return all
}

func (r *rig) kafkaSize(topic string) (size int) {
	for _, p := range r.Kafka.PartitionInfos(topic) {
		size += int(p.HighWatermark)
	}
	return size
}

func (r *rig) inKafka(topic string) (all []*kgo.Record) {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	reader := r.client(kgo.ConsumeTopics(topic))
	defer reader.Close()
	for size := r.kafkaSize(topic); len(all) < size; {
		fetches := reader.PollFetches(ctx)
		must(r.t, fetches.Err())
		all = append(all, fetches.Records()...)
	}
	return all
}

// requireInOrder fails unless 0 to total-1, less those in except, first arrived in their keys' order. It returns the duplicates.
func (r *rig) requireInOrder(arrived []*kgo.Record, total int, except ...int) (duplicates int) {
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

func (r *rig) requireOnceInOrder(arrived []*kgo.Record, total int, except ...int) {
	r.t.Helper()
	if duplicates := r.requireInOrder(arrived, total, except...); duplicates > 0 {
		r.t.Fatalf("%d duplicates", duplicates)
	}
}

// A replica is a running bridge.
type replica struct {
	*bridge.Bridge
	rig    *rig
	config *config.Config
	logs   *observer.ObservedLogs
	stop   func()
}

var environment sync.Mutex

func (r *rig) start(settings string, routes ...string) *replica {
	r.t.Helper()
	return r.startConfig(r.parse(settings, routes...))
}

// parse takes top-level settings, and routes as YAML flow mappings.
func (r *rig) parse(settings string, routes ...string) *config.Config {
	r.t.Helper()
	cfg, err := config.Parse("test.yaml", fmt.Appendf(nil, `
kafka: {brokers: [%q], refresh_interval: 1s}
pubsub: {project: %s, ack_deadline: 10s}
defaults: {retry: {initial_backoff: 5ms, max_backoff: 100ms}}
routes: [%s]
%s`, r.KafkaBrokers()[0], sandbox.Project, strings.Join(routes, ", "), settings))
	must(r.t, err)
	return cfg
}

func (r *rig) startConfig(cfg *config.Config) *replica {
	core, logs := observer.New(zap.InfoLevel)
	environment.Lock()
	must(r.t, os.Setenv("PUBSUB_EMULATOR_HOST", r.pubsubAddr)) // t.Setenv refuses parallel tests
	b, err := bridge.New(context.Background(), cfg, bridge.Options{Logger: zap.New(core)})
	environment.Unlock()
	must(r.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- b.Run(ctx) }()
	running := &replica{Bridge: b, rig: r, config: cfg, logs: logs, stop: sync.OnceFunc(func() {
		cancel()
		must(r.t, <-done)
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
	b.rig.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			for _, route := range b.Status().Routes {
				route.Latency = health.Histogram{}
				b.rig.t.Logf("%+v", route)
			}
			b.rig.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (b *replica) route(i int) health.RouteStatus { return b.Status().Routes[i] }

// awaitSettled waits until a route has delivered or dead-lettered so many records.
// Only a stall runs out of patience, not a slow machine.
func (b *replica) awaitSettled(route, count int) {
	b.rig.t.Helper()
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
	b.rig.t.Helper()
	b.await(fmt.Sprintf("the route is %s because of %q", state, text), func() bool {
		return slices.ContainsFunc(b.route(route).Problems, func(p health.Problem) bool {
			found = p
			return p.State == state && strings.Contains(p.Cause, text) && p.Cure != ""
		})
	})
	return found
}

func (b *replica) awaitHealthy(route int) {
	b.rig.t.Helper()
	b.await("the route is running", func() bool { return b.route(route).State == health.Running })
}

// awaitRetries waits for more failed attempts, which is how a test knows that nothing else is going to happen.
func (b *replica) awaitRetries(more int64) {
	b.rig.t.Helper()
	target := b.route(0).Retries + more
	b.await("the first route has retried", func() bool { return b.route(0).Retries >= target })
}

func (b *replica) committed(partition int32) int64 {
	link := b.config.Links(nil)[0]
	offsets, _ := b.rig.admin.FetchOffsets(b.rig.t.Context(), link.Group) // the group may not exist yet
	if offset, ok := offsets.Lookup(link.KafkaTopic, partition); ok {
		return offset.At
	}
	return -1
}
