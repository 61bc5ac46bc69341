package assess

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/cost"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka"
)

type rig struct {
	t       *testing.T
	kafka   *kfake.Cluster
	client  *kgo.Client
	admin   *kadm.Client
	options Options
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	kafka, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.EnableSASL(), kfake.EnableACLs(),
		kfake.Superuser("PLAIN", "admin", "secret"), kfake.User("PLAIN", "guest", "secret"))
	must(t, err)
	t.Cleanup(kafka.Close)
	r := &rig{t: t, kafka: kafka}
	r.client = r.newClient()
	r.admin = kadm.NewClient(r.client)
	cfg, err := config.Parse("test", fmt.Appendf(nil,
		"{kafka: {brokers: [%q], sasl: {mechanism: plain, username: admin, password: secret}}, pubsub: {project: p}}", kafka.ListenAddrs()[0]))
	must(t, err)
	r.options = Options{Config: cfg, Direction: config.ToPubSub, Records: 3000, Prices: cost.ListPrices()}
	return r
}

func (r *rig) newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.kafka.ListenAddrs()...), kgo.ProducerBatchMaxBytes(16<<20),
		kgo.SASL(plain.Auth{User: "admin", Pass: "secret"}.AsMechanism()))...)
	must(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// topic makes a topic, and count records of which shape may change each.
func (r *rig) topic(name string, partitions int32, settings map[string]string, count int, shape func(int, *kgo.Record)) {
	r.t.Helper()
	must(r.t, r.kafka.CreateTopic(name, partitions, settings))
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: name, Value: []byte("confidential")}
		if shape != nil {
			shape(i, records[i])
		}
	}
	must(r.t, r.client.ProduceSync(r.t.Context(), records...).FirstErr())
}

func keyed(keys int) func(int, *kgo.Record) {
	return func(i int, record *kgo.Record) { record.Key = fmt.Appendf(nil, "confidential-%d", i%keys) }
}

func (r *rig) commit(group, topic, metadata string) {
	r.t.Helper()
	must(r.t, r.admin.CommitAllOffsets(r.t.Context(), group, kadm.Offsets{topic: {0: {Topic: topic, LeaderEpoch: -1, Metadata: metadata}}}))
}

func (r *rig) allow(principal string, operation kadm.ACLOperation, pattern kadm.ACLPattern, topic string) {
	r.t.Helper()
	_, err := r.admin.CreateACLs(r.t.Context(), kadm.NewACLs().Allow(principal).Operations(operation).ResourcePatternType(pattern).Topics(topic))
	must(r.t, err)
}

func (r *rig) scan(ctx context.Context) *Report {
	r.t.Helper()
	kafka, err := kafka.NewDialer(r.options.Config.Kafka, nil)
	must(r.t, err)
	cluster, err := sample.Open(r.t.Context(), kafka)
	must(r.t, err)
	defer cluster.Close()
	return Run(ctx, cluster, r.options)
}

func (r *Report) named(t *testing.T, name string) Topic {
	t.Helper()
	at := slices.IndexFunc(r.Topics, func(topic Topic) bool { return topic.Name == name })
	if at < 0 {
		t.Fatalf("no topic %s; left out: %v", name, r.LeftOut)
	}
	return r.Topics[at]
}

// digest is a topic's verdict, ordering and findings in one line.
func (t Topic) digest() string {
	text := fmt.Sprintf("%s %s", t.Verdict, t.Ordering.Mode)
	for _, finding := range t.Findings {
		text += fmt.Sprintf("; %s: %s", finding.Kind, finding)
	}
	return text
}
