package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// gapTest is one route, and the values that Pub/Sub should have got so far.
type gapTest struct {
	*harness.Runner
	t             *testing.T
	topic, config string
	inbox         *harness.Inbox
	want          []string
}

func newGapTest(t *testing.T, partitions int32) *gapTest {
	t.Parallel()
	r := harness.New(t)
	return newGapTestOn(t, r, r.KafkaTopic("orders", partitions), r.Brokers[0])
}

func newGapTestOn(t *testing.T, r *harness.Runner, topic, broker string) *gapTest {
	g := &gapTest{Runner: r, t: t, topic: topic}
	r.PubSubTopic("orders", "orders-check")
	g.inbox = r.Inbox("orders-check")
	g.config = r.Config(`
kafka: {brokers: [%q], refresh_interval: 1s}
routes: [{name: orders, direction: to-pubsub, kafka: {topic: %s}, pubsub: {topic: orders}}]
`, broker, g.topic)
	return g
}

// write appends count records to a partition and returns their values.
func (g *gapTest) write(label string, partition int32, count int) (values []string) {
	g.t.Helper()
	// A new client each time, since an old one would hold on to a deleted topic.
	producer := g.KafkaClient(kgo.DefaultProduceTopic(g.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	var records []*kgo.Record
	for i := range count {
		values = append(values, fmt.Sprintf("%s-%02d", label, i))
		records = append(records, &kgo.Record{Partition: partition, Key: []byte(label), Value: []byte(values[i])})
	}
	rig.Must(g.t, producer.ProduceSync(g.t.Context(), records...).FirstErr())
	return values
}

// expect requires that Pub/Sub has got these values and those expected before, each with its own identity, and no others.
func (g *gapTest) expect(values []string) {
	g.t.Helper()
	g.want = append(g.want, values...)
	var got []string
	identities := map[string]bool{}
	for _, message := range g.inbox.Await(len(g.want)) {
		got = append(got, string(message.Data))
		identities[message.Attributes["ferry_id"]] = true
	}
	slices.Sort(got)
	slices.Sort(g.want)
	if !slices.Equal(got, g.want) || len(identities) != len(got) {
		g.t.Fatalf("Pub/Sub got %q under %d identities, want %q", got, len(identities), g.want)
	}
}

// startCaughtUp starts the bridge, and lets it move and commit ten records of partition 0.
func (g *gapTest) startCaughtUp() *harness.Process {
	g.t.Helper()
	values := g.write("first", 0, 10)
	bridge := g.Start(g.config)
	g.expect(values)
	bridge.Eventually(func() error { return g.Committed(g.topic) })
	return bridge
}

func (g *gapTest) skip(to int) {
	g.t.Helper()
	args := []string{"skip", "--config", g.config, "--route", "orders", "--partition", "0", "--to", strconv.Itoa(to)}
	if result := g.Run(args...); result.Code == 0 {
		g.t.Fatalf("skip does not ask for --yes: %+v", result)
	}
	g.expect(nil)
	if result := g.Run(append(args, "--yes")...); result.Code != 0 {
		g.t.Fatalf("skip failed: %+v", result)
	}
}

// loseRecords has retention remove offsets 10 to 24 of partition 0 unread, and returns the values after them.
func (g *gapTest) loseRecords() []string {
	g.t.Helper()
	values := g.write("second", 0, 20)
	var below kadm.Offsets
	below.AddOffset(g.topic, 0, 25, -1)
	if deleted, err := g.Admin.DeleteRecords(g.t.Context(), below); err != nil || deleted.Error() != nil {
		g.t.Fatalf("delete records: %v, %v", err, deleted.Error())
	}
	return values[15:]
}

// recreate replaces the topic with one that is already longer than the committed offset, so no offset is out of range.
func (g *gapTest) recreate() []string {
	g.t.Helper()
	if _, err := g.Admin.DeleteTopic(g.t.Context(), g.topic); err != nil {
		g.t.Fatal(err)
	}
	g.Kafka.PurgeTopicsFromClient(g.topic)
	g.CreateKafkaTopic(g.topic, 1)
	return g.write("reborn", 0, 15)
}

func TestRetentionGapHaltsOnlyItsPartitionUntilSkipped(t *testing.T) {
	g := newGapTest(t, 2)
	g.CreateStateTopic()
	g.startCaughtUp().Stop()
	kept := g.loseRecords()

	bridge := g.Start(g.config)
	bridge.AwaitState("orders", "halted")
	bridge.AwaitLog("offsets 10 to 24", "--to 25")
	g.expect(g.write("neighbour", 1, 10))

	// A restart is no way round the halt.
	bridge.Stop()
	bridge = g.Start(g.config)
	bridge.AwaitState("orders", "halted")

	g.skip(25)
	g.expect(kept)
	bridge.AwaitState("orders", "running")
	bridge.Stop()
	g.expect(nil)
}

func TestRetentionGapCanBeSkippedWithoutAStateTopic(t *testing.T) {
	g := newGapTest(t, 1)
	g.startCaughtUp().Stop()
	kept := g.loseRecords()

	bridge := g.Start(g.config)
	bridge.AwaitState("orders", "halted")
	bridge.Stop()

	g.skip(25)
	bridge = g.Start(g.config)
	g.expect(kept)
	bridge.Stop()
	g.expect(nil)
}

func TestRecreatedTopicHaltsUntilSkipped(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"running", "stopped"} {
		t.Run("while "+when, func(t *testing.T) {
			g := newGapTest(t, 1)
			g.CreateStateTopic()
			bridge := g.startCaughtUp()
			if when == "stopped" {
				bridge.Stop()
			}
			reborn := g.recreate()
			if when == "stopped" {
				bridge = g.Start(g.config)
			}
			bridge.AwaitState("orders", "halted")
			bridge.AwaitLog("re-created", "skip --route orders --partition 0 --to 0")

			g.skip(0)
			g.expect(reborn)
			bridge.AwaitState("orders", "running")
			bridge.Stop()
			g.expect(nil)
		})
	}
}
