package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/e2e/internal/ledger"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// firstRelease wrote version 1 of every stored format.
const firstRelease = "c4c2444d0450f6f60496215af92088004a1d585e"

// lastOfItsKey is a record that no later one overtakes while it waits as a dead letter.
const lastOfItsKey = 100*ledger.KeysAtOnce - 1

// upgrade is a migration of orders, which two groups read, beside a route that only copies clicks.
type upgrade struct {
	*migration
	release harness.Binary
	fraud   *migration
	// toKafka and toPubSub share the ledger of what billing saw. The others count the same records elsewhere.
	toKafka, toPubSub *harness.Stream
	inKafka, inPubSub *ledger.Ledger
	clicks            *harness.Stream
}

func TestAMigrationThatTheFirstReleaseBeganIsFinished(t *testing.T) {
	if fetchesByIDWithoutIDs(t) {
		t.Skip("the first release cannot read from brokers that fetch by topic ID but give topics none, so no migration began there")
	}
	release := harness.BuildRelease(t, firstRelease) // before the parallel tests, which a compiler would starve
	t.Parallel()
	for name, rolling := range map[string]bool{"after a stop": false, "after a rollout": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUpgrade(t, release)
			old, stopBilling, stopFraud := u.begin()

			if !rolling {
				old.Stop()
			}
			u.send(u.toPubSub, 300)
			u.clicks.Send(300)
			u.run(0, "plan", "--check")
			bridge := u.runner.Start(u.config)
			if rolling {
				bridge.Eventually(func() error {
					u.clicks.Send(ledger.KeysAtOnce)
					if delivered, err := bridge.Metric("topicferry_records_total", `route="clicks"`, `outcome="delivered"`); delivered == 0 {
						return errors.Join(errors.New("the new replica has no share of the clicks"), err)
					}
					return nil
				})
				old.Stop()
			}
			u.finish(bridge, stopBilling, stopFraud)

			bridge.Stop()
			if log := bridge.Log(); strings.Contains(log, "held") || strings.Contains(log, "halted") {
				t.Errorf("the config is unchanged, but a route was held or halted:\n%s", log)
			}
			for place, seen := range map[string]*ledger.Ledger{
				"billing": u.seen, "fraud": u.fraud.seen, "Kafka": u.inKafka, "Pub/Sub": u.inPubSub, "the clicks' subscriber": u.clicks.Ledger,
			} {
				if err := seen.Report().ExactlyOnce(); err != nil {
					t.Errorf("%s got %v", place, err)
				}
			}
		})
	}
}

func fetchesByIDWithoutIDs(t *testing.T) bool {
	r := harness.New(t)
	topic := r.KafkaTopic("probe", 1)
	topics, topicsErr := r.Admin.ListTopics(t.Context(), topic)
	brokers, brokersErr := r.Admin.ApiVersions(t.Context())
	rig.Must(t, errors.Join(topicsErr, topics.Error(), brokersErr))
	const firstByID = 13
	version, _ := brokers.Sorted()[0].KeyMaxVersion(kmsg.Fetch.Int16())
	return version >= firstByID && topics[topic].ID == kadm.TopicID{}
}

func newUpgrade(t *testing.T, release harness.Binary) *upgrade {
	r := harness.NewRough(t)
	r.MayBreakLimits = true
	// The first release needs new resources at once, and exact expiries.
	r.Server.SetCreationDelay(0)
	r.Server.SetExpiryError(0, 0)
	orders, clicks := r.KafkaTopic("orders", 3), r.KafkaTopic("clicks", 4)
	config := r.Config(`
routes:
  - name: orders
    direction: both
    kafka: {topic: %s}
    pubsub: {topic: orders, subscription: ferry}
    dead_letter: {kafka_topic: %s, max_attempts: 1}
    consumers: [{group: %s, subscription: billing}, {group: %s, subscription: fraud}]
  - name: clicks
    direction: to-pubsub
    kafka: {topic: %s, group: %s, start: latest}
    pubsub: {topic: clicks}
    ordering: lanes
topics:
  - {name: orders, subscriptions: [{name: all-orders}]}
  - {name: clicks, subscriptions: [{name: all-clicks}]}`, orders, r.Name("dead"), r.Name("billing"), r.Name("fraud"), clicks, r.Name("ferry"))
	u := &upgrade{
		release: release, toKafka: r.KafkaStream("order", orders), toPubSub: r.PubSubStream("order", "orders"),
		inKafka: ledger.New("order"), inPubSub: ledger.New("order"), clicks: r.KafkaStream("click", clicks),
		fraud: &migration{t: t, runner: r, config: config, topic: orders, group: r.Name("fraud"), seen: ledger.New("order")},
	}
	u.toPubSub.Ledger = u.toKafka.Ledger
	u.migration = &migration{t: t, runner: r, config: config, topic: orders, group: r.Name("billing"), seen: u.toKafka.Ledger}

	u.runOld("apply", "--yes")
	r.AwaitPartitions(r.StateTopic, 1)
	r.ReadKafka(orders, func(record *kgo.Record) {
		u.inKafka.Arrive(string(record.Key), record.Value, "id "+harness.Header(record, "ferry_id"))
	})
	r.ReadSubscription("all-orders", func(m *pubsub.Message) { u.inPubSub.Arrive(m.OrderingKey, m.Data, "id "+m.Attributes["ferry_id"]) })
	r.ReadSubscription("all-clicks", u.clicks.ArriveInPubSub)
	return u
}

// begin leaves billing on Pub/Sub, fraud on Kafka, a dead letter, and the producer moved.
func (u *upgrade) begin() (old *harness.Process, stopBilling, stopFraud func()) {
	old = u.release.Spawn(u.t, u.runner.Env(), "run", "--config", u.config)
	stopBilling, stopFraud = u.consumeKafka(), u.fraud.consumeKafka()
	u.send(u.toKafka, 1000)
	u.await(0, u.seen, u.inPubSub) // The first release's cutover repeats what shares a publish request with later records.
	stopBilling()
	u.send(u.toKafka, 500)
	u.runOld("cutover", "--group", u.group, "--yes")
	stopBilling = u.consumePubSub()

	refused := u.seen.Value(lastOfItsKey)
	u.runner.Server.RefuseMessages(func(_ string, m *pubsubpb.PubsubMessage) bool { return bytes.Equal(m.GetData(), refused) })
	u.send(u.toKafka, lastOfItsKey+1-1500)
	old.AwaitMetric(1, "topicferry_records_total", `outcome="dead_lettered"`)
	u.runner.Server.RefuseMessages(nil)
	u.send(u.toPubSub, 300)
	u.await(1, u.seen, u.inPubSub)
	u.await(0, u.inKafka)

	// Under start: latest, only a commit says that the route has begun.
	old.Eventually(func() error { return u.runner.Committed(u.runner.Name("clicks")) })
	u.clicks.Send(300)
	u.await(0, u.clicks.Ledger)
	return old, stopBilling, stopFraud
}

func (u *upgrade) finish(bridge *harness.Process, stopBilling, stopFraud func()) {
	u.runner.Server.SetCreationDelay(pubsubd.RoughCreationDelay)
	u.runner.Server.SetExpiryError(-pubsubd.RoughExpiryError, pubsubd.RoughExpiryError)
	u.await(0, u.inKafka, u.clicks.Ledger, u.fraud.seen)
	u.wantPhases(bridge, "on-pubsub", "on-kafka")
	if got := runVerify(u.t, u.runner, u.config, 1, "--timeout", "5s", "--route", "orders"); got.DeadLettered != 1 || got.Matched != got.Records-1 {
		u.t.Errorf("with the dead letter, verify found %+v", got)
	}
	if said := u.run(0, "dlq", "redrive", "--yes"); !strings.Contains(said, "1 letter redriven") {
		u.t.Error(said)
	}

	stopFraud()
	u.send(u.toKafka, 300)
	u.run(0, "cutover", "--group", u.fraud.group, "--yes")
	u.runner.ReadSubscription("fraud", func(m *pubsub.Message) { u.fraud.seen.Arrive(m.OrderingKey, m.Data, "billing") })
	u.await(0, u.seen)

	stopBilling()
	u.send(u.toKafka, 300)
	u.await(0, u.inPubSub)
	u.run(0, "rollback", "--group", u.group, "--yes")
	stopBilling = u.consumeKafka()
	u.send(u.toPubSub, 300)
	u.await(0, u.seen, u.fraud.seen, u.inKafka, u.inPubSub)
	stopBilling()
	u.wantPhases(bridge, "on-kafka", "on-pubsub")

	records := u.seen.Report().Sent + u.clicks.Report().Sent
	if got, want := runVerify(u.t, u.runner, u.config, 0), (verified{Result: "same", Records: records, Matched: records, Resent: 1}); got != want {
		u.t.Errorf("verify found %+v, want %+v", got, want)
	}
	u.run(0, "plan", "--check")
	bridge.Eventually(func() error {
		return errors.Join(u.runner.Acked("fraud"), u.runner.Acked("all-orders"), u.runner.Acked("all-clicks"))
	})
}

func (u *upgrade) runOld(args ...string) {
	u.t.Helper()
	if result := u.release.Spawn(u.t, u.runner.Env(), append(args, "--config", u.config)...).Wait(); result.Code != 0 {
		u.t.Fatalf("the first release's %s: %+v", args[0], result)
	}
}

func (u *upgrade) send(to *harness.Stream, count int) {
	for _, elsewhere := range []*ledger.Ledger{u.fraud.seen, u.inKafka, u.inPubSub} {
		elsewhere.Issue(count)
	}
	to.Send(count)
}

// await waits until each ledger lacks no more than so many records.
func (u *upgrade) await(absent int, ledgers ...*ledger.Ledger) {
	u.t.Helper()
	harness.Eventually(u.t, func() error {
		for i, l := range ledgers {
			if l.Outstanding() > absent {
				return fmt.Errorf("ledger %d has %s", i, l.Report())
			}
		}
		return nil
	})
}

func (u *upgrade) wantPhases(bridge *harness.Process, billing, fraud string) {
	u.t.Helper()
	var status struct {
		Migration struct {
			Topics []struct{ Groups []struct{ Phase string } }
		}
	}
	u.decode(u.run(0, "status", "--address", bridge.Addr(), "--route", "orders", "--output", "json"), &status)
	if got, want := fmt.Sprint(status.Migration.Topics), fmt.Sprintf("[{[{%s} {%s}]}]", billing, fraud); got != want {
		u.t.Errorf("status gives the phases %s, want %s", got, want)
	}
}
