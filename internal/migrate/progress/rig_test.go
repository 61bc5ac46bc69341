package progress

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"go.uber.org/goleak"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/store/state"
)

const (
	// patience bounds a hang and says nothing about speed.
	patience = time.Minute
	// tomorrow is past the quiet period of whatever happens in a test.
	tomorrow = DefaultQuietPeriod + time.Hour

	ordersRoute = `{name: orders, direction: both, kafka: {topic: orders}, pubsub: {topic: orders, subscription: ferry},
		consumers: [{group: billing, subscription: billing}]}`
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rig struct {
	t      *testing.T
	box    *sandbox.Sandbox
	client *kgo.Client
	admin  *kadm.Client
	cfg    *config.Config
	// ahead is added to the clock of a look.
	ahead time.Duration
}

func newRig(t *testing.T) *rig {
	box, err := sandbox.Start(sandbox.Options{Kafka: []kfake.Opt{
		kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", "admin", "secret"), kfake.User("PLAIN", "guest", "secret"),
	}})
	must(t, err)
	t.Cleanup(box.Close)
	t.Setenv("PUBSUB_EMULATOR_HOST", box.PubSubAddr())
	r := &rig{t: t, box: box}
	r.client = r.newClient()
	r.admin = kadm.NewClient(r.client)
	r.configure("admin", ordersRoute)
	must(t, box.CreateKafkaTopic("orders", 1))
	must(t, box.CreateKafkaTopic(r.cfg.Kafka.StateTopic, 1))
	must(t, box.CreatePubSubTopic("orders"))
	must(t, box.CreateSubscription("ferry", "orders"))
	must(t, box.CreateSubscription("billing", "orders"))
	return r
}

// newSettledRig has a topic that can be retired: its records are copied and a day old, and its group is cut over.
func newSettledRig(t *testing.T) *rig {
	r := newRig(t)
	r.produce(3, time.Now())
	r.copyAll(3)
	r.commit("billing", 3)
	r.handOver(state.OnPubSub, 3)
	r.ahead = tomorrow
	r.expect(Retirable, No, Yes, "")
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) configure(user string, routes ...string) {
	r.t.Helper()
	var err error
	r.cfg, err = config.Parse("test", fmt.Appendf(nil,
		"{kafka: {brokers: [%q], sasl: {mechanism: plain, username: %s, password: secret}}, pubsub: {project: %s}, routes: [%s]}",
		r.box.KafkaBrokers()[0], user, sandbox.Project, strings.Join(routes, ", ")))
	must(r.t, err)
}

func (r *rig) newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.box.KafkaBrokers()...), kgo.DefaultProduceTopic("orders"),
		kgo.FetchMaxWait(50*time.Millisecond), kgo.SASL(plain.Auth{User: "admin", Pass: "secret"}.AsMechanism()))...)
	must(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

func (r *rig) produce(count int, stamp time.Time) {
	r.t.Helper()
	var records []*kgo.Record
	for range count {
		records = append(records, &kgo.Record{Key: []byte("k"), Value: []byte("from Kafka"), Timestamp: stamp})
	}
	must(r.t, r.client.ProduceSync(r.t.Context(), records...).FirstErr())
}

func (r *rig) publish(count int) {
	r.t.Helper()
	for range count {
		must(r.t, r.box.PubSub.Publish(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{OrderingKey: "k", Data: []byte("from Pub/Sub")}))
	}
}

func (r *rig) commit(group string, offset int64) {
	r.t.Helper()
	must(r.t, r.admin.CommitAllOffsets(r.t.Context(), group, kadm.Offsets{"orders": {0: {Topic: "orders", At: offset, LeaderEpoch: -1}}}))
}

// join adds a member to a group, which commits nothing.
func (r *rig) join(group string, options ...kgo.Opt) *kgo.Client {
	r.t.Helper()
	client := r.newClient(append(options, kgo.ConsumerGroup(group), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))...)
	r.eventually("group "+group+" has a member", func() bool {
		_, generation := client.GroupMetadata()
		return generation > 0 && len(r.assigned(group)) > 0
	})
	return client
}

func (r *rig) assigned(group string) []string {
	classic, _ := r.admin.DescribeGroups(r.t.Context(), group)
	modern, _ := r.admin.DescribeConsumerGroups(r.t.Context(), group)
	return append(classic.AssignedPartitions().Topics(), modern.AssignedPartitions().Topics()...)
}

func (r *rig) handOver(phase state.Phase, offset int64) {
	r.t.Helper()
	r.store(state.Handover{Group: "billing", Phase: phase, Time: time.Now(), Topics: []state.HandoverTopic{{Name: "orders", Offsets: []int64{offset}}}})
}

func (r *rig) store(handover state.Handover) {
	r.t.Helper()
	kafka, err := kafka.NewDialer(r.cfg.Kafka, nil)
	must(r.t, err)
	store, err := state.Open(kafka, r.cfg.Kafka)
	must(r.t, err)
	defer store.Close()
	must(r.t, state.Handovers.Put(r.t.Context(), store, map[string]state.Handover{sandbox.SubscriptionName("billing"): handover}))
}

func (r *rig) runBridge() (stop func()) {
	r.t.Helper()
	b, err := bridge.New(r.t.Context(), r.cfg, bridge.Options{})
	must(r.t, err)
	ctx, cancel := context.WithCancel(r.t.Context())
	ended := make(chan error)
	go func() { ended <- b.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			r.t.Error(err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) awaitBridge() {
	r.t.Helper()
	r.eventually("the bridge has caught up", func() bool {
		if r.box.PubSub.Backlog(sandbox.SubscriptionName("ferry")) > 0 {
			return false
		}
		found := r.look()
		return found.Lag != nil && *found.Lag == 0
	})
}

func (r *rig) copyAll(records int) {
	r.t.Helper()
	defer r.runBridge()()
	r.eventually("Pub/Sub has the records", func() bool { return r.box.PubSub.Backlog(sandbox.SubscriptionName("billing")) >= records })
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

var ordersOnly = Options{Routes: []string{"orders"}, QuietPeriod: DefaultQuietPeriod, Timeout: patience}

func (r *rig) look() Topic {
	r.t.Helper()
	report := lookAt(r.t.Context(), r.cfg, ordersOnly, time.Now().Add(r.ahead))
	if len(report.Topics) != 1 {
		r.t.Fatalf("the report is %+v", report)
	}
	return report.Topics[0]
}

// expect wants the words in the next step, or among the reasons.
func (r *rig) expect(phase Phase, writing, retire Answer, words string) Topic {
	r.t.Helper()
	got := r.look()
	text := got.Next + strings.Join(got.Retire.Reasons, "; ")
	if got.Phase != phase || got.Producers.Writing != writing || got.Retire.Answer != retire || !strings.Contains(text, words) {
		r.t.Fatalf("want %s, writing %s, retire %s and %q; got %+v", phase, writing, retire, words, got)
	}
	return got
}
