package assess

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/cost"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/mapping"
)

func TestVerdicts(t *testing.T) {
	r := newFixture(t)
	roomy := map[string]string{"max.message.bytes": "16000000"}
	unhindered := map[string]string{"max.message.bytes": "9000000"}
	now := time.Now()
	r.topic("empty", 3, nil, 0, nil)
	r.topic("few-keys", 3, nil, 600, keyed(20))
	r.topic("many-keys", 3, nil, 600, keyed(600))
	r.topic("no-keys", 3, nil, 50, nil)
	r.topic("journal", 1, nil, 50, nil)
	r.topic("framed", 1, nil, 1, func(_ int, record *kgo.Record) { record.Value = []byte{0, 0, 0, 0, 7, 2} })
	r.topic("counts", 1, nil, 1, func(_ int, record *kgo.Record) { record.Value = []byte{0, 0, 0, 0, 7, 2, 0, 0} })
	r.topic("3d", 1, roomy, 0, nil)
	r.topic("table", 1, map[string]string{"cleanup.policy": "compact"}, 9, func(i int, record *kgo.Record) {
		keyed(3)(i, record)
		if i == 7 {
			record.Value = nil
		}
	})
	r.topic("archive", 1, map[string]string{"retention.ms": "7776000000"}, 3, func(i int, record *kgo.Record) {
		record.Timestamp = now.Add(-time.Duration(40-20*i) * units.Day)
	})
	r.topic("large", 1, roomy, 2, func(i int, record *kgo.Record) {
		record.Value, record.Timestamp = make([]byte, 10+i*9_999_980), now.Add(time.Duration(i-1)*time.Hour) // over the limit only with attributes
	})
	r.topic("headers", 1, nil, 3, func(i int, record *kgo.Record) {
		record.Headers = []kgo.RecordHeader{{Key: "confidential", Value: make([]byte, []int{10, 2000, 90_000}[i])}}
	})
	a, b := kgo.RecordHeader{Key: "a", Value: []byte("1")}, kgo.RecordHeader{Key: "b", Value: []byte("2")}
	r.topic("sorted", 1, nil, 1, func(_ int, record *kgo.Record) { record.Headers = []kgo.RecordHeader{a, b} })
	r.topic("jumble", 1, nil, 1, func(_ int, record *kgo.Record) { record.Headers = []kgo.RecordHeader{b, a} })
	r.topic("binary", 1, nil, 1, func(_ int, record *kgo.Record) { record.Key, record.Headers = []byte{0xff}, []kgo.RecordHeader{a, a} })
	flood := func(i int, record *kgo.Record) {
		record.Value, record.Timestamp = make([]byte, 200_000), now.Add(time.Duration(i-101)*100*time.Millisecond)
	}
	r.topic("hot", 1, unhindered, 101, func(i int, record *kgo.Record) { flood(i, record); record.Key = []byte("confidential") })
	r.topic("firehose", 1, unhindered, 101, flood)
	r.topic("busy", 1, unhindered, 101, func(i int, record *kgo.Record) { flood(i, record); keyed(101)(i, record) })

	r.topic("ledger", 1, nil, 0, nil)
	transactor := r.NewClient(kgo.TransactionalID("t"))
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		rig.Must(t, transactor.BeginTransaction())
		rig.Must(t, transactor.ProduceSync(t.Context(), &kgo.Record{Topic: "ledger", Value: []byte("v")}).FirstErr())
		rig.Must(t, transactor.EndTransaction(t.Context(), outcome))
	}

	report := r.scan(t.Context())
	for name, want := range map[string]string{
		"empty":     "ready key",
		"few-keys":  "ready key",
		"many-keys": "ready key",
		"no-keys":   "ready key",
		"journal":   "ready partition",
		"counts":    "ready partition",
		"jumble":    "ready partition",
		"binary":    "ready key; packed: a binary key, a repeated header: 1 of 1 sampled record (at 0@0)",
		"framed":    "review partition; schema-framing: values look framed by a schema registry: 1 of 1 sampled record (at 0@0)",
		"busy":      "ready key",
		"3d":        "ready key; large-limit: max.message.bytes allows 16 MB; illegal-name: becomes k~3d",
		"table":     "review key; compacted: compacted, with tombstones (at 0@7)",
		"archive":   "review partition; long-retention: Kafka keeps records for 90 days, and has some older than 31 days (at 0@0)",
		"large":     "review partition; oversized: too large: 1 of 2 sampled records, up to 10 MB (at 0@1)",
		"headers": "review partition; too-many-headers: key and headers do not fit: 1 of 3 sampled records (at 0@2); " +
			"packed: a header over 1,024 bytes: 1 of 3 sampled records (at 0@1)",
		"hot":      "review key; hot-key: one key peaks at 1.2 MB/s, 100% of its partition (at 0@0, 0@1, 0@2)",
		"firehose": "review key; order-lost: its one partition has no keys and peaks at 1.2 MB/s",
		"ledger":   "review partition; transactions: written in transactions: 1 of 1 sampled record (at 0@2)",
	} {
		if got := report.named(t, name).digest(); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
	if got := report.named(t, "many-keys").Placement.String(); got != "murmur2 places 400 of 400 sampled keys (high confidence)" {
		t.Error(got)
	}
	if archive, ledger := report.named(t, "archive"), report.named(t, "ledger"); archive.RetentionDays != 31 || ledger.RetentionDays != 7 || ledger.Records != 1 {
		t.Errorf("%+v\n%+v", archive, ledger)
	}
	if report.named(t, "jumble").MessageBytes <= report.named(t, "sorted").MessageBytes {
		t.Error("the attribute that keeps the headers' order is not priced")
	}
	for name, want := range map[string]bool{"binary": true, "headers": false} {
		findings := report.named(t, name).Findings
		rig.Equal(t, name+" is told of ordering keys", strings.Contains(findings[len(findings)-1].Advice, "ordering key"), want)
	}
	encoded, err := json.Marshal(report)
	rig.Must(t, err)
	if strings.Contains(string(encoded), "confidential") {
		t.Error("the report holds a record's contents")
	}
}

func TestTheSampleIsBoundedAndSpread(t *testing.T) {
	r := newFixture(t)
	r.options.Records = 30
	r.topic("long", 1, nil, 10_000, func(i int, record *kgo.Record) {
		if i == 3 || i == 2500 || i == 5000 || i == 9999 {
			record.Key = []byte{0xff}
		}
	})
	r.topic("wide", 50, nil, 500, keyed(500))
	report := r.scan(t.Context())
	long := report.named(t, "long")
	if long.SampledRecords != 30 || long.Records != 10_000 || fmt.Sprint(long.Findings[0].Examples) != "[0@3 0@5000 0@9999]" {
		t.Errorf("%+v", long)
	}
	if wide := report.named(t, "wide"); wide.SampledRecords != 32*3 || wide.Records != 500 {
		t.Errorf("%+v", wide)
	}
}

func TestAddedPartitionsAreNoticed(t *testing.T) {
	r := newFixture(t)
	r.topic("grown", 3, nil, 100, keyed(100))
	_, err := r.Admin.CreatePartitions(t.Context(), 4, "grown")
	rig.Must(t, err)
	got := r.scan(t.Context()).named(t, "grown")
	if !strings.Contains(got.digest(), "partitions-added: has 7 partitions, and some keys were placed when it had 3 (at ") || got.Placement.Outcome != sample.Fits {
		t.Errorf("%+v", got)
	}
}

func TestTrafficIsPriced(t *testing.T) {
	r := newFixture(t)
	// A record an hour for two weeks, of which one counts.
	r.topic("steady", 1, map[string]string{"retention.ms": "1814400000"}, 336, func(i int, record *kgo.Record) {
		record.Value, record.Timestamp = make([]byte, 2000), time.Now().Add(time.Duration(i-336)*time.Hour+time.Minute)
	})
	r.Commit("app", "steady", 0)
	r.Commit("connect-bigquery", "steady", 0)
	r.options.Direction = config.Both
	rig.Must(t, r.options.Exports.Add("connect-.*"))
	report := r.scan(t.Context())
	topic, bill := report.named(t, "steady"), report.Cost
	near := func(got, want float64) bool { return math.Abs(got/want-1) < 0.001 }
	if added := topic.MessageBytes - 2000; !near(topic.RecordsPerSecond, 1.0/3600) || added < 120 || added > 150 || topic.RetentionDays != 21 {
		t.Errorf("%+v", topic)
	}
	if !near(bill.Publish, 730*(topic.MessageBytes+36)*40/(1<<40)) || !near(bill.Delivery, 2*bill.Publish) || !near(bill.Exports, 1.25*bill.Publish) {
		t.Errorf("%+v", bill)
	}
}

func TestKeysThatSeldomRepeatArePricedARequestEachAndOfferedLanes(t *testing.T) {
	r := newFixture(t)
	r.options.Records = 90
	r.topic("few-keys", 1, nil, 2000, keyed(5))
	r.topic("many-keys", 1, nil, 2000, keyed(2000))
	report := r.scan(t.Context())
	if offer := report.named(t, "few-keys").Ordering.LanesOffer; offer != nil {
		t.Errorf("%+v", offer)
	}
	// The sample has 90 of the keys, and the backfill all of them. In lanes, it pays for no more than the messages' bytes.
	topic := report.named(t, "many-keys")
	want := 2000 * (1000 - topic.MessageBytes - 36) * 40 / (1 << 40)
	if offer := topic.Ordering.LanesOffer; offer == nil || offer.Lanes != DefaultLanes || math.Abs(offer.BackfillSaving/want-1) > 0.02 {
		t.Errorf("%+v, want a saving of %g", offer, want)
	}
}

func TestTheLanesOfferFollowsTheTraffic(t *testing.T) {
	topic := Topic{Name: "t", Partitions: 1, Ordering: Ordering{Mode: mapping.OrderByKey}}
	flow := traffic{perSecond: 80_000, meanMessage: 158, meanOrderingKey: 6, allKeys: 1e9, partitionPeak: 12e6}
	offer := topic.offerLanes(flow, topic.usage(flow, config.DefaultLinger), cost.ListPrices())
	// A message of 200 bytes is billed as 1,000 in a request of its own.
	want := 80_000.0 * 730 * 3600 * 800 * 40 / (1 << 40)
	if offer.Lanes != 32 || math.Abs(offer.MonthlySaving/want-1) > 0.001 {
		t.Errorf("%+v, want a saving of %g", offer, want)
	}
}

func TestRecordsWithoutAKeyArePricedByPartitionAndLinger(t *testing.T) {
	topic := Topic{Name: "t", Partitions: 8, Ordering: Ordering{Mode: mapping.OrderByKey}}
	publish := func(keyed int, linger time.Duration) float64 {
		flow := traffic{records: 100, keyed: keyed, allKeys: 1e9, perSecond: 2000, meanMessage: 214}
		return cost.Estimate(cost.ListPrices(), topic.usage(flow, linger)).Publish
	}
	// A message of 250 bytes is billed as 1,000 in a request of its own.
	alone := publish(100, time.Second/2)
	for want, got := range map[float64]float64{1: publish(0, 0), 0.25: publish(0, time.Second/2), 0.625: publish(50, time.Second/2)} {
		if math.Abs(got/alone-want) > 0.001 {
			t.Errorf("got %g of the cost of a request each, want %g", got/alone, want)
		}
	}
}

func TestWhatIsLeftOut(t *testing.T) {
	r := newFixture(t)
	want := map[string]string{
		"__strimzi_store_topic": "internal", "_confluent-metrics": "internal", "_schemas": "schema registry",
		"connect-offsets": "Kafka Connect", "docker-connect-configs": "Kafka Connect", "connect-cluster-status": "Kafka Connect",
		"_topicferry": reasonState, "notes": reasonState, "app-counts-changelog": "Kafka Streams state",
		"orders.ferry-dead": "dead letters", "orders.DLT": "dead letters", "dlq-orders": "dead letters", "rejects": "dead letters",
		"tmp.1": "excluded",
	}
	kept := []string{"_audit", "connect-events", "order-status", "orders", "orders.dlq", "site-changelog", "walking-dead"}
	for _, name := range append(slices.Collect(maps.Keys(want)), kept...) {
		r.topic(name, 1, nil, 0, nil)
	}
	for name, reason := range map[string]string{"topicferry.orders.1": "the bridge's own", "console-consumer-42": "a console consumer", "app": "", "configured": "the bridge's own"} {
		r.Commit(name, "orders", 0)
		if reason != "" {
			want[name] = reason
		}
	}
	r.CommitWithMetadata("renamed", "orders", note.Note{}.Metadata(), 0)
	want["renamed"] = "the bridge's own"
	r.options.Config.Kafka.StateTopic = "notes"
	r.options.Config.Routes = []config.Route{{
		Kafka: config.RouteKafka{Topic: "orders", Group: "configured"}, DeadLetter: config.DeadLetter{KafkaTopic: "rejects"},
	}}
	for _, expression := range []string{".*", "orders.dlq", "notes", "order"} {
		rig.Must(t, r.options.Include.Add(expression))
	}
	rig.Must(t, r.options.Exclude.Add(`tmp\..*|orders-`))

	report := r.scan(t.Context())
	got := map[string]string{}
	for _, omission := range report.LeftOut {
		got[omission.Name] = omission.Reason
	}
	if !maps.Equal(got, want) || len(report.Topics) != len(kept) {
		t.Errorf("left out %v\nwant %v", got, want)
	}
	if consumers := report.named(t, "orders").Consumers; !slices.Equal(consumers, []Consumer{{Group: "app", Subscription: "orders-app"}}) {
		t.Errorf("%v", consumers)
	}
	if !strings.HasPrefix(report.Caveats[0], "--include order matches no topic") {
		t.Errorf("%v", report.Caveats)
	}
}

func TestAGlobThatMatchesNothingIsPointedOut(t *testing.T) {
	r := newFixture(t)
	r.topic("pii-cards", 1, nil, 0, nil)
	r.Commit("sink-bigquery", "pii-cards", 0)
	rig.Must(t, r.options.Exclude.Add("pii-*"))
	rig.Must(t, r.options.Exports.Add("sink-*"))
	rig.Must(t, r.options.Exports.Add("sink-.*"))
	if text := fmt.Sprint(r.scan(t.Context()).Caveats); !strings.Contains(text, "--exclude pii-* matches no topic") ||
		!strings.Contains(text, "--export sink-* matches no group") || strings.Contains(text, "sink-.*") {
		t.Error(text)
	}
}

func TestAGroupThatAlsoReadsOtherTopicsIsNamed(t *testing.T) {
	r := newFixture(t)
	for topic, groups := range map[string][]string{"orders": {"fraud", "billing"}, "payments": {"fraud", "ledger"}, "billing-counts-repartition": {"billing"}} {
		r.topic(topic, 1, nil, 0, nil)
		for _, group := range groups {
			r.Commit(group, topic, 0)
		}
	}
	rig.Must(t, r.options.Include.Add("orders"))
	if text := fmt.Sprint(r.scan(t.Context()).Caveats); !strings.Contains(text, "Group fraud also reads topics that are left out: payments.") ||
		strings.Count(text, "also reads") != 1 {
		t.Error(text)
	}
}

func TestAReaderThatCommitsNothingIsFound(t *testing.T) {
	r := newFixture(t)
	r.topic("orders", 1, nil, 1, nil)
	rig.Must(t, r.NewClient(kgo.ConsumerGroup("flink"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit()).PollFetches(t.Context()).Err())
	if consumers := r.scan(t.Context()).named(t, "orders").Consumers; len(consumers) != 1 {
		t.Errorf("%v", consumers)
	}
}

func TestStreamsAndShareGroupsAreNotPassedOver(t *testing.T) {
	r := newFixture(t)
	r.topic("orders", 1, nil, 1, nil)
	r.Commit("counter", "orders", 0)
	r.Kafka.ControlKey(kmsg.ListGroups.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
		response := request.ResponseKind().(*kmsg.ListGroupsResponse)
		response.Groups = []kmsg.ListGroupsResponseGroup{{Group: "counter", ProtocolType: "streams"}, {Group: "workers", ProtocolType: "share"}}
		return response, nil, true
	})
	if report := r.scan(t.Context()); len(report.named(t, "orders").Consumers) != 1 || !strings.Contains(fmt.Sprint(report.Caveats), "under topics: workers.") {
		t.Errorf("%+v", report)
	}
}

func TestPrincipalsWithoutAnIdentityAreListed(t *testing.T) {
	r := newFixture(t)
	r.topic("shop.a", 1, nil, 0, nil)
	r.topic("shop.b", 1, nil, 0, nil)
	r.allow("User:reader", kadm.OpRead, kadm.ACLPatternPrefixed, "shop.")
	r.allow("User:owner", kadm.OpAll, kadm.ACLPatternLiteral, "shop.a")
	r.allow("User:mapped", kadm.OpRead, kadm.ACLPatternLiteral, "*")
	r.allow("User:stranger", kadm.OpWrite, kadm.ACLPatternLiteral, "shop")
	r.allow("User:*", kadm.OpWrite, kadm.ACLPatternLiteral, "shop.b")
	r.options.Config.Principals = []config.Principal{{Kafka: "User:mapped"}}
	report := r.scan(t.Context())
	if !slices.Equal(report.Principals, []Principal{{"User:owner", 1, 1}, {"User:reader", 2, 0}}) || !strings.Contains(report.Caveats[0], "User:*") {
		t.Errorf("%v, %v", report.Principals, report.Caveats)
	}
}

func TestWhatMayNotBeReadIsUnknown(t *testing.T) {
	r := newFixture(t)
	for name, operations := range map[string][]kadm.ACLOperation{
		"open": {kadm.OpRead, kadm.OpDescribeConfigs}, "sealed": {kadm.OpDescribe, kadm.OpDescribeConfigs}, "unlabelled": {kadm.OpRead}, "hidden": nil,
	} {
		r.topic(name, 2, nil, 10, keyed(10))
		for _, operation := range operations {
			r.allow("User:guest", operation, kadm.ACLPatternLiteral, name)
		}
	}
	r.options.Config.Kafka.SASL.Username = "guest"
	report := r.scan(t.Context())
	var got []string
	for _, topic := range report.Topics {
		got = append(got, topic.digest())
	}
	if want := []string{
		"ready key",
		"unknown key; not-sampled: could not tell what it holds: Kafka does not allow it to this identity",
		"unknown key; settings-unknown: could not tell its settings: Kafka does not allow it to this identity",
	}; !slices.Equal(got, want) {
		t.Errorf("%q", got)
	}
	if text := fmt.Sprint(report.Caveats, report.Cost.Assumptions); !strings.Contains(text, "Could not tell which principals") ||
		!strings.Contains(text, "want of a sample: sealed.") || !strings.Contains(text, "may describe") || report.Cost.Unpriced != 1 {
		t.Error(text)
	}
}

func TestATopicWhoseRecordsAreGoneIsNeitherReadyNorFree(t *testing.T) {
	r := newFixture(t)
	r.topic("nightly", 1, nil, 10, nil)
	_, err := r.Admin.DeleteRecords(t.Context(), kadm.Offsets{"nightly": {0: {Topic: "nightly", At: 10}}})
	rig.Must(t, err)
	if report := r.scan(t.Context()); report.named(t, "nightly").Verdict != Unknown || report.Cost.Unpriced != 1 {
		t.Errorf("%+v", report)
	}
}

func TestAScanThatIsCutShortSaysSo(t *testing.T) {
	r := newFixture(t)
	r.topic("orders", 1, nil, 10, nil)
	ctx, cancel := context.WithCancel(t.Context())
	r.Kafka.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
		cancel()
		return nil, nil, true
	})
	if got := r.scan(ctx).named(t, "orders"); got.Verdict != Unknown || !got.has(NotSampled) {
		t.Errorf("%+v", got)
	}
}

func TestAScanOnlyReads(t *testing.T) {
	r := newFixture(t)
	r.topic("orders", 2, nil, 10, nil)
	r.Commit("app", "orders", 0)
	r.Client.Close()
	reading := []kmsg.Key{
		kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.Metadata, kmsg.FindCoordinator, kmsg.DescribeConfigs, kmsg.DescribeACLs,
		kmsg.ListGroups, kmsg.DescribeGroups, kmsg.ConsumerGroupDescribe, kmsg.ListOffsets, kmsg.OffsetFetch, kmsg.Fetch,
	}
	r.Kafka.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		if metadata, ok := request.(*kmsg.MetadataRequest); ok && metadata.AllowAutoTopicCreation || !slices.Contains(reading, kmsg.Key(request.Key())) {
			t.Errorf("the scan sent %s", kmsg.NameForKey(request.Key()))
		}
		return nil, nil, false
	})
	if got := r.scan(t.Context()).named(t, "orders"); got.SampledRecords != 10 {
		t.Errorf("%+v", got)
	}
}

func TestEveryFindingIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reference/checks.md")
	rig.Must(t, err)
	for kind := range kinds {
		if !strings.Contains(string(manual), "| `"+string(kind)+"` |") {
			t.Errorf("docs/reference/checks.md has no row for %s", kind)
		}
	}
}

func TestAnOldMessageFormatIsNamed(t *testing.T) {
	r := newFixture(t)
	r.topic("old", 1, map[string]string{"message.format.version": "0.10.2"}, 10, keyed(10))
	if topic := r.scan(t.Context()).named(t, "old"); !topic.has(OldFormat) || topic.Verdict != Review {
		t.Errorf("got %s", topic.digest())
	}
}
