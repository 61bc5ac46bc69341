// Package harness runs the built binary between a Kafka cluster and the sandbox's Pub/Sub, and talks to both
// through their real clients. It uses nothing that moves or translates records in the product.
//
// It is for tests that see the product only from outside, and that must also pass on Apache Kafka.
// Tests that call the product's Go code use internal/sandbox/rig.
package harness

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A Runner starts the binary between one test's Kafka and Pub/Sub. All that it makes ends with the test,
// so tests can run in parallel.
type Runner struct {
	Brokers []string
	// StateTopic is the name that Config gives the bridge. It exists only after CreateStateTopic.
	StateTopic string
	Kafka      *kgo.Client
	Admin      *kadm.Client

	PubSub *pubsub.Client
	// Server is the Pub/Sub server itself, for faults and inspection. It is nil after NewAt.
	Server *pubsubd.Server
	// MayBreakLimits excuses requests that Pub/Sub refuses as invalid. Otherwise one fails the test.
	MayBreakLimits bool

	t            testing.TB
	kafkaOptions []kgo.Opt
	pubsubAddr   string
	// prefix marks the test's topics and groups on a cluster that is not its own.
	prefix string
}

// New sets up a runner on kfake, or on the cluster that BrokersVariable names.
func New(t testing.TB) *Runner {
	t.Helper()
	return onAnyKafka(t).serve(pubsubd.Options{})
}

// NewRough is New with a Pub/Sub that is as rough as the service. Tests of a handover use it.
func NewRough(t testing.TB) *Runner {
	t.Helper()
	return onAnyKafka(t).serve(pubsubd.Options{Rough: true})
}

// NewOn sets up a runner on a cluster that the test has to itself. The options go to the test's Kafka clients.
func NewOn(t testing.TB, brokers []string, options ...kgo.Opt) *Runner {
	t.Helper()
	return newRunner(t, brokers, "", options).serve(pubsubd.Options{})
}

// NewAt sets up a runner on a cluster that tests share, and a Pub/Sub that runs in another process.
// It has no Server, so the helpers that make topics there or look at a backlog do not work.
func NewAt(t testing.TB, brokers []string, pubsubAddr string) *Runner {
	t.Helper()
	return onSharedKafka(t, brokers).connect(pubsubAddr)
}

func onAnyKafka(t testing.TB) *Runner {
	t.Helper()
	if brokers := os.Getenv(BrokersVariable); brokers != "" {
		return onSharedKafka(t, strings.Split(brokers, ","))
	}
	cluster := rig.Cluster(t, kfake.NumBrokers(3), kfake.GroupMinSessionTimeout(time.Second))
	return newRunner(t, cluster.ListenAddrs(), "", nil)
}

func onSharedKafka(t testing.TB, brokers []string) *Runner {
	t.Helper()
	r := newRunner(t, brokers, fmt.Sprintf("e2e-%08x-", rand.Uint32()), nil)
	t.Cleanup(r.cleanKafka)
	return r
}

func newRunner(t testing.TB, brokers []string, prefix string, options []kgo.Opt) *Runner {
	t.Helper()
	r := &Runner{t: t, Brokers: brokers, prefix: prefix, kafkaOptions: options}
	r.StateTopic = r.Name("_topicferry")
	r.Kafka = r.KafkaClient()
	r.Admin = kadm.NewClient(r.Kafka)
	// A slow creation that timed out would be tried again, and find its topics there.
	r.Admin.SetTimeoutMillis(int32(Timeout.Milliseconds()))
	return r
}

// serve gives the runner a Pub/Sub server of its own.
func (r *Runner) serve(options pubsubd.Options) *Runner {
	r.t.Helper()
	var err error
	r.Server, err = pubsubd.Start(options)
	must(r.t, err, "start Pub/Sub")
	r.t.Cleanup(func() {
		r.Server.Close()
		if violations := r.Server.Violations(); len(violations) > 0 && !r.MayBreakLimits {
			r.t.Errorf("%d requests broke a rule of Pub/Sub, first %v", len(violations), violations[0])
		}
	})
	return r.connect(r.Server.Addr())
}

func (r *Runner) connect(pubsubAddr string) *Runner {
	r.t.Helper()
	client, err := pubsub.NewClient(context.Background(), sandbox.Project,
		option.WithEndpoint(pubsubAddr),
		option.WithoutAuthentication(),
		option.WithTelemetryDisabled(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())))
	must(r.t, err, "make a Pub/Sub client")
	r.t.Cleanup(func() { client.Close() })
	r.PubSub, r.pubsubAddr = client, pubsubAddr
	return r
}

// Config writes a configuration file and returns its path. The text is YAML with fmt verbs.
// The brokers, state topic, project and a free HTTP port are filled in wherever it leaves them out.
func (r *Runner) Config(format string, args ...any) string {
	r.t.Helper()
	defaults := fmt.Sprintf(`
kafka: {brokers: [%q], state_topic: %q}
pubsub: {project: %q}
http: {listen: "127.0.0.1:0"}
`, r.Brokers[0], r.StateTopic, sandbox.Project)
	path := filepath.Join(r.t.TempDir(), "topicferry.yaml")
	must(r.t, os.WriteFile(path, rig.FillIn(r.t, fmt.Sprintf(format, args...), defaults), 0o600), "write the config")
	return path
}

// Name makes the name of a Kafka topic or group unique on the cluster, and has it deleted with the test.
func (r *Runner) Name(name string) string { return r.prefix + name }

// owns reports whether a topic or group is this test's. The prefix may stand anywhere in the name,
// because the bridge's default group has its topic's name in the middle.
func (r *Runner) owns(name string) bool { return strings.Contains(name, r.prefix) }

// background runs work until the test ends, and waits for it before closing what it uses.
func (r *Runner) background(work func(context.Context)) {
	var working sync.WaitGroup
	working.Go(func() { work(r.t.Context()) })
	r.t.Cleanup(working.Wait)
}
