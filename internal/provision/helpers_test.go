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
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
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

type fixture struct {
	*rig.Rig
	t *testing.T

	mu    sync.Mutex
	calls map[string]int
	// underWay and mostAtOnce count the calls of the fixture's admins.
	underWay, mostAtOnce int
}

type gaugedPool struct {
	*pubsub.Pool
	fixture *fixture
}

func (g gaugedPool) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	g.add(1)
	defer g.add(-1)
	return g.Pool.Invoke(ctx, method, request, reply, options...)
}

func (g gaugedPool) add(calls int) {
	g.fixture.mu.Lock()
	defer g.fixture.mu.Unlock()
	g.fixture.underWay += calls
	g.fixture.mostAtOnce = max(g.fixture.mostAtOnce, g.fixture.underWay)
}

func newFixture(t *testing.T, options ...kfake.Opt) *fixture {
	t.Helper()
	return &fixture{Rig: rig.New(t, options...), t: t}
}

// withProjectNumber spares a config the look-up of the project's number, unless it has a pubsub section.
func withProjectNumber(text string) string {
	if strings.Contains("\n"+text, "\npubsub:") {
		return text
	}
	return text + "\npubsub: {project: sandbox, project_number: 42}"
}

func (r *fixture) admin(text string) *Admin {
	r.t.Helper()
	e, err := env.Open(r.Config(withProjectNumber(text)), nil, env.Kafka(), env.PubSub)
	rig.Must(r.t, err)
	r.t.Cleanup(e.Close)
	return NewAdmin(e, gaugedPool{e.Pool, r}, time.Minute)
}

func (r *fixture) plan(admin *Admin) *Plan {
	r.t.Helper()
	planned, err := admin.Plan(r.t.Context())
	rig.Must(r.t, err)
	return planned
}

// converge applies a plan, requires that no action is left afterwards, and returns the plan.
func (r *fixture) converge(admin *Admin) *Plan {
	r.t.Helper()
	planned := r.plan(admin)
	outcomes, err := admin.Apply(r.t.Context(), planned, nil)
	rig.Must(r.t, err)
	if left := r.plan(admin); len(left.Actions) > 0 {
		r.t.Fatalf("still to do: %s\nafter %+v", summary(left), outcomes)
	}
	return planned
}

func (r *fixture) subscription(admin *Admin, id string) *pubsubpb.Subscription {
	r.t.Helper()
	sub, err := admin.getSubscription(r.t.Context(), subscriptionName(id))
	rig.Must(r.t, err)
	return sub
}

func (r *fixture) setBillingPhase(admin *Admin, phase state.Phase) {
	r.t.Helper()
	store, err := state.Open(admin.env.Dialer, admin.env.Config.Kafka)
	rig.Must(r.t, err)
	defer store.Close()
	rig.Must(r.t, state.Handovers.Put(r.t.Context(), store, map[string]state.Handover{subscriptionName("billing"): {Group: "billing", Phase: phase}}))
}

// onCall counts calls by method, afresh, and lets decide choose each one's fate. It is told the call's number, from 1.
func (r *fixture) onCall(decide func(call pubsubd.Call, number int) pubsubd.Fault) {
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

func (r *fixture) callCounts() string {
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

func wantProblem(t *testing.T, problems []Finding, severity Severity, says string) {
	t.Helper()
	if len(problems) != 1 || problems[0].Severity != severity || !strings.Contains(problems[0].Message+"; "+problems[0].Cure, says) {
		t.Errorf("got %+v\nwant one %s that says %q", problems, severity, says)
	}
}
