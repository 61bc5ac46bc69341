package verify

import (
	"context"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestWhatCannotBeReadIsUnknown(t *testing.T) {
	t.Parallel()
	for doubt, route := range map[string]string{
		"has no retention": strings.Replace(toPubSub, "pubsub: {topic: orders}", "pubsub: {topic: bare}", 1),
		"topics/absent does not exist: run topicferry apply": strings.Replace(toPubSub, "pubsub: {topic: orders}", "pubsub: {topic: absent}", 1),
		"describe the Kafka topic":                           strings.Replace(toPubSub, "kafka: {topic: orders}", "kafka: {topic: absent}", 1),
		"matches no topic":                                   strings.Replace(toPubSub, "kafka: {topic: orders}", "kafka: {topic_pattern: 'x.*'}", 1),
		"does not exist: run topicferry apply":               strings.Replace(toKafka, "subscription: ", "subscription: absent-", 1),
		"belongs to":                                         strings.Replace(toKafka, "topic: orders, subscription", "topic: bare, subscription", 1),
	} {
		t.Run(doubt, func(t *testing.T) {
			r := newFixture(t, route)
			rig.Must(t, r.CreatePubSubTopic("bare"))
			wantText(t, doubtsOf(r.expect(Options{Timeout: ample}, Unknown, Counts{})), doubt)
		})
	}
}

func TestACureIsGivenOnceAndOnOneLine(t *testing.T) {
	cure := env.Explain(kerr.SaslAuthenticationFailed).Cure
	for _, err := range []error{kerr.SaslAuthenticationFailed, env.WithCure(kerr.SaslAuthenticationFailed)} {
		if text := explain(err); strings.Count(text, cure) != 1 || strings.Contains(text, "\n") || strings.Contains(text, "..") {
			t.Errorf("got %q", text)
		}
	}
}

func TestProgressSaysWhatWaitsForTheBridge(t *testing.T) {
	r := newFixture(t, toPubSub)
	sent := r.produce(records("a b c")...)
	r.publish(r.encode(false, sent[0])...)
	r.commit("orders", 1)
	s, done := r.open(Options{Timeout: ample}), make(chan *Report, 1)
	go func() { done <- s.run(t.Context()) }()
	for s.pending.Load() != 2 {
		select {
		case report := <-done:
			t.Fatalf("it ended without waiting for 2 records: %+v", report)
		case <-time.After(5 * time.Millisecond):
		}
	}
	r.publish(r.encode(false, sent[1:]...)...)
	if report := <-done; report.Result != Same || s.pending.Load() != 0 {
		t.Errorf("%d still pending after %+v", s.pending.Load(), report)
	}
}

func TestSilenceProvesNothing(t *testing.T) {
	t.Parallel()
	for name, silence := range map[string]func(*pubsubd.Server){
		"a seek that has not happened": func(server *pubsubd.Server) { server.SetSeekDelay(time.Hour) },
		"streams that hang": func(server *pubsubd.Server) {
			server.SetHook(func(call pubsubd.Call) pubsubd.Fault {
				return pubsubd.Fault{Hang: call.Method == pubsubd.MethodStreamingPull}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, bothWays)
			r.publish(r.encode(false, r.produce(records("a b")...)...)...)
			r.commit("orders", 2)
			r.publish(messages("lost")...)
			r.Drain(ferrySubscription)
			silence(r.PubSub)
			for _, c := range r.expect(Options{Timeout: brief}, Unknown, Counts{Records: 2, Unsure: 2}).Comparisons {
				if c.Result != Unknown {
					t.Errorf("%s is %s", c.Direction, c.Result)
				}
			}
		})
	}
}

func TestCopiesWhoseMessagesNeverCameAreADoubt(t *testing.T) {
	r := newFixture(t, toKafka)
	r.produce(r.decode(r.publish(messages("a")...)...)...)
	r.PubSub.AdvanceClock(time.Minute)
	sent := r.publish(messages("b")...)
	r.produce(r.decode(sent...)...)
	// The seek lands between the two.
	r.PubSub.SetSeekImprecision(sent[0].GetPublishTime().AsTime().Sub(time.Unix(30, 0)))
	wantText(t, doubtsOf(r.expect(Options{Timeout: brief}, Unknown, Counts{Records: 1, Matched: 1})), "Kafka has 1 record from messages")
}

// A new message is delivered at once, ahead of its key's past, and again when the seek takes effect.
func TestASlowSeekMakesNoDuplicateAndNoSwap(t *testing.T) {
	r := newFixture(t, toPubSub)
	copies := r.encode(false, r.produce(records("a a a")...)...)
	r.publish(copies[:2]...)
	r.PubSub.SetSeekDelay(time.Hour)
	s, done := r.open(Options{Timeout: ample}), make(chan *Report, 1)
	go func() { done <- s.run(t.Context()) }()
	name := r.awaitScratch()
	r.publish(copies[2])
	rig.Eventually(t, "the new message is read", func() bool { return r.PubSub.Backlog(name) == 0 })
	r.PubSub.AdvanceClock(time.Hour)
	if report := <-done; report.Result != Same || report.Counts != (Counts{Records: 3, Matched: 3}) {
		t.Errorf("%s %+v %s", report.Result, report.Counts, doubtsOf(report))
	}
}

func TestAnInterruptIsUnknownAndLeavesNothing(t *testing.T) {
	r := newFixture(t, toPubSub)
	r.produce(records("a")...)
	r.PubSub.SetSeekDelay(time.Hour)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	s, done := r.open(Options{Timeout: ample}), make(chan *Report, 1)
	go func() { done <- s.run(ctx) }()
	name := r.awaitScratch()
	interrupt()
	if report := <-done; report.Result != Unknown || r.PubSub.Backlog(name) != -1 {
		t.Errorf("the result is %s, and the backlog of %s is %d", report.Result, name, r.PubSub.Backlog(name))
	}
}

func TestWithoutSnapshotsOnlyAnOvertakenMessageIsMissing(t *testing.T) {
	r := newFixture(t, toKafka)
	r.produce(r.decode(r.publish(messages("a a b")...)[1])...)
	r.Drain(ferrySubscription)
	r.PubSub.Deny("", "CreateSnapshot")
	report := r.expect(Options{Timeout: brief}, Different, Counts{Records: 3, Matched: 1, Missing: 1, Pending: 1})
	wantText(t, doubtsOf(report), "cannot tell whether the bridge has passed")
	wantText(t, notesOf(report), "only silence")
}

// awaitScratch returns the name of a scratch subscription whose seek is pending.
func (r *fixture) awaitScratch() (name string) {
	r.t.Helper()
	rig.Eventually(r.t, "a seek is pending", func() bool {
		listed, err := r.Subscriptions.ListSubscriptions(r.t.Context(), &pubsubpb.ListSubscriptionsRequest{Project: "projects/sandbox"})
		rig.Must(r.t, err)
		for _, subscription := range listed.GetSubscriptions() {
			if scratch.Is(subscription.GetName()) && r.PubSub.PendingSeeks(subscription.GetName()) > 0 {
				name = subscription.GetName()
			}
		}
		return name != ""
	})
	return name
}

// One replayed message does not show that the seek has brought back the others, so a short timeout waits for it too.
func TestASeekThatHasBegunIsWaitedFor(t *testing.T) {
	r := newFixture(t, toKafka)
	r.produce(r.decode(r.publish(messages("a")...)...)...)
	options := Options{Timeout: brief, timing: pubsub.Timing{SeekDelay: 4 * brief}}
	report := r.expect(options, Same, Counts{Records: 1, Matched: 1})
	if took := report.Finished.Sub(report.Started); took < options.timing.SeekDelay {
		t.Errorf("it gave its verdict after %s", took)
	}
}

func TestATopicOfTheSameNameInAnotherProjectIsNotTheRoutes(t *testing.T) {
	r := newFixture(t, strings.Replace(toKafka, "subscription: ferry", "subscription: other", 1))
	r.pubsubTopic("projects/elsewhere/topics/orders")
	r.Subscription("other", "projects/elsewhere/topics/orders")
	wantText(t, doubtsOf(r.expect(Options{Timeout: ample}, Unknown, Counts{})), "belongs to projects/elsewhere/topics/orders")
}
