package rig_test

import (
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

var _ rig.T = (*rapid.T)(nil)

const variable = "PUBSUB_EMULATOR_HOST"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRecordsReadsPastATrimmedStartAndAClosingMarker(t *testing.T) {
	r := rig.Start(t, rig.Options{Secured: true})
	r.KafkaTopic("orders", 3)
	produces := rig.CountRequests[*kmsg.ProduceRequest](r.Kafka)
	r.Produce(&kgo.Record{Topic: "orders", Value: []byte("trimmed")})
	r.Produce(&kgo.Record{Topic: "orders", Value: []byte("a")})
	rig.Equal(t, "produce requests", produces.Load(), 2)
	rig.Must(t, r.Kafka.DeleteRecords("orders", 0, 1))
	writer := r.NewClient(kgo.TransactionalID("writer"))
	rig.Must(t, writer.BeginTransaction())
	rig.Must(t, writer.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Partition: 2, Value: []byte("b")}).FirstErr())
	rig.Must(t, writer.EndTransaction(t.Context(), kgo.TryCommit))

	var values string
	for _, record := range r.Records("orders") {
		values += string(record.Value)
	}
	rig.Equal(t, "values", values, "ab")
}

func TestGroups(t *testing.T) {
	r := rig.New(t)
	r.KafkaTopic("orders", 3)
	rig.Equal(t, "offsets of no group", fmt.Sprint(r.Committed("billing", "orders")), "[-1 -1 -1]")
	r.Commit("billing", "orders", 4, -1, 0)
	r.Join("billing", "orders")
	rig.Equal(t, "offsets", fmt.Sprint(r.Committed("billing", "orders")), "[4 -1 0]")
	rig.Equal(t, "members", len(r.Kafka.GroupInfo("billing").Members), 1)
}

func TestDrainTakesLeasedMessagesToo(t *testing.T) {
	r := rig.New(t)
	r.PubSubTopic("orders")
	r.Subscription("billing", "orders")
	for _, data := range []string{"a", "b", "c"} {
		r.Publish("orders", &pubsubpb.PubsubMessage{OrderingKey: "k", Data: []byte(data)})
	}
	r.Ack("billing", r.Pull("billing", 2)[0])
	drained, published := r.Drain("billing"), r.Published("orders")
	if len(drained) != 2 || len(published) != 3 || drained[0].GetMessageId() != published[1].GetMessageId() {
		t.Errorf("drained %v of %v", drained, published)
	}
}

func TestConfigFillsInOnlyWhatIsLeftOut(t *testing.T) {
	r := rig.Start(t, rig.Options{Secured: true})
	cfg, err := config.Load(r.ConfigFile("kafka: {state_topic: mine}", "pubsub: {project: other}"))
	rig.Must(t, err)
	rig.Equal(t, "settings", fmt.Sprintln(cfg.Kafka.Brokers, cfg.Kafka.StateTopic, cfg.Kafka.SASL.Username, cfg.PubSub.Project),
		fmt.Sprintln(r.KafkaBrokers(), "mine", "admin", "other"))
	rig.Equal(t, "project", rig.Config(t).PubSub.Project, sandbox.Project)
}

func TestTheEmulatorVariableNamesARigForAsLongAsOneRuns(t *testing.T) {
	t.Setenv(variable, "before")
	t.Run("outer", func(t *testing.T) {
		outer := rig.New(t)
		t.Run("inner", func(t *testing.T) {
			inner := rig.New(t)
			rig.Equal(t, "after the start", os.Getenv(variable), inner.PubSubAddr())
			outer.Connect(func() { rig.Equal(t, "in Connect", os.Getenv(variable), outer.PubSubAddr()) })
			inner.Connect(func() {})
		})
		rig.Equal(t, "after the inner rig", os.Getenv(variable), outer.PubSubAddr())
	})
	rig.Equal(t, "after both", os.Getenv(variable), "before")
}

// failures notes a test's errors in place of reporting them.
type failures struct {
	*testing.T
	count *int
}

func (f failures) Errorf(string, ...any) { *f.count++ }

func TestABrokenLimitFailsTheTestUnlessAllowed(t *testing.T) {
	for allowed, want := range map[bool]int{false: 1, true: 0} {
		var count int
		t.Run(fmt.Sprint(allowed), func(t *testing.T) {
			r := rig.Start(failures{t, &count}, rig.Options{AllowViolations: allowed})
			r.PubSubTopic("orders")
			empty := &pubsubpb.PublishRequest{Topic: sandbox.TopicName("orders"), Messages: []*pubsubpb.PubsubMessage{{}}}
			if _, err := r.Topics.Publish(t.Context(), empty); err == nil {
				t.Error("an empty message was accepted")
			}
		})
		rig.Equal(t, "failures", count, want)
	}
}

// Otherwise TestMain finds the goroutines that wait for kfake's lock.
func TestControlFunctionsWakeBeforeTheClusterCloses(t *testing.T) {
	var asleep atomic.Int32
	t.Run("two sleep", func(t *testing.T) {
		r := rig.New(t)
		rig.Intercept(r.Kafka, func(*kmsg.ListGroupsRequest) kmsg.Response {
			r.SleepControl(func() {
				asleep.Add(1)
				<-t.Context().Done()
				time.Sleep(50 * time.Millisecond) // stands in for a long poll that outlasts the test
			})
			asleep.Add(-1)
			return nil
		})
		for range 2 {
			broker := r.NewClient().SeedBrokers()[0]
			go func() { _, _ = broker.Request(t.Context(), kmsg.NewPtrListGroupsRequest()) }()
		}
		rig.Eventually(t, "both are asleep", func() bool { return asleep.Load() == 2 })
	})
	rig.Equal(t, "asleep after the test", asleep.Load(), 0)
}
