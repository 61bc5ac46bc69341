package verify

import (
	"context"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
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
			r := newRig(t, route)
			must(t, r.CreatePubSubTopic("bare"))
			wantText(t, doubtsOf(r.expect(Options{Timeout: patient}, Unknown, Counts{})), doubt)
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
	r := newRig(t, toPubSub)
	sent := r.produce(records("a b c")...)
	r.publish(r.encode(false, sent[0])...)
	r.commit("orders", 1)
	s, done := r.open(Options{Timeout: patient}), make(chan *Report, 1)
	go func() { done <- s.run(t.Context(), r.cfg) }()
	for s.counts.pending.Load() != 2 {
		select {
		case report := <-done:
			t.Fatalf("it ended without waiting for 2 records: %+v", report)
		case <-time.After(5 * time.Millisecond):
		}
	}
	r.publish(r.encode(false, sent[1:]...)...)
	if report := <-done; report.Result != Same || s.counts.pending.Load() != 0 {
		t.Errorf("%d still pending after %+v", s.counts.pending.Load(), report)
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
			r := newRig(t, bothWays)
			r.publish(r.encode(false, r.produce(records("a b")...)...)...)
			r.commit("orders", 2)
			r.publish(messages("lost")...)
			r.ackAll()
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
	r := newRig(t, toKafka)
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
	r := newRig(t, toPubSub)
	copies := r.encode(false, r.produce(records("a a a")...)...)
	r.publish(copies[:2]...)
	r.PubSub.SetSeekDelay(time.Hour)
	s, done := r.open(Options{Timeout: patient}), make(chan *Report, 1)
	go func() { done <- s.run(t.Context(), r.cfg) }()
	name := r.awaitScratch()
	r.publish(copies[2])
	r.await(func() bool { return r.PubSub.Backlog(name) == 0 })
	r.PubSub.AdvanceClock(time.Hour)
	if report := <-done; report.Result != Same || report.Counts != (Counts{Records: 3, Matched: 3}) {
		t.Errorf("%s %+v %s", report.Result, report.Counts, doubtsOf(report))
	}
}

func TestAnInterruptIsUnknownAndLeavesNothing(t *testing.T) {
	r := newRig(t, toPubSub)
	r.produce(records("a")...)
	r.PubSub.SetSeekDelay(time.Hour)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	s, done := r.open(Options{Timeout: patient}), make(chan *Report, 1)
	go func() { done <- s.run(ctx, r.cfg) }()
	name := r.awaitScratch()
	interrupt()
	if report := <-done; report.Result != Unknown || r.PubSub.Backlog(name) != -1 {
		t.Errorf("the result is %s, and the backlog of %s is %d", report.Result, name, r.PubSub.Backlog(name))
	}
}

func TestWithoutSnapshotsOnlyAnOvertakenMessageIsMissing(t *testing.T) {
	r := newRig(t, toKafka)
	r.produce(r.decode(r.publish(messages("a a b")...)[1])...)
	r.ackAll()
	r.PubSub.Deny("", "CreateSnapshot")
	report := r.expect(Options{Timeout: brief}, Different, Counts{Records: 3, Matched: 1, Missing: 1, Pending: 1})
	wantText(t, doubtsOf(report), "cannot tell whether the bridge has passed")
	wantText(t, notesOf(report), "only silence")
}

func (r *rig) await(condition func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patient); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatal("it never happened")
		}
	}
}

// awaitScratch returns the name of a scratch subscription whose seek is pending.
func (r *rig) awaitScratch() (name string) {
	r.t.Helper()
	r.await(func() bool {
		listed, err := r.subscriber.ListSubscriptions(r.t.Context(), &pubsubpb.ListSubscriptionsRequest{Project: "projects/sandbox"})
		must(r.t, err)
		for _, subscription := range listed.GetSubscriptions() {
			if scratch.Is(subscription.GetName()) && r.PubSub.PendingSeeks(subscription.GetName()) > 0 {
				name = subscription.GetName()
			}
		}
		return name != ""
	})
	return name
}
