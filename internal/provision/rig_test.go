package provision

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kfake"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/store/state"
)

const (
	agent      = "serviceAccount:service-42@gcp-sa-pubsub.iam.gserviceaccount.com"
	publisher  = "roles/pubsub.publisher"
	subscriber = "roles/pubsub.subscriber"

	// ordersRoute needs every kind of action.
	ordersRoute = `
routes:
  - name: orders
    direction: both
    kafka: {topic: orders}
    pubsub: {topic: orders, subscription: ferry}
    dead_letter: {kafka_topic: orders.dead}
    consumers:
      - {group: billing, subscription: billing, dead_letter: {pubsub_topic: dead}, push: {endpoint: 'https://billing.example/?token=secret'}}
`
)

var topicName, subscriptionName = sandbox.TopicName, sandbox.SubscriptionName

type rig struct {
	*sandbox.Sandbox
	t *testing.T

	mu    sync.Mutex
	calls map[string]int
	// underWay and mostAtOnce count the calls of the rig's admins.
	underWay, mostAtOnce int
}

type gaugedPool struct {
	*pubsub.Pool
	rig *rig
}

func (g gaugedPool) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	g.add(1)
	defer g.add(-1)
	return g.Pool.Invoke(ctx, method, request, reply, options...)
}

func (g gaugedPool) add(calls int) {
	g.rig.mu.Lock()
	defer g.rig.mu.Unlock()
	g.rig.underWay += calls
	g.rig.mostAtOnce = max(g.rig.mostAtOnce, g.rig.underWay)
}

func newRig(t *testing.T, kafka ...kfake.Opt) *rig {
	t.Helper()
	box, err := sandbox.Start(sandbox.Options{Kafka: kafka})
	check(t, err)
	t.Cleanup(func() {
		box.Close()
		if violations := box.PubSub.Violations(); len(violations) > 0 {
			t.Errorf("broke a rule of Pub/Sub: %v", violations)
		}
	})
	t.Setenv("PUBSUB_EMULATOR_HOST", box.PubSubAddr())
	return &rig{Sandbox: box, t: t}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, broker, text string) *config.Config {
	t.Helper()
	if !strings.Contains("\n"+text, "\npubsub:") {
		text += "\npubsub: {project: sandbox, project_number: 42}"
	}
	if !strings.Contains("\n"+text, "\nkafka:") {
		text += fmt.Sprintf("\nkafka: {brokers: [%q]}", broker)
	}
	cfg, err := config.Parse("test.yaml", []byte(text))
	check(t, err)
	return cfg
}

func (r *rig) admin(text string) *Admin {
	r.t.Helper()
	cfg := parse(r.t, r.KafkaBrokers()[0], text)
	kafka, err := kafka.NewDialer(cfg.Kafka, zap.NewNop())
	check(r.t, err)
	pool, err := pubsub.Connect(cfg.PubSub)
	check(r.t, err)
	r.t.Cleanup(pool.Close)
	admin, err := NewAdmin(cfg, kafka, gaugedPool{pool, r}, Options{Timeout: time.Minute})
	check(r.t, err)
	r.t.Cleanup(admin.Close)
	return admin
}

func (r *rig) plan(admin *Admin) *Plan {
	r.t.Helper()
	planned, err := admin.Plan(r.t.Context())
	check(r.t, err)
	return planned
}

// converge applies a plan, requires that no action is left afterwards, and returns the plan.
func (r *rig) converge(admin *Admin) *Plan {
	r.t.Helper()
	planned := r.plan(admin)
	outcomes, err := admin.Apply(r.t.Context(), planned, nil)
	check(r.t, err)
	if left := r.plan(admin); len(left.Actions) > 0 {
		r.t.Fatalf("still to do: %s\nafter %+v", summary(left), outcomes)
	}
	return planned
}

func (r *rig) subscription(admin *Admin, id string) *pubsubpb.Subscription {
	r.t.Helper()
	sub, err := admin.getSubscription(r.t.Context(), subscriptionName(id))
	check(r.t, err)
	return sub
}

func (r *rig) setBillingPhase(admin *Admin, phase state.Phase) {
	r.t.Helper()
	store, err := state.Open(admin.dialer, admin.cfg.Kafka)
	check(r.t, err)
	defer store.Close()
	check(r.t, state.Handovers.Put(r.t.Context(), store, map[string]state.Handover{subscriptionName("billing"): {Group: "billing", Phase: phase}}))
}

// onCall counts calls by method, afresh, and lets decide choose each one's fate. It is told the call's number, from 1.
func (r *rig) onCall(decide func(call pubsubd.Call, number int) pubsubd.Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = map[string]int{}
	total := 0
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		r.mu.Lock()
		r.calls[call.Method]++
		total++
		number := total
		r.mu.Unlock()
		return decide(call, number)
	})
}

func noFault(pubsubd.Call, int) pubsubd.Fault { return pubsubd.Fault{} }

func (r *rig) callCounts() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return fmt.Sprint(r.calls)
}

// summary lists a plan's actions by short names.
func summary(planned *Plan) string {
	var lines []string
	for _, action := range planned.Actions {
		lines = append(lines, fmt.Sprint(action.Verb, " ", action.Kind, " ", action.Resource[strings.LastIndexByte(action.Resource, '/')+1:]))
	}
	return strings.Join(lines, ", ")
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func wantProblem(t *testing.T, problems []Problem, severity Severity, says string) {
	t.Helper()
	if len(problems) != 1 || problems[0].Severity != severity || !strings.Contains(problems[0].Message+"; "+problems[0].Cure, says) {
		t.Errorf("got %+v\nwant one %s that says %q", problems, severity, says)
	}
}
