package bridge_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/repair/skip"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/note"
)

// skip does what the command does, for the first route.
func (b *replica) skip(partition int32, to int64, wait time.Duration) error {
	t, link := b.scene.t, b.config.Links(nil)[0]
	systems, err := skip.Open(b.config, nil)
	rig.Must(t, err)
	defer systems.Close()
	move, err := skip.Plan(t.Context(), systems, skip.Move{Group: link.Group, Topic: link.KafkaTopic, Partition: partition, To: to})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(t.Context(), wait)
	defer cancel()
	return skip.Apply(ctx, systems, move)
}

func TestLatestAppliesOnlyToWhatExistedAtFirst(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Produce(records("orders", 0, 10, 1, 10)...)
	const route = "{name: orders, direction: to-pubsub, kafka: {topic: orders, start: latest}, pubsub: {topic: orders}}"
	b := r.start("", route)
	b.await("the start is committed", func() bool { return b.committed(0) == 10 })
	b.stop()

	_, err := r.Admin.CreatePartitions(t.Context(), 3, "orders")
	rig.Must(t, err)
	rig.Must(t, r.NewClient().ProduceSync(t.Context(), records("orders", 10, 110, 20, 10)...).FirstErr())
	r.start("", route).awaitSettled(0, 100)
	r.requireOnceInOrder(r.inPubSub("orders"), 110, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
}

func TestExpiredOffsetsHideNoGap(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	rig.Must(t, r.CreateKafkaTopic("_topicferry", 1))
	r.Produce(records("orders", 0, 10, 1, 10)...)
	b := r.start("", toPubSub("orders", ""))
	b.awaitSettled(0, 10)
	b.stop()

	_, err := r.Admin.DeleteGroup(t.Context(), b.config.Links(nil)[0].Group)
	rig.Must(t, err)
	r.Produce(records("orders", 10, 20, 1, 10)...)
	rig.Must(t, r.Kafka.DeleteRecords("orders", 0, 13))
	b = r.start("", toPubSub("orders", ""))
	if p := b.awaitProblem(0, health.Halted, "offsets 10 to 12"); !strings.HasSuffix(p.Cure, "topicferry skip --route orders --partition 0 --to 13") {
		t.Errorf("the cure is %q", p.Cure)
	}
	rig.Must(t, b.skip(0, 13, rig.Timeout))
	b.awaitSettled(0, 7)
	r.requireOnceInOrder(r.inPubSub("orders"), 20, 10, 11, 12)
}

func TestALogThatWasCutBackHalts(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Produce(records("orders", 0, 10, 1, 10)...)
	cfg := r.parse("", toPubSub("orders", ""))
	var beyond kadm.Offsets
	beyond.AddOffset("orders", 0, 25, -1)
	rig.Must(t, r.Admin.CommitAllOffsets(t.Context(), cfg.Links(nil)[0].Group, beyond))
	b := r.startConfig(cfg)
	b.awaitProblem(0, health.Halted, "lost offsets 10 to 24")

	// Neither a log that regrows past the old position nor a restart may end the halt.
	r.Produce(records("orders", 10, 30, 1, 10)...)
	b.stop()
	b = r.startConfig(cfg)
	b.awaitProblem(0, health.Halted, "lost offsets 10 to 24")
	rig.Must(t, b.skip(0, 10, rig.Timeout))
	b.awaitSettled(0, 20)
	r.requireOnceInOrder(r.inPubSub("orders"), 30, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
}

func TestSkipMovesNoPartitionThatWaitsOutAnOutage(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	rig.Must(t, r.CreateKafkaTopic("_topicferry", 1))
	r.Produce(records("orders", 0, 10, 1, 10)...)
	r.PubSub.Deny("", pubsubd.MethodPublish)
	b := r.start("", toPubSub("orders", ""))
	b.awaitProblem(0, health.Held, "PermissionDenied")
	if !problem.Is(b.skip(0, 11, rig.Timeout), problem.Invalid) {
		t.Error("a skip beyond the end was not refused")
	}
	if err := b.skip(0, 5, 3*time.Second); !errors.Is(err, skip.ErrNotTaken) {
		t.Errorf("skip: %v", err)
	}
	r.PubSub.Allow("", pubsubd.MethodPublish)
	b.awaitSettled(0, 10)
	r.requireOnceInOrder(r.inPubSub("orders"), 10)
}

func TestCompactionIsNoGap(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1, "cleanup.policy=compact")
	for from := 0; from < 100; from += 10 {
		r.Produce(records("orders", from, from+10, 15, 10)...)
	}
	r.Kafka.Compact()
	b := r.start("", toPubSub("orders", ""))
	b.await("the end is committed", func() bool { return b.committed(0) == 100 })
	if arrived := len(r.Published("orders")); arrived < 15 || arrived == 100 {
		t.Errorf("%d records arrived", arrived)
	}
}

func TestInterleavedTransactions(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	writers := []*kgo.Client{r.NewClient(kgo.TransactionalID("a")), r.NewClient(kgo.TransactionalID("b"))}
	var aborted []int
	for round := range 12 {
		for _, w := range writers {
			rig.Must(t, w.BeginTransaction())
		}
		for n := 4 * round; n < 4*round+4; n++ {
			rig.Must(t, writers[n%2].ProduceSync(t.Context(), records("orders", n, n+1, 1, 10)...).FirstErr())
		}
		for i, w := range writers {
			commit := round>>i&1 == 0
			rig.Must(t, w.EndTransaction(t.Context(), kgo.TransactionEndTry(commit)))
			if !commit {
				aborted = append(aborted, 4*round+i, 4*round+i+2)
			}
		}
	}
	b := r.start("", toPubSub("orders", ""))
	b.await("the last marker is committed", func() bool { return b.committed(0) == int64(r.kafkaSize("orders")) })
	r.requireOnceInOrder(r.inPubSub("orders"), 48, aborted...)
}

func TestSendsNothingWhileItsMembershipIsUnconfirmed(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	cfg := r.parse("", toPubSub("orders", ""))
	cfg.Kafka.SessionTimeout = 2 * time.Second
	b := r.startConfig(cfg)
	r.Produce(records("orders", 0, 10, 1, 10)...)
	b.await("the first are committed", func() bool { return b.committed(0) == 10 })

	fault := r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.CoordinatorLoadInProgress, Count: -1})
	time.Sleep(cfg.Kafka.SessionTimeout)
	r.Produce(records("orders", 10, 20, 1, 10)...)
	b.await("the route says that it is stuck", func() bool { return b.route(0).State == health.Retrying })
	if slices.ContainsFunc(r.inPubSub("orders"), func(o *kgo.Record) bool { return numberOf(o.Value) >= 10 }) {
		t.Error("records were sent on a lapsed membership")
	}
	fault.Remove()
	b.await("the rest are committed", func() bool { return b.committed(0) == 20 })
	b.awaitHealthy(0)
	r.requireInOrder(r.inPubSub("orders"), 20)
}

func TestMissingKafkaRightsAndTopicsHoldTheRoute(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	rig.Must(t, errors.Join(r.CreatePubSubTopic("orders"), r.CreateSubscription("orders", "orders")))
	b := r.start("", toPubSub("orders", ""))
	b.awaitProblem(0, health.Held, "does not exist")

	fault := r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "orders", Err: kerr.TopicAuthorizationFailed, Count: -1})
	rig.Must(t, r.CreateKafkaTopic("orders", 1))
	r.Produce(records("orders", 0, 10, 1, 10)...)
	b.awaitProblem(0, health.Held, "TOPIC_AUTHORIZATION_FAILED")
	fault.Remove()
	b.awaitSettled(0, 10)
	b.awaitHealthy(0)
}

func TestAnUnreadableBatchHalts(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Produce(records("orders", 0, 3, 1, 10)...)
	bomb := &kgo.Record{Topic: "orders", Value: make([]byte, 65<<20)}
	rig.Must(t, r.NewClient(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(80<<20)).ProduceSync(t.Context(), bomb).FirstErr())
	r.Produce(records("orders", 4, 6, 1, 10)...)
	b := r.start("memory_budget: 8MiB", toPubSub("orders", ""))
	b.awaitProblem(0, health.Halted, "offsets 3 to 3")
	b.await("what came before is committed", func() bool { return b.committed(0) == 3 })
	rig.Must(t, b.skip(0, 4, rig.Timeout))
	b.awaitSettled(0, 5)
	r.requireOnceInOrder(r.inPubSub("orders"), 6, 3)
}

func TestLatestReadsATopicThatAppearedWhileStoppedWhole(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders.eu", 1)
	rig.Must(t, r.CreateKafkaTopic("_topicferry", 1))
	r.Produce(records("orders.eu", 0, 10, 1, 10)...)
	const route = "{name: orders, direction: to-pubsub, kafka: {topic_pattern: orders.*, start: latest}}"
	b := r.start("", route)
	b.awaitHealthy(0)
	b.stop()

	r.pair("orders.us", 1)
	r.Produce(records("orders.us", 0, 10, 1, 10)...)
	r.start("", route).awaitSettled(0, 10)
	r.requireOnceInOrder(r.inPubSub("orders.us"), 10)
	if old := len(r.Published("orders.eu")); old > 0 {
		t.Errorf("%d old records were sent", old)
	}
}

func TestLatestReadsTheFirstTopicOfAnEmptyPatternWhole(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	rig.Must(t, r.CreateKafkaTopic("_topicferry", 1))
	const route = "{name: orders, direction: to-pubsub, kafka: {topic_pattern: orders.*, start: latest}}"
	b := r.start("", route)
	b.awaitHealthy(0)
	b.stop()
	r.pair("orders.us", 1)
	r.Produce(records("orders.us", 0, 10, 1, 10)...)
	r.start("", route).awaitSettled(0, 10)
}

func TestCheckpointsSurviveARestart(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	began := time.Now().Truncate(time.Second)
	var b *replica
	for from := 0; from < 20; from += 10 {
		r.Produce(records("orders", from, from+10, 5, 10)...)
		b = r.start("", toPubSub("orders", ""))
		b.awaitSettled(0, 10)
		b.stop()
	}
	offsets, err := r.Admin.FetchOffsets(t.Context(), b.config.Links(nil)[0].Group)
	rig.Must(t, err)
	for _, m := range r.Published("orders") {
		c, ok := note.Find(offsets, "orders", 0).Note.Checkpoints.Before(int64(numberOf(m.Data)))
		if !ok || c.Time.Before(began) || c.Time.After(m.PublishTime.AsTime()) {
			t.Fatalf("record %d was published at %v, yet its checkpoint is %+v", numberOf(m.Data), m.PublishTime.AsTime(), c)
		}
	}
}

func TestWarnsBeforeRetentionOvertakes(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Produce(records("orders", 0, 100, 1, 10)...)
	b := r.start("", toPubSub("orders", "retry: {initial_backoff: 1m, max_backoff: 1m}"))
	b.awaitSettled(0, 100)
	r.PubSub.Deny("", pubsubd.MethodPublish)
	r.Produce(records("orders", 100, 1000, 1, 10)...)
	rig.Must(t, r.Kafka.DeleteRecords("orders", 0, 90))
	b.awaitProblem(0, health.Running, "retention is about to overtake")
}

func TestTheBeginningOfAPatternSurvivesAFailedWrite(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	rig.Must(t, r.CreateKafkaTopic("_topicferry", 1))
	r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "_topicferry", Err: kerr.InvalidRecord})
	const route = "{name: orders, direction: to-pubsub, kafka: {topic_pattern: orders.*, start: latest}}"
	b := r.start("", route)
	b.awaitHealthy(0)
	b.stop()
	r.pair("orders.us", 1)
	r.Produce(records("orders.us", 0, 10, 1, 10)...)
	r.copyAndStop(route, 10)
}

func TestAPartitionThatCannotStartBlocksNoSkip(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 2)
	writer := r.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	rig.Must(t, writer.ProduceSync(t.Context(), records("orders", 0, 10, 1, 10)...).FirstErr())
	rig.Must(t, r.Kafka.DeleteRecords("orders", 0, 5))
	cfg := r.parse("", toPubSub("orders", ""))
	var behind kadm.Offsets
	behind.AddOffset("orders", 0, 2, -1)
	rig.Must(t, r.Admin.CommitAllOffsets(t.Context(), cfg.Links(nil)[0].Group, behind))
	r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Topic: "orders", Partitions: []int32{1}, Err: kerr.UnknownServerError, Count: -1})
	b := r.startConfig(cfg)
	b.awaitProblem(0, health.Halted, "offsets 2 to 4")
	rig.Must(t, b.skip(0, 5, rig.Timeout))
	b.awaitSettled(0, 5)
}

func TestAPartitionThatTheGroupKnowsFirstNeedNotWaitForTheNextRefresh(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	cfg := r.parse("", toPubSub("orders", ""))
	cfg.Kafka.RefreshInterval = time.Hour
	// The bridge reads its group's offsets after its first view of the cluster, and before it joins.
	r.Kafka.ControlKey(int16(kmsg.OffsetFetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.DropControl()
		r.Kafka.SleepControl(func() {
			_, err := r.Admin.CreatePartitions(t.Context(), 3, "orders")
			if err = cmp.Or(err, r.NewClient().ProduceSync(t.Context(), records("orders", 0, 400, 100, 10)...).FirstErr()); err != nil {
				t.Error(err)
			}
		})
		return nil, nil, false
	})
	r.startConfig(cfg).awaitSettled(0, 400)
	r.requireOnceInOrder(r.inPubSub("orders"), 400)
}
