package wait

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	outbound = "{name: orders, direction: to-pubsub, kafka: {topic: orders, group: g}, pubsub: {topic: orders}}"
	inbound  = "{name: orders, direction: to-kafka, kafka: {topic: orders}, pubsub: {topic: orders, subscription: ferry}}"
	bothWays = "{name: orders, direction: both, kafka: {topic: orders, group: g}, pubsub: {topic: orders, subscription: ferry}}"

	slack = 100 * time.Millisecond
	// brief is the timeout of a wait that must not succeed.
	brief = 150 * time.Millisecond
)

// TestMain runs more tests at once than there may be cores, since they mostly sleep.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // the testing package defines it
	m.Run()
}

type fixture struct {
	*rig.Rig
	t   *testing.T
	cfg *config.Config
}

func newFixture(t *testing.T, route string) *fixture {
	t.Parallel()
	r := &fixture{Rig: rig.Start(t, rig.Options{PubSub: pubsubd.Options{Rough: true}}), t: t}
	r.PubSub.SetExpiryError(-slack, slack)
	r.PubSub.SetCreationDelay(slack / 2)
	r.KafkaTopic("orders", 2)
	r.PubSubTopic("orders")
	r.Subscription("ferry", "orders")
	r.Subscription("billing", "orders")
	r.configure(route)
	return r
}

func (r *fixture) configure(route string) {
	r.cfg = r.Config("defaults: {retry: {initial_backoff: 5ms, max_backoff: 50ms}, dead_letter: {max_attempts: 1}}", "routes: ["+route+"]")
}

func (r *fixture) produce(client *kgo.Client, values ...string) {
	for _, value := range values {
		rig.Must(r.t, client.ProduceSync(context.Background(), &kgo.Record{Topic: "orders", Key: []byte("k"), Value: []byte(value)}).FirstErr())
	}
}

func (r *fixture) publish(values ...string) {
	for _, value := range values {
		r.Publish("orders", &pubsubpb.PubsubMessage{OrderingKey: "k", Data: []byte(value)})
	}
}

// commit stands in for a bridge that has settled the offsets before these.
func (r *fixture) commit(fields string, offsets ...int64) {
	r.CommitWithMetadata("g", "orders", `{"topicferry":1`+fields+"}", offsets...)
}

// repeat calls do until the test ends.
func (r *fixture) repeat(do func()) {
	var repeating sync.WaitGroup
	repeating.Go(func() {
		for retry.Sleep(r.t.Context(), 5*time.Millisecond) {
			do()
		}
	})
	r.t.Cleanup(repeating.Wait)
}

func (r *fixture) runBridge() {
	var b *bridge.Bridge
	var err error
	r.Connect(func() { b, err = bridge.New(r.t.Context(), r.cfg, bridge.Options{}) })
	rig.Must(r.t, err)
	ended := make(chan error)
	go func() { ended <- b.Run(r.t.Context()) }()
	r.t.Cleanup(func() { rig.Must(r.t, <-ended) })
}

func (r *fixture) open(options Options) (w *waiter) {
	options.timing, options.Timeout = pubsub.Timing{ExpirySlack: slack, ClockMargin: slack / 10}, cmp.Or(options.Timeout, 20*time.Second)
	options.silence = slack
	var err error
	r.Connect(func() { w, err = open(r.cfg, options) })
	rig.Must(r.t, err)
	r.t.Cleanup(w.env.Close)
	return w
}

// start begins a wait. Its result wants an outcome, the words in the report, and no scratch resource left.
func (r *fixture) start(ctx context.Context, options Options) (w *waiter, result func(Outcome, ...string) *Leg) {
	w = r.open(options)
	reports := make(chan *Report, 1)
	go func() { reports <- w.run(ctx) }()
	return w, func(want Outcome, words ...string) *Leg {
		r.t.Helper()
		report, text := <-reports, ""
		for _, leg := range report.Routes {
			text += fmt.Sprintln(leg.Direction, leg.Result, leg.Problems, leg.Notes)
		}
		for _, word := range append(words, "") {
			if report.Result != want || !strings.Contains(text, word) {
				r.t.Fatalf("want %s and %q, got %s:\n%s", want, words, report.Result, text)
			}
		}
		r.wantNoScratch()
		return report.Routes[0]
	}
}

func (r *fixture) wantNoScratch() {
	r.t.Helper()
	snapshots, err := pubsub.ListSnapshots(r.t.Context(), r.Subscriptions, sandbox.Project)
	rig.Must(r.t, err)
	rig.Equal(r.t, "snapshots left", len(snapshots), 0)
	page, err := r.Subscriptions.ListSubscriptions(r.t.Context(), &pubsubpb.ListSubscriptionsRequest{Project: "projects/" + sandbox.Project})
	rig.Must(r.t, err)
	for _, subscription := range page.GetSubscriptions() {
		rig.Equal(r.t, subscription.GetName()+" is a leftover", scratch.Is(subscription.GetName()), false)
	}
}

func (r *fixture) expect(want Outcome, words ...string) *Leg {
	r.t.Helper()
	var options Options
	if want != Done {
		options.Timeout = brief
	}
	_, result := r.start(r.t.Context(), options)
	return result(want, words...)
}
