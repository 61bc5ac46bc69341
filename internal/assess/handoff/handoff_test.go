package handoff

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
	"github.com/topicferry/topicferry/mapping/iam"
)

const (
	oneWay = "direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}"
	twoWay = "direction: both, kafka: {topic: orders}, pubsub: {topic: orders, subscription: ferry}"
	listed = ", consumers: [{group: billing, subscription: billing}]"
)

var (
	billing = sandbox.SubscriptionName("billing")
	ofGroup = Options{Group: "billing"}
	ofTopic = Options{Topic: "orders"}
)

// A world has the Kafka topic orders with 6 partitions, and the Pub/Sub topic orders with the subscription billing.
type world struct {
	*rig.Rig
	t   *testing.T
	env *env.Env
}

func newWorld(t *testing.T, options rig.Options, route string, top ...string) *world {
	w := &world{Rig: rig.Start(t, options), t: t}
	w.KafkaTopic("orders", 6)
	w.PubSubTopic("orders")
	w.Subscription("billing", "orders", func(sub *pubsubpb.Subscription) { sub.AckDeadlineSeconds = 45 })
	w.configure(append(top, "routes: [{name: orders, "+route+"}]")...)
	return w
}

func (w *world) configure(lines ...string) {
	cfg := w.Config(lines...)
	var err error
	w.Connect(func() { w.env, err = Open(cfg, nil) })
	rig.Must(w.t, err)
	w.t.Cleanup(w.env.Close)
}

func (w *world) attempt(options Options) (*Sheet, error) {
	if options.Timeout == 0 {
		options.Timeout = rig.Timeout
	}
	options.Command = func(words ...string) string { return strings.Join(words, " ") }
	return Make(w.t.Context(), w.env, options)
}

// sheet wants one problem for each of the texts, which are its severity, a colon and some of its words.
func (w *world) sheet(options Options, problems ...string) *Sheet {
	w.t.Helper()
	sheet, err := w.attempt(options)
	rig.Must(w.t, err)
	matches := func(found provision.Finding, want string) bool {
		severity, words, _ := strings.Cut(want, ": ")
		return string(found.Severity) == severity && strings.Contains(found.Message+" "+found.Cure, words)
	}
	if !slices.EqualFunc(sheet.Problems, problems, matches) {
		w.t.Fatalf("the problems are %+v, want %q", sheet.Problems, problems)
	}
	return sheet
}

// produce writes keys as a producer would that knows of so many partitions. With no partitioner, it takes them in turn.
func (w *world) produce(keys int, partitioner mapping.Partitioner, partitions int) {
	var records []*kgo.Record
	for i := range keys {
		r := &kgo.Record{Topic: "orders", Key: fmt.Appendf(nil, "customer-%d", i*i), Partition: int32(i % partitions)}
		if partitioner != "" {
			r.Partition, _ = mapping.Placement{Partitioner: partitioner}.Partition(&mapping.Decoded{Record: *r}, partitions)
		}
		records = append(records, r)
	}
	w.Produce(records...)
}

func (w *world) store(entry state.Handover) {
	store, err := state.Open(w.env.Dialer, w.env.Config.Kafka, state.Handovers.Kind)
	rig.Must(w.t, err)
	defer store.Close()
	rig.Must(w.t, state.Handovers.PutCreating(w.t.Context(), store, map[string]state.Handover{billing: entry}))
}

func text(value *string) string {
	if value == nil {
		return "null"
	}
	return *value
}

func TestTheRouteHasThePartitionerThatTheProducersUse(t *testing.T) {
	const byAttribute = " key_attribute=key"
	limited := strings.Replace(twoWay, "kafka: {", "kafka: {partition_limit: 4, ", 1)
	for name, c := range map[string]struct {
		route            string
		keys, partitions int
		producers        mapping.Partitioner
		want             string
		checked          bool
		problems         []string
	}{
		"the route's":              {twoWay, 60, 6, mapping.Murmur2, "partitions=6 partitioner=murmur2", true, nil},
		"another, one way":         {oneWay, 60, 6, mapping.CRC32, "partitions=6 partitioner=crc32" + byAttribute, true, []string{"warning: kafka.partitioner: crc32"}},
		"another, both ways":       {twoWay, 60, 6, mapping.FNV1a, "partitions=6 partitioner=fnv1a", true, []string{"conflict: kafka.partitioner: fnv1a"}},
		"one of their own":         {oneWay, 60, 6, "", "partitions=6" + byAttribute, false, []string{"warning: no known partitioner"}},
		"keys beyond a limit of 1": {strings.Replace(limited, "4", "1", 1), 60, 6, mapping.Murmur2, "partitions=6", false, []string{"warning: beyond", "warning: at once"}},
		"partitions were added":    {twoWay, 60, 4, mapping.Murmur2, "partitions=6 partitioner=murmur2", false, []string{"warning: would put it now"}},
		"a limit":                  {limited, 60, 4, mapping.Murmur2, "partitions=4 partitioner=murmur2", true, nil},
		"no records":               {twoWay, 0, 6, "", "partitions=6 partitioner=murmur2", false, []string{"warning: unchecked"}},
		"one key that fits":        {twoWay, 1, 6, mapping.Murmur2, "partitions=6 partitioner=murmur2", false, []string{"warning: unchecked"}},
		"few that do not":          {oneWay, 3, 6, mapping.CRC32, "partitions=6" + byAttribute, false, []string{"warning: murmur2 does not fit"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, rig.Options{}, c.route+listed+", ordering: partition", "pubsub: {endpoint: 'us-east1-pubsub.googleapis.com:443'}")
			w.produce(c.keys, c.producers, c.partitions)
			want := "1 topic=projects/sandbox/topics/orders endpoint=us-east1-pubsub.googleapis.com:443 ordering=partition kafka_topic=orders " + c.want
			topic := w.sheet(ofTopic, c.problems...).Topics[0]
			rig.Equal(t, "the route", text(topic.Library.Route), want)
			rig.Equal(t, "checked", topic.Placement.Checked, c.checked)
			rig.Equal(t, "the group's route", text(w.sheet(ofGroup).Subscriptions[0].Library.Route), want)
		})
	}
}

func TestOlderKeysCountToo(t *testing.T) {
	const own = "warning: add its own to FERRY_ROUTE"
	for name, c := range map[string]struct {
		keys, partitions int
		older, want      mapping.Partitioner
		problem          string
	}{
		"a second partitioner": {150, 6, mapping.CRC32, "", own},
		"a few stray keys":     {4, 6, mapping.CRC32, "", own},
		"a grown topic":        {400, 4, mapping.Murmur2, mapping.Murmur2, "warning: among 4 partitions"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, rig.Options{}, oneWay+", ordering: lanes", "pubsub: {endpoint: 'us-east1-pubsub.googleapis.com:443'}")
			w.produce(c.keys, c.older, c.partitions)
			w.produce(400, mapping.Murmur2, 6)
			if got := w.sheet(ofTopic, c.problem).Topics[0].Placement; got.Checked || got.Partitioner != c.want {
				t.Errorf("%+v", got)
			}
		})
	}
}

func TestThePartitionerOfKafkasCopyIsCheckedUnderEveryOrdering(t *testing.T) {
	w := newWorld(t, rig.Options{}, oneWay)
	w.produce(60, mapping.CRC32, 6)
	for _, ordering := range []string{"key", "none"} {
		w.configure("routes: [{name: orders, "+twoWay+", ordering: "+ordering+"}]", "pubsub: {endpoint: 'us-east1-pubsub.googleapis.com:443'}")
		rig.Equal(t, "the placement", w.sheet(ofTopic, "conflict: kafka.partitioner: crc32").Topics[0].Placement, nil)
	}
}

func TestAConfigThatTheBridgeDoesNotRunGivesNoRoute(t *testing.T) {
	w := newWorld(t, rig.Options{}, oneWay+listed+", ordering: none")
	links, _, err := w.env.Links(t.Context())
	rig.Must(t, err)
	commit := func(ordering string) {
		w.CommitWithMetadata(links[0].Group, "orders", note.Note{Terms: note.Terms{Ordering: ordering}}.Metadata(), 0)
	}
	commit("none")
	rig.Equal(t, "the route", text(w.sheet(ofTopic).Topics[0].Library.Route), "1 topic=projects/sandbox/topics/orders ordering=none")
	commit("key")
	const fault = "conflict: topicferry accept"
	rig.Equal(t, "the producer's", text(w.sheet(ofTopic, fault).Topics[0].Library.Route), "null")
	rig.Equal(t, "the group's", text(w.sheet(ofGroup, fault).Subscriptions[0].Library.Route), "null")
}

func TestASchemasTypeComesFromTheRegistry(t *testing.T) {
	registry := registrytest.New(t)
	registry.Avro("orders-value", `{"type":"record","name":"Order","fields":[]}`)
	w := newWorld(t, rig.Options{}, oneWay+listed+", schema: {encoding: binary}", "schema_registry: {url: '"+registry.URL()+"'}")
	rig.Equal(t, "the type", w.sheet(ofGroup).Subscriptions[0].Sources[0].SchemaType, "Avro")
	registry.Fail(http.StatusForbidden)
	rig.Equal(t, "a type that is not known", w.sheet(ofGroup).Subscriptions[0].Sources[0].SchemaType, "")
}

func TestTwoRoutesOfOnePairAreOneTopic(t *testing.T) {
	w := newWorld(t, rig.Options{}, oneWay+"}, {name: back, direction: to-kafka, dead_letter: {kafka_topic: dead},"+
		" kafka: {topic: orders, key_attribute: id, timestamp_attribute: at, value_format: json}, pubsub: {subscription: billing}")
	sheet := w.sheet(ofTopic)
	topic := sheet.Topics[0]
	if len(sheet.Topics) != 1 || topic.Direction != config.Both || !topic.Reshapes || topic.DeadLetterTopic != "dead" || topic.MaxMessageBytes == 0 {
		t.Errorf("%+v", sheet.Topics)
	}
	rig.Equal(t, "the route", text(topic.Library.Route), "1 topic=projects/sandbox/topics/orders ordering=key key_attribute=id timestamp_attribute=at")
	rig.Equal(t, "the wait", sheet.Steps[2].Command, "wait --route orders --direction to-pubsub")
	rig.Equal(t, "the wait on the way back", sheet.WayBack[1].Command, "wait --route back --direction to-kafka")
}

func TestWhatWasConsumedIsGivenOnlyOnPubSub(t *testing.T) {
	w := newWorld(t, rig.Options{}, oneWay+listed)
	entry := state.Handover{Group: "billing", Repeats: 5, Consumed: &state.Consumed{Below: map[string]int64{"k.d.0": 7}, IDs: []string{"p.d.1"}, Uncovered: 2}}
	for _, entry.Phase = range []state.Phase{state.OnKafka, state.CuttingOver, state.RollingBack} {
		w.store(entry)
		rig.Equal(t, string(entry.Phase), text(w.sheet(ofGroup).Subscriptions[0].Library.Consumed), "null")
		rig.Equal(t, "a producer is held back", strings.Contains(w.sheet(ofTopic).Steps[0].Text, "billing ("+string(entry.Phase)), true)
	}
	entry.Phase = state.OnPubSub
	w.store(entry)
	sub := w.sheet(ofGroup).Subscriptions[0]
	rig.Equal(t, "consumed", text(sub.Library.Consumed), "1 k.d.0=7 p.d.1")
	rig.Equal(t, "repeats", *sub.Repeats, Repeats{AtMost: 5, Uncovered: 2})
	rig.Equal(t, "a producer is held back", strings.Contains(w.sheet(ofTopic).Steps[0].Text, "billing"), false)

	entry.Group = "audit"
	w.store(entry)
	rig.Equal(t, "another group's", text(w.sheet(ofGroup, "conflict: for group audit").Subscriptions[0].Library.Consumed), "null")
}

func TestAnEntryOfTheFirstReleaseGivesOnlyWhatIsSure(t *testing.T) {
	w := newWorld(t, rig.Options{}, oneWay+listed)
	links, _, err := w.env.Links(t.Context())
	rig.Must(t, err)
	link, id := links[0], state.TopicID(links[0].TopicID)
	word := func(topicID [16]byte, partition int32, end int64) string {
		return " " + strings.TrimSuffix(string(mapping.NewEncoder(link.EncoderConfig(link.ClusterID, topicID)).AppendID(nil, partition, 0)), ".0") + fmt.Sprint("=", end)
	}
	expect := func(storedID, want string, problems ...string) {
		t.Helper()
		w.store(state.Handover{Group: "billing", Phase: state.OnPubSub, Repeats: 3, Topics: []state.HandoverTopic{{Name: "orders", ID: storedID, Offsets: []int64{7, 9}}}})
		sub := w.sheet(ofGroup, problems...).Subscriptions[0]
		rig.Equal(t, "consumed", text(sub.Library.Consumed), "1"+want)
		rig.Equal(t, "uncovered", sub.Repeats.Uncovered, 3)
	}
	const partly = "warning: an earlier version"
	w.Commit("billing", "orders", 7)
	expect(id, "", partly) // Without the bridge's commits, nothing tells of generations.
	w.CommitWithMetadata(link.Group, "orders", note.Note{TopicID: id}.Metadata(), 20, 20)
	expect(id, word(link.TopicID, 0, 7), partly) // Without the group's, 9 may be only the log's start.
	w.Commit("billing", "orders", 7, 9)
	expect(id, word(link.TopicID, 0, 7)+word(link.TopicID, 1, 9))
	expect(state.TopicID([16]byte{1}), "", partly) // re-created since
	expect(state.NoTopicID, "", partly)
	w.CommitWithMetadata(link.Group, "orders", note.Note{TopicID: id}.WithGeneration(5).Metadata(), -1, 20)
	expect(id, word(link.TopicID, 0, 7), partly)
	w.CommitWithMetadata(link.Group, "orders", note.Note{TopicID: state.NoTopicID}.Metadata(), 20, 20) // Kafka was upgraded since.
	expect(state.NoTopicID, word([16]byte{}, 0, 7)+word([16]byte{}, 1, 9))
}

func TestSettingsArePubSubsButForThoseThatWaitForTheCutover(t *testing.T) {
	w := newWorld(t, rig.Options{}, oneWay+", consumers: [{group: billing, subscription: billing, retry: {max_backoff: 30s},"+
		" dead_letter: {pubsub_topic: dead}, push: {endpoint: 'https://example.com/in?token=hunter2'}}]")
	got := w.sheet(ofGroup).Subscriptions[0].Settings
	if got.FromConfig || got.AckDeadline != "45s" || got.MaxBackoff != "" || got.MaxAttempts != 5 || len(got.AtCutover) != 2 ||
		!strings.HasPrefix(got.Delivery, "push to") || strings.Contains(got.Delivery, "hunter2") {
		t.Errorf("%+v", got)
	}
	w.store(state.Handover{Group: "billing", Phase: state.OnPubSub, Consumed: &state.Consumed{}})
	if got := w.sheet(ofGroup).Subscriptions[0].Settings; got.Delivery != Pull || got.DeadLetterTopic != "" {
		t.Errorf("it states what the subscription lacks: %+v", got)
	}
	w.PubSub.Deny(billing, "GetSubscription")
	got = w.sheet(ofGroup, "unknown: "+iam.Viewer).Subscriptions[0].Settings
	if !got.FromConfig || got.AckDeadline != "10s" || got.InitialBackoff != "10s" || got.Retention != "7d" {
		t.Errorf("%+v", got)
	}
}

func TestOnlyWhatPubSubShowsCountsAsGranted(t *testing.T) {
	const member = "serviceAccount:billing@p.iam.gserviceaccount.com"
	w := newWorld(t, rig.Options{Secured: true}, oneWay+listed, "principals: [{kafka: 'User:guest', iam: '"+member+"'}]")
	_, err := w.Admin.CreateACLs(t.Context(), kadm.NewACLs().Allow("User:guest").AllowHosts().Topics("orders").Groups("billing").
		ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead))
	rig.Must(t, err)
	expect := func(policy Policy, granted, fromACLs int, problems ...string) {
		t.Helper()
		got, one := w.sheet(ofGroup, problems...).Subscriptions[0].Rights, []Grant{{Role: iam.Subscriber, Member: member}}
		if got.Policy != policy || !slices.Equal(got.Granted, one[:granted]) || !slices.Equal(got.FromACLs, one[:fromACLs]) {
			t.Errorf("%+v", got)
		}
	}
	expect(PolicyRead, 0, 1)
	rig.Must(t, w.PubSub.Grant(billing, iam.Subscriber, member))
	expect(PolicyRead, 1, 0)
	w.PubSub.Deny(billing, "GetIamPolicy")
	expect(PolicyUnknown, 0, 1, "unknown: "+iam.Admin)
	w.PubSub.Allow(billing, "GetIamPolicy")
	w.PubSub.SetHook(func(call pubsubd.Call) (fault pubsubd.Fault) {
		if call.Method == "GetIamPolicy" {
			fault.Err = status.Error(codes.Unimplemented, "no IAM")
		}
		return fault
	})
	expect(NoIAM, 0, 1)
}

func TestWhatCannotBeReadIsSaid(t *testing.T) {
	w := newWorld(t, rig.Options{Secured: true}, oneWay+listed+", ordering: lanes", "kafka: {sasl: {mechanism: plain, username: guest, password: secret}}")
	sub := w.sheet(ofGroup, "unknown: READ on the state topic", "unknown: may not be described").Subscriptions[0]
	if sub.Phase != UnknownPhase || sub.Library != (SubscriberLibrary{}) {
		t.Errorf("%+v", sub)
	}

	w.configure("routes: [{name: orders, " + oneWay + listed + "}]")
	w.PubSub.SetOutage(true)
	sheet, err := w.attempt(Options{Group: "billing", Timeout: 300 * time.Millisecond})
	rig.Must(t, err)
	if sub := sheet.Subscriptions[0]; !sheet.Has(provision.Unknown) || sheet.Has(provision.Conflict) || !sub.Settings.FromConfig || sub.Rights.Policy != PolicyUnknown {
		t.Errorf("%+v", sheet)
	}
}

func TestNamesAreExpandedAndSuggested(t *testing.T) {
	w := newWorld(t, rig.Options{}, "direction: to-pubsub, kafka: {topic_pattern: 'ord.*'}, pubsub: {topic: 'ps-{topic}'}, consumers: [{group: billing, subscription: 'b-{topic}'}]},"+
		"{name: merged, direction: to-pubsub, kafka: {topics: [left, right]}, pubsub: {topic: orders}, consumers: [{group: audit, subscription: billing}]")
	w.KafkaTopic("left", 1)
	w.KafkaTopic("right", 1)
	const missing = "conflict: topicferry apply"
	rig.Equal(t, "the subscription", w.sheet(ofGroup, missing, missing).Subscriptions[0].Name, sandbox.SubscriptionName("b-orders"))
	rig.Equal(t, "merged topics", len(w.sheet(Options{Group: "audit"}).Subscriptions[0].Sources), 2)
	for _, name := range []string{"orders", "ps-orders", sandbox.TopicName("ps-orders")} {
		rig.Equal(t, name, w.sheet(Options{Topic: name}, missing).Topics[0].Name, sandbox.TopicName("ps-orders"))
	}
	for want, options := range map[string]Options{
		"did you mean billing?": {Group: "biling"}, "did you mean orders?": {Topic: "ordres"}, "left, right": {Topic: sandbox.TopicName("orders")},
	} {
		if _, err := w.attempt(options); !problem.Is(err, problem.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", options, err, want)
		}
	}
}
