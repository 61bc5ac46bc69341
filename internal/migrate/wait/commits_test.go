package wait

import (
	"context"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestItEndsAtTheEndsOfTheStartWhileLagRemains(t *testing.T) {
	r := newFixture(t, outbound)
	r.produce(r.Client, "1", "2", "3")
	r.commit("", 1, 0)
	w, result := r.start(t.Context(), Options{})
	rig.Eventually(t, "the ends are taken", func() bool { return w.offsetsLeft.Load() == 2 })
	r.produce(r.Client, "later", "later")
	r.commit("", 2, 0)
	rig.Eventually(t, "one offset is left", func() bool { return w.offsetsLeft.Load() == 1 })
	r.commit("", 3, 0)
	result(Done)
}

func TestABridgeIsFollowedPastMarkersEchoesAndAnEmptyPartition(t *testing.T) {
	r := newFixture(t, bothWays)
	writer := r.NewClient(kgo.TransactionalID("t"))
	for _, commit := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		rig.Must(t, writer.BeginTransaction())
		r.produce(writer, "in a transaction")
		rig.Must(t, writer.EndTransaction(t.Context(), commit))
	}
	_, result := r.start(t.Context(), Options{Direction: config.ToPubSub})
	r.runBridge()
	result(Done)
	rig.Equal(t, "records published", len(r.Published("orders")), 1)

	r.publish("comes back as an echo")
	r.expect(Done)
	rig.Equal(t, "records in Kafka", len(r.Records("orders")), 3)
	r.expect(Done)
}

func TestAnOpenTransactionIsNotPassed(t *testing.T) {
	r := newFixture(t, outbound)
	r.runBridge()
	r.expect(Done)
	writer := r.NewClient(kgo.TransactionalID("t"))
	rig.Must(t, writer.BeginTransaction())
	r.produce(writer, "open")
	r.produce(r.Client, "confirmed, and hidden")
	rig.Equal(t, "offsets left", r.expect(Unfinished, "transaction", "orders/0").OffsetsLeft, 2)
	rig.Must(t, writer.EndTransaction(t.Context(), kgo.TryAbort))
	r.expect(Done)
	rig.Equal(t, "records published", len(r.Published("orders")), 1)
}

func TestARefusedRecordHalts(t *testing.T) {
	r := newFixture(t, outbound)
	r.PubSub.RefuseMessages(func(_ string, m *pubsubpb.PubsubMessage) bool { return string(m.GetData()) == "poison" })
	r.runBridge()
	r.expect(Done)
	r.produce(r.Client, "poison", "2")
	r.expect(Unfinished, "behind in orders/0", "topicferry status --route orders")
}

func TestWhatIsNotProofTowardsPubSub(t *testing.T) {
	route := func(old, replacement string) func(*fixture) {
		return func(r *fixture) { r.configure(strings.Replace(outbound, old, replacement, 1)) }
	}
	for name, c := range map[string]struct {
		prepare func(*fixture)
		want    Outcome
		words   string
		left    int64
	}{
		"never ran":           {func(*fixture) {}, Unfinished, "no replica is in group g", 2},
		"stopped":             {func(r *fixture) { r.commit("", 1, 0) }, Unfinished, "no replica is in group g", 1},
		"others run":          {func(r *fixture) { r.commit("", 1, 0); r.KafkaTopic("clicks", 1); r.Join("g", "clicks") }, Unfinished, "no replica is in group g", 1},
		"another program":     {func(r *fixture) { r.Commit("g", "orders", 2, 0); r.Join("g", "orders") }, Unknown, "has not begun", 0},
		"another destination": {func(r *fixture) { r.commit(`,"to":"projects/p/topics/old"`, 2, 0) }, Unfinished, "another destination", 2},
		"another ordering":    {func(r *fixture) { r.commit(`,"ordering":"lanes/4"`, 2, 0) }, Unknown, "or ordering", 0},
		"re-created":          {func(r *fixture) { r.commit(`,"topic_id":"AAAAAAAAAAAAAAAAAAAAAQ"`, 2, 0) }, Unfinished, "re-created", 2},
		"past the end":        {func(r *fixture) { r.commit("", 9, 0) }, Unknown, "cut back", 0},
		"awaits a skip":       {func(r *fixture) { r.commit(`,"cut_back_to":1`, 2, 0) }, Unknown, "cut back", 0},
		"start latest":        {route("group: g", "start: latest"), Unknown, "start: latest leaves out", 0},
		"missing topic":       {route("topic: orders, group: g", "topics: [missing]"), Unknown, "does not exist", 0},
		"empty pattern":       {route("topic: orders, group: g", "topic_pattern: 'none.*'"), Unknown, "matches no topic", 0},
		"one topic missing": {func(r *fixture) {
			r.commit("", 2, 0)
			route("topic: orders,", "topics: [orders, missing],")(r)
		}, Unknown, "does not exist", 0},
		"no ends": {func(r *fixture) {
			r.commit("", 2, 0)
			rig.Intercept(r.Kafka, func(request *kmsg.ListOffsetsRequest) kmsg.Response {
				response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
				response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: "orders", Partitions: []kmsg.ListOffsetsResponseTopicPartition{
					{Partition: 0, ErrorCode: kerr.TopicAuthorizationFailed.Code}, {Partition: 1},
				}}}
				return response
			})
		}, Unknown, "list the offsets", 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, outbound)
			r.produce(r.Client, "1", "2")
			c.prepare(r)
			rig.Equal(t, "offsets left", r.expect(c.want, c.words).OffsetsLeft, c.left)
		})
	}
}

func TestAnInterruptIsNoSuccess(t *testing.T) {
	r := newFixture(t, outbound)
	r.produce(r.Client, "1")
	ctx, interrupt := context.WithCancel(t.Context())
	w, result := r.start(ctx, Options{})
	rig.Eventually(t, "the ends are taken", func() bool { return w.offsetsLeft.Load() == 1 })
	interrupt()
	result(Unknown, "interrupted")
}
