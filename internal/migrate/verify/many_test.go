package verify

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/mapping"
)

const (
	many = 3 * largeAtOnce
	// lossy is the topic whose second record has no copy, and which has an application's message.
	lossy = many / 2
)

func manyName(number int) string { return fmt.Sprintf("topic-%02d", number) }

// newMany has many topics of two records, whose routes share a group.
func newMany(t *testing.T) *fixture {
	var routes []string
	for number := range many {
		routes = append(routes, fmt.Sprintf("{name: %[1]s, direction: to-pubsub, kafka: {topic: %[1]s, group: all}, pubsub: {topic: %[1]s}}", manyName(number)))
	}
	r := newFixture(t, strings.Join(routes, ", "))
	var all []*kgo.Record
	for number := range many {
		r.KafkaTopic(manyName(number), 1)
		r.pubsubTopic(manyName(number))
		for _, record := range records("a a") {
			record.Topic, all = manyName(number), append(all, record)
		}
	}
	r.Produce(all...)
	for number := range many {
		name := manyName(number)
		copies := r.encodeFor(mapping.EncoderConfig{PubSubTopic: sandbox.TopicName(name)}, all[2*number:2*number+2]...)
		if number == lossy {
			copies[1] = messages("b")[0]
		}
		r.Publish(sandbox.TopicName(name), copies...)
		r.commit(name, 2)
	}
	return r
}

// countCalls returns a function that gives the calls so far, by method.
func (r *fixture) countCalls() func(method string) int {
	var mu sync.Mutex
	calls := map[string]int{}
	r.PubSub.SetHook(func(call pubsubd.Call) (none pubsubd.Fault) {
		mu.Lock()
		defer mu.Unlock()
		calls[call.Method]++
		return none
	})
	return func(method string) int {
		mu.Lock()
		defer mu.Unlock()
		return calls[method]
	}
}

func (r *fixture) scratchCount() int {
	subscriptions, err := pubsub.ListSubscriptions(r.t.Context(), r.Subscriptions, sandbox.Project)
	rig.Must(r.t, err)
	snapshots, err := pubsub.ListSnapshots(r.t.Context(), r.Subscriptions, sandbox.Project)
	rig.Must(r.t, err)
	return len(snapshots) + lists.Count(subscriptions, func(s *pubsubpb.Subscription) bool { return scratch.Is(s.GetName()) })
}

// quick spares the wait for a topic whose messages are too new to show that the seek has begun.
var quick = Options{Timeout: 4 * brief, timing: pubsub.Timing{EmptySeekDelay: time.Millisecond}}

func TestEachOfManyTopicsTakesFiveAdminCalls(t *testing.T) {
	r := newMany(t)
	rig.Intercept(r.Kafka, func(request *kmsg.OffsetFetchRequest) kmsg.Response {
		if len(request.Groups[0].Topics) != 1 {
			t.Errorf("the offsets of %d topics were asked for, where 0 is all", len(request.Groups[0].Topics))
		}
		return nil
	})
	calls := r.countCalls()
	report := r.open(quick).run(t.Context())
	rig.Equal(t, "the counts", report.Counts, Counts{Records: 2 * many, Matched: 2*many - 1, Missing: 1, Foreign: 1})
	for number, c := range report.Comparisons {
		rig.Equal(t, c.Route+" is the same", c.Result == Same, number != lossy)
	}
	for method, want := range map[string]int{
		"CreateSubscription": many, "Seek": many, "DeleteSubscription": many, "CreateSnapshot": many + 1, "DeleteSnapshot": many + 1,
		"GetSubscription": 0, "GetTopic": 0, "ListTopics": 1, "ValidateSchema": 1,
	} {
		rig.Equal(t, method, calls(method), want)
	}
	if listings := calls("ListSubscriptions"); listings >= many {
		t.Errorf("the subscriptions were listed %d times", listings)
	}
	rig.Equal(t, "scratch resources left", r.scratchCount(), 0)
}

func TestManyTopicsAreJudgedWithoutTheRightToList(t *testing.T) {
	r := newMany(t)
	r.PubSub.Deny("", "ListTopics")
	r.PubSub.Deny("", "ListSubscriptions")
	report := r.open(quick).run(t.Context())
	rig.Equal(t, "the counts", report.Counts, Counts{Records: 2 * many, Matched: 2*many - 1, Missing: 1, Foreign: 1})
	rig.Equal(t, "the doubts", doubtsOf(report), "")
}

func TestAnInterruptLeavesNothingOfManyTopics(t *testing.T) {
	r := newMany(t)
	r.PubSub.SetSeekDelay(time.Hour)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	s, done := r.open(Options{Timeout: ample}), make(chan *Report, 1)
	go func() { done <- s.run(ctx) }()
	rig.Eventually(t, "more are read at once than large ones could be", func() bool { return r.scratchCount() > 2*largeAtOnce })
	interrupt()
	report := <-done
	rig.Equal(t, "interrupted comparisons", strings.Count(doubtsOf(report), "interrupted"), many)
	rig.Equal(t, "scratch resources left", r.scratchCount(), 0)
}

func TestLargeTopicsShareTheMemory(t *testing.T) {
	sized := func(start, end, since int64) kafka.Extent {
		return kafka.Extent{Start: start, HighWatermark: end, Firsts: []kafka.Stamp{{Offset: since}}}
	}
	extents := map[string][]kafka.Extent{
		"small": {{HighWatermark: 10}}, "trimmed": {{Start: 1e9, HighWatermark: 1e9 + 10}},
		"large": {{HighWatermark: 1e5}, {HighWatermark: 1e5}}, "windowed": {sized(0, 1e9, 1e9-10)}, "failed": {{Err: kafka.ErrUnanswered}},
	}
	weightTowards := func(direction config.Direction, topic string) weight {
		p := pairing{links: []config.Link{{KafkaTopic: topic}}, legs: []*leg{{direction: direction}}}
		return p.weightBy(extents)
	}
	for topic, want := range map[string]weight{"small": 1, "trimmed": 1, "windowed": 1, "large": fullWeight, "failed": fullWeight, "unasked": fullWeight} {
		rig.Equal(t, topic, weightTowards(config.ToPubSub, topic), want)
	}
	rig.Equal(t, "a destination, which is read whole", weightTowards(config.ToKafka, "windowed"), fullWeight)
}

func TestOnTheEmulatorARecordIsMissingOnlyIfTwoSubscriptionsLackIt(t *testing.T) {
	t.Parallel()
	for _, comes := range []bool{true, false} {
		t.Run(fmt.Sprint(comes), func(t *testing.T) {
			r := newFixture(t, toPubSub)
			copies := r.encode(false, r.produce(records("a b")...)...)
			r.publish(copies[0])
			r.commit("orders", 2)
			var late sync.Once
			r.PubSub.SetHook(func(call pubsubd.Call) (fault pubsubd.Fault) {
				if call.Method == "ValidateSchema" { // as Google's emulator answers
					fault.Err = status.Error(codes.Unimplemented, "")
				} else if call.Method == "DeleteSubscription" && comes {
					late.Do(func() { r.Publish(ordersTopic, copies[1]) })
				}
				return fault
			})
			if comes {
				report := r.open(Options{Timeout: ample}).run(t.Context())
				rig.Equal(t, "the counts", report.Counts, Counts{Records: 2, Matched: 2})
				rig.Equal(t, "scratch resources left", r.scratchCount(), 0)
			} else {
				r.expect(Options{Timeout: brief}, Different, Counts{Records: 2, Matched: 1, Missing: 1})
			}
		})
	}
}
