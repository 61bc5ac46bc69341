package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/bench/internal/child"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/provision/rights"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

const (
	// topicsPerApplication share one consumer group. Each of them gets a subscription for it.
	topicsPerApplication = 10
	fleetValueSize       = 200
	bridgeMember         = "serviceAccount:bridge@sandbox.iam.gserviceaccount.com"
	// initTimeout is init's own.
	initTimeout = 5 * time.Minute
)

// sharedGroupLine is where init names the routes' group.
var sharedGroupLine = regexp.MustCompile(`(?m)^    group: .*\n`)

// fleetShape is a cluster with many topics.
type fleetShape struct {
	topics, brokers int
	// partitions are given to the topics in turn.
	partitions []int32
	// ownGroups takes kafka.group out of the config, so that each route has a group of its own.
	ownGroups bool
}

// fleet is a sandbox with many topics, the config that init writes for them, and all that apply would make.
// Each partition starts with one record.
type fleet struct {
	fleetShape
	suite *suite
	box   *sandbox.Sandbox
	names []string
	// configPaths are init's file, and one for each --config.
	configPaths []string
	// bridgeAddr is Pub/Sub for a caller who has the rights that acl --bridge grants, and no others.
	bridgeAddr  string
	producer    *kgo.Client
	connections connectionCounter
	// produced counts records, and published those that Pub/Sub has accepted.
	produced  int
	published atomic.Int64
}

// withFleet sets a fleet up for use, and takes it down afterwards. Nothing has used the admin quota by then.
func (s *suite) withFleet(ctx context.Context, shape fleetShape, use func(*fleet) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	debug.FreeOSMemory() // the previous job's garbage
	f := &fleet{fleetShape: shape, suite: s}
	f.box, err = sandbox.Start(sandbox.Options{
		Kafka:  []kfake.Opt{kfake.NumBrokers(shape.brokers), kfake.ListenFn(f.connections.listen)},
		PubSub: pubsubd.Options{Latency: callDelay},
	})
	if err != nil {
		return err
	}
	defer f.box.Close()
	f.box.PubSub.Observe(func(string, *pubsubpb.PubsubMessage) { f.published.Add(1) })
	f.producer, err = kgo.NewClient(kgo.SeedBrokers(f.box.KafkaBrokers()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.MaxBufferedRecords(1<<20))
	if err != nil {
		return err
	}
	defer f.producer.Close()
	began := time.Now()
	for _, step := range []func(context.Context) error{f.createTopics, f.produce, f.commitApplications, f.writeConfig, f.provision} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("set up the fleet: %w", err)
		}
	}
	progress("  %d topics of %d partitions were set up in %.1f s", f.topics, f.partitionCount(), time.Since(began).Seconds())
	return use(f)
}

func (f *fleet) partitionsOf(topic int) int32 { return f.partitions[topic%len(f.partitions)] }

func (f *fleet) partitionCount() (total int) {
	for i := range f.topics {
		total += int(f.partitionsOf(i))
	}
	return total
}

func (f *fleet) createTopics(context.Context) error {
	for i := range f.topics {
		name := fmt.Sprintf("team%03d.events-%04d", i/topicsPerApplication, i)
		f.names = append(f.names, name)
		if err := f.box.CreateKafkaTopic(name, f.partitionsOf(i)); err != nil {
			return err
		}
		// kfake picks leaders at random, which would make one run's connections differ from the next one's.
		for partition := range f.partitionsOf(i) {
			if err := f.box.Kafka.MoveTopicPartition(name, partition, (int32(i)+partition)%int32(f.brokers)); err != nil {
				return err
			}
		}
	}
	return nil
}

// produce writes one more record to each partition.
func (f *fleet) produce(ctx context.Context) error { return f.produceEach(ctx, 1, fleetValueSize) }

func (f *fleet) produceEach(ctx context.Context, count, valueSize int) error {
	var records []*kgo.Record
	for i := range f.topics {
		for n := range int32(count) * f.partitionsOf(i) {
			records = append(records, f.newRecord(i, n%f.partitionsOf(i), valueSize))
		}
	}
	return f.producer.ProduceSync(ctx, records...).FirstErr()
}

// newRecord counts the record as produced. Each partition has one key.
func (f *fleet) newRecord(topic int, partition int32, valueSize int) *kgo.Record {
	f.produced++
	return &kgo.Record{
		Topic: f.names[topic], Partition: partition, Key: fmt.Appendf(nil, "key-%d", partition), Value: fmt.Appendf(nil, "%0*d", valueSize, f.produced),
	}
}

// commitApplications gives each topic a consumer group for init to find.
func (f *fleet) commitApplications(ctx context.Context) error {
	for first := 0; first < f.topics; first += topicsPerApplication {
		var offsets kadm.Offsets
		for i := first; i < min(first+topicsPerApplication, f.topics); i++ {
			for partition := range f.partitionsOf(i) {
				offsets.AddOffset(f.names[i], partition, 1, -1)
			}
		}
		if err := kadm.NewClient(f.producer).CommitAllOffsets(ctx, fmt.Sprintf("app%03d", first/topicsPerApplication), offsets); err != nil {
			return err
		}
	}
	return nil
}

// newFilePrefix numbers the files of one process.
func (f *fleet) newFilePrefix(name string) string {
	f.suite.started++
	return filepath.Join(f.suite.dir, fmt.Sprintf("%03d-%s", f.suite.started, name))
}

func (f *fleet) writeConfig(ctx context.Context) error {
	prefix := f.newFilePrefix("init")
	path := prefix + ".yaml"
	process, err := child.Start(ctx, prefix+".log", f.box.PubSubAddr(), f.suite.binary,
		"init", "--brokers", f.box.KafkaBrokers()[0], "--project", sandbox.Project, "--region", "us-east1", "--out", path, "--yes")
	if err != nil {
		return err
	}
	if _, err := process.Wait(initTimeout); err != nil {
		return fmt.Errorf("init: %w\n%s", err, process.LogTail(8))
	}
	f.configPaths = []string{path}
	if f.ownGroups {
		text, readErr := os.ReadFile(path)
		err = errors.Join(readErr, os.WriteFile(path, sharedGroupLine.ReplaceAll(text, nil), 0o600))
	}
	for i, yaml := range f.suite.extraConfig {
		f.configPaths = append(f.configPaths, fmt.Sprintf("%s-extra%d.yaml", prefix, i))
		err = errors.Join(err, os.WriteFile(f.configPaths[i+1], []byte(yaml), 0o600))
	}
	return err
}

// configFlags give a command the fleet's config.
func (f *fleet) configFlags() (flags []string) {
	for _, path := range f.configPaths {
		flags = append(flags, "--config", path)
	}
	return flags
}

// provision makes what apply would, inside the servers: apply keeps to the admin quota, and would take over a minute.
func (f *fleet) provision(context.Context) error {
	cfg, err := config.Load(f.configPaths...)
	if err != nil {
		return err
	}
	cluster := provision.Cluster{Topics: map[string]provision.ClusterTopic{}}
	for i, name := range f.names {
		cluster.Topics[name] = provision.ClusterTopic{Partitions: f.partitionsOf(i)}
	}
	desired := provision.Desire(cfg, cluster)
	if len(desired.Topics) != f.topics || len(desired.Subscriptions) != f.topics {
		return fmt.Errorf("the config has %d topics and %d subscriptions, not %d of each", len(desired.Topics), len(desired.Subscriptions), f.topics)
	}
	links := cfg.Links(f.names)
	if f.ownGroups && links[0].Group == links[1].Group {
		return errors.New("the routes still share the group that init wrote")
	}
	for _, topic := range desired.KafkaTopics {
		err = errors.Join(err, f.box.Kafka.CreateTopic(topic.Name, max(topic.Partitions, 1), topic.Configs))
	}
	for _, topic := range desired.Topics {
		err = errors.Join(err, f.box.PubSub.CreateTopic(&pubsubpb.Topic{
			Name: topic.Name, Labels: topic.LabelsAtCreation(), MessageRetentionDuration: durationpb.New(topic.Retention),
		}))
	}
	for _, subscription := range desired.Subscriptions {
		err = errors.Join(err, f.box.PubSub.CreateSubscription(subscription.AtCreation()))
	}
	for _, right := range rights.Of(cfg, links).PubSub {
		err = errors.Join(err, f.box.PubSub.Grant(right.Resource, right.Role, bridgeMember))
	}
	if err != nil {
		return err
	}
	f.bridgeAddr, err = f.box.PubSub.ListenAs(bridgeMember)
	return err
}

// awaitPublished waits until Pub/Sub has as many records as Kafka.
func (f *fleet) awaitPublished(ctx context.Context) error {
	return f.suite.awaitCount(ctx, "publish", f.produced, func() int { return int(f.published.Load()) })
}

// connectionCounter counts the connections that brokers accept after begin.
type connectionCounter struct {
	mu                   sync.Mutex
	counting             bool
	open, peak, accepted int
}

func (c *connectionCounter) begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counting = true
}

func (c *connectionCounter) counts() (open, peak, accepted int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open, c.peak, c.accepted
}

func (c *connectionCounter) listen(network, address string) (net.Listener, error) {
	listener, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	return sandbox.WrapConns(listener, c.count), nil
}

func (c *connectionCounter) count(conn net.Conn) net.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.counting {
		return conn
	}
	c.open++
	c.accepted++
	c.peak = max(c.peak, c.open)
	return countedConn{conn, sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.open--
	})}
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
