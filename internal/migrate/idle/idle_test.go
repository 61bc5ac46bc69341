package idle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/issuer"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

type fixture struct {
	*rig.Rig
	t *testing.T
	// settings are more top-level ones.
	settings string
}

// newFixture gives each name a Kafka topic of two partitions, a Pub/Sub topic and a subscription.
func newFixture(t *testing.T, names ...string) *fixture {
	t.Parallel()
	r := &fixture{Rig: rig.New(t), t: t}
	for _, name := range names {
		r.KafkaTopic(name, 2)
		r.PubSubTopic(name)
		r.Subscription(name, name)
	}
	return r
}

func (r *fixture) produce(client *kgo.Client, topic string, values ...string) {
	for _, value := range values {
		rig.Must(r.t, client.ProduceSync(r.t.Context(), &kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte(value)}).FirstErr())
	}
}

func routeText(name string, direction config.Direction, pubsub string) string {
	if direction != config.ToPubSub {
		pubsub += ", subscription: " + name
	}
	return fmt.Sprintf("{name: %s, direction: %s, kafka: {topic: %[1]s}, pubsub: {topic: %[1]s%[3]s}}", name, direction, pubsub)
}

func (r *fixture) open(options Options, routes ...string) (job *Job, b *bridge.Bridge) {
	cfg := r.Config("defaults: {retry: {initial_backoff: 5ms, max_backoff: 50ms}, dead_letter: {max_attempts: 1}}",
		"routes: ["+strings.Join(routes, ", ")+"]", r.settings)
	var jobErr, bridgeErr error
	r.Connect(func() {
		job, jobErr = Open(cfg, nil, options)
		b, bridgeErr = bridge.New(r.t.Context(), cfg, bridge.Options{})
	})
	rig.Must(r.t, errors.Join(jobErr, bridgeErr))
	r.t.Cleanup(job.Close)
	return job, b
}

// run requires the outcomes, if given, one for each direction of each route. When stopAt first holds, the run is interrupted.
func (r *fixture) run(options Options, stopAt func(health.Status, Progress) bool, routes []string, want ...Outcome) *Report {
	r.t.Helper()
	var b *bridge.Bridge
	ctx, interrupt := context.WithTimeoutCause(r.t.Context(), time.Minute, os.ErrDeadlineExceeded)
	defer interrupt()
	options.stuckAfter = 100 * time.Millisecond
	options.observe = func(p Progress) {
		if stopAt != nil && stopAt(b.Status(), p) {
			interrupt()
		}
	}
	job, b := r.open(options, routes...)
	report, err := job.Run(ctx, b)
	rig.Must(r.t, err)
	if errors.Is(context.Cause(ctx), os.ErrDeadlineExceeded) || want != nil && !slices.EqualFunc(report.Routes, want, func(r RouteReport, want Outcome) bool { return r.Result == want }) {
		r.t.Fatalf("got %+v, want %v", report, want)
	}
	return report
}

func TestEndsOnEmptyAndLiveTopicsMarkersAndPatterns(t *testing.T) {
	r := newFixture(t, "empty", "late", "pay.eu", "pay.us", "live")
	r.produce(r.Client, "late", "before the start")
	r.produce(r.Client, "pay.us", "1", "2")
	writer := r.NewClient(kgo.TransactionalID("t"))
	for _, commit := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		rig.Must(r.t, writer.BeginTransaction())
		r.produce(writer, "pay.eu", fmt.Sprint(commit))
		rig.Must(r.t, writer.EndTransaction(t.Context(), commit))
	}
	routes := []string{
		routeText("empty", config.ToPubSub, ""),
		`{name: late, direction: to-pubsub, kafka: {topic: late, start: latest}, pubsub: {topic: late}}`,
		`{name: pay, direction: to-pubsub, kafka: {topic_pattern: 'pay\..*'}, pubsub: {topic: "{topic}"}}`,
		`{name: none, direction: both, kafka: {topic_pattern: 'none.*'}, pubsub: {topic: "{topic}", subscription: "{topic}"}}`,
		routeText("live", config.ToPubSub, ""),
	}
	r.produce(r.Client, "live", "first")
	report := r.run(Options{}, func(health.Status, Progress) bool {
		r.produce(r.Client, "live", "more")
		return false
	}, routes, Done, Done, Done, Done, Done, Done)
	if late, pay, live := report.Routes[1], report.Routes[2], report.Routes[5]; late.Delivered.Records != 0 || pay.Delivered.Records != 3 || live.Delivered.Records == 0 {
		t.Errorf("%+v", report)
	}
	// The first run must have stored where "latest" was.
	r.produce(r.Client, "late", "between the runs")
	if late := r.run(Options{}, nil, routes[1:2], Done).Routes[0]; late.Delivered.Records != 1 {
		t.Errorf("%+v", late)
	}
}

func TestAnOpenTransactionIsWaitedFor(t *testing.T) {
	r := newFixture(t, "orders")
	writer := r.NewClient(kgo.TransactionalID("t"))
	rig.Must(r.t, writer.BeginTransaction())
	r.produce(writer, "orders", "open")
	r.produce(r.Client, "orders", "confirmed, and hidden")
	routes := []string{routeText("orders", config.ToPubSub, "")}
	report := r.run(Options{}, func(_ health.Status, p Progress) bool { return p.BehindTransaction }, routes, Unfinished)
	if route := report.Routes[0]; route.OffsetsLeft != 2 || !strings.Contains(route.Reason, "transaction") {
		t.Errorf("%+v", report)
	}
	rig.Must(r.t, writer.EndTransaction(t.Context(), kgo.TryAbort))
	report = r.run(Options{}, nil, routes, Done)
	if report.Routes[0].Delivered.Records != 1 {
		t.Errorf("%+v", report)
	}
}

func TestARouteIsNotDoneBeforeTheOneThatFeedsIt(t *testing.T) {
	r := newFixture(t, "orders", "copy")
	r.produce(r.Client, "orders", strings.Split(strings.Repeat("m", 100), "")...)
	routes := []string{
		`{name: out, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}, rate_limit: {records_per_second: 1}}`,
		`{name: back, direction: to-kafka, kafka: {topic: copy}, pubsub: {topic: orders, subscription: orders}}`,
	}
	r.settings = "drain_timeout: 100ms"
	quietLooks := 0
	report := r.run(Options{Idle: time.Millisecond}, func(s health.Status, p Progress) bool {
		if back := s.Routes[1]; p.TotalOffsets == 100 && back.Streams > 0 && back.LagRecords == 0 {
			quietLooks++
		}
		return quietLooks > 4
	}, routes)
	if out, back := report.Routes[0], report.Routes[1]; out.Result != Unfinished || out.OffsetsLeft == 0 || back.Result == Done {
		t.Errorf("%+v", report)
	}
}

func TestAStuckRouteFailsTheRunAfterTheOthersHaveFinished(t *testing.T) {
	r := newFixture(t, "sound", "bad", "gap", "denied")
	rig.Must(r.t, r.CreatePubSubTopic("missing"))
	r.produce(r.Client, "sound", "1", "2")
	r.produce(r.Client, "bad", "1", "poison", "3")
	r.produce(r.Client, "gap", "1", "2")
	r.PubSub.RefuseMessages(func(_ string, m *pubsubpb.PubsubMessage) bool { return string(m.GetData()) == "poison" })
	r.PubSub.Deny(sandbox.SubscriptionName("denied"), pubsubd.MethodStreamingPull)
	routes := []string{
		routeText("sound", config.ToPubSub, ""), routeText("bad", config.ToPubSub, ""), routeText("gap", config.ToPubSub, ""),
		routeText("missing", config.ToPubSub, ""), routeText("denied", config.ToKafka, ""),
	}
	// The topic is empty now, and the group stands before what was deleted.
	var cut kadm.Offsets
	cut.AddOffset("gap", 0, 2, -1)
	routes[2] = strings.Replace(routes[2], "kafka: {", "kafka: {group: g, ", 1)
	r.Commit("g", "gap", 1)
	_, err := r.Admin.DeleteRecords(t.Context(), cut)
	rig.Must(r.t, err)

	report := r.run(Options{Idle: time.Hour}, nil, routes, Done, Stuck, Stuck, Stuck, Stuck)
	for _, stuck := range report.Routes[1:] {
		if len(stuck.Problems) == 0 || stuck.Problems[0].Cure == "" {
			t.Errorf("no cure: %+v", stuck)
		}
	}
	if report.Result != Stuck || report.Routes[0].Delivered.Records != 2 || report.Routes[1].OffsetsLeft == 0 {
		t.Errorf("%+v", report)
	}
}

func TestACommitPastTheLogsEndIsNotCaughtUp(t *testing.T) {
	r := newFixture(t, "orders")
	r.produce(r.Client, "orders", "written after Kafka lost its end")
	r.Commit("g", "orders", 5, 0)
	r.run(Options{}, nil, []string{strings.Replace(routeText("orders", config.ToPubSub, ""), "kafka: {", "kafka: {group: g, ", 1)}, Stuck)
}

func TestTowardsKafkaSilenceCountsOnlyWhileHealthy(t *testing.T) {
	for _, delivery := range []config.Delivery{config.Streaming, config.Pull} {
		t.Run(string(delivery), func(t *testing.T) {
			r := newFixture(t, "orders")
			routes := []string{routeText("orders", config.ToKafka, ", delivery: "+string(delivery))}
			r.settings = "drain_timeout: 100ms" // a Pull that waits is otherwise waited for
			r.PubSub.SetOutage(true)
			r.run(Options{Idle: time.Millisecond, Patience: 300 * time.Millisecond}, nil, routes, Unknown)
			r.PubSub.SetOutage(false)

			for range 50 {
				rig.Must(r.t, r.PubSub.Publish(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{Data: []byte("m")}))
			}
			report := r.run(Options{Idle: time.Hour}, func(s health.Status, p Progress) bool {
				return r.PubSub.Backlog(sandbox.SubscriptionName("orders")) == 0 && s.Routes[0].LagRecords == 0 && p.Silence == time.Hour
			}, routes, Unknown)
			if route := report.Routes[0]; route.Delivered.Records < 50 || !strings.Contains(route.Reason, "interrupted") {
				t.Errorf("%+v", report)
			}
			r.run(Options{Idle: 50 * time.Millisecond}, nil, routes, Done)
		})
	}
}

func TestOnlyEchoesFromABacklogBreakTheSilence(t *testing.T) {
	r := newFixture(t, "orders")
	routes := []string{routeText("orders", config.Both, "")}
	r.produce(r.Client, "orders", "first")
	r.PubSub.SetClockSkew(-time.Hour)
	var back health.RouteStatus
	r.run(Options{Idle: time.Hour}, func(s health.Status, _ Progress) bool {
		back = s.Routes[1]
		return back.Echoes.Records > 0
	}, routes)
	if back.PromptEchoes != 0 || activity(back) == 0 {
		t.Errorf("an old echo was no activity: %+v", back)
	}

	r.PubSub.SetClockSkew(0)
	r.run(Options{Idle: 700 * time.Millisecond}, func(health.Status, Progress) bool {
		r.produce(r.Client, "orders", "more")
		return false
	}, routes, Done, Done)
}

func TestAPushedRouteThatHearsNothingIsNotDone(t *testing.T) {
	r := newFixture(t)
	rig.Must(r.t, r.CreateKafkaTopic("orders", 1))
	rig.Must(r.t, r.CreatePubSubTopic("orders"))
	// The sandbox knows no way to this host, and so pushes nothing.
	rig.Must(r.t, r.PubSub.CreateSubscription(&pubsubpb.Subscription{
		Name: sandbox.SubscriptionName("orders"), Topic: sandbox.TopicName("orders"), EnableMessageOrdering: true,
		PushConfig: &pubsubpb.PushConfig{
			PushEndpoint: "https://ferry.example.com/" + sandbox.SubscriptionName("orders"),
			AuthenticationMethod: &pubsubpb.PushConfig_OidcToken_{
				OidcToken: &pubsubpb.PushConfig_OidcToken{ServiceAccountEmail: "push@sandbox.iam.gserviceaccount.com"},
			},
		},
	}))
	keys, err := issuer.Start()
	rig.Must(r.t, err)
	defer keys.Close()
	r.settings = fmt.Sprintf(`push: {listen: "127.0.0.1:0", url: "https://ferry.example.com", service_account: push@sandbox.iam.gserviceaccount.com, keys_url: %q}`, keys.KeysURL())
	rig.Must(r.t, r.PubSub.Publish(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{Data: []byte("never pushed")}))
	report := r.run(Options{Idle: time.Millisecond}, nil, []string{routeText("orders", config.ToKafka, ", delivery: push")}, Unknown)
	if !strings.Contains(report.Routes[0].Reason, "nothing was pushed") {
		t.Errorf("%+v", report)
	}
}

func TestATimeoutIsNotDone(t *testing.T) {
	r := newFixture(t, "orders")
	report := r.run(Options{Timeout: time.Millisecond}, nil, []string{routeText("orders", config.ToKafka, "")}, Unknown)
	if !strings.Contains(report.Routes[0].Reason, "the time ran out") {
		t.Errorf("%+v", report)
	}
}

func TestDefaultSilenceOutlastsLeasesAndRetryDelays(t *testing.T) {
	cfg := &config.Config{PubSub: config.PubSub{AckDeadline: 30 * time.Second}}
	slow := &pubsubpb.Subscription{AckDeadlineSeconds: 60, RetryPolicy: &pubsubpb.RetryPolicy{MaximumBackoff: durationpb.New(5 * time.Minute)}}
	for _, c := range []struct {
		delivery config.Delivery
		live     *pubsubpb.Subscription
		want     time.Duration
	}{
		{config.Streaming, nil, 55 * time.Second},
		{config.Pull, nil, 40 * time.Second},
		{config.Streaming, slow, 5*time.Minute + 40*time.Second},
		{config.Streaming, &pubsubpb.Subscription{AckDeadlineSeconds: 60, EnableExactlyOnceDelivery: true}, 70 * time.Second},
		{config.Pull, slow, 6*time.Minute + 10*time.Second},
		{config.Push, slow, 7*time.Minute + 10*time.Second},
		{config.Push, nil, 11*time.Minute + 10*time.Second},
	} {
		route := &config.Route{Direction: config.ToKafka, PubSub: config.RoutePubSub{Delivery: c.delivery}}
		if got := defaultSilence(cfg, route, c.live); got != c.want {
			t.Errorf("%s, %v: got %s, want %s", c.delivery, c.live, got, c.want)
		}
	}
}

func TestAJobTakesNoStaticMembership(t *testing.T) {
	r := newFixture(t, "orders")
	r.settings = "kafka: {instance_id: replica-0}"
	if job, _ := r.open(Options{}, routeText("orders", config.ToPubSub, "")); job.env.Config.Kafka.InstanceID != "" {
		t.Error("the job would fence the replica that has its instance ID")
	}
}
