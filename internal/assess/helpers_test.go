package assess

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/cost"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A fixture is a secured cluster of two brokers, and the options to assess it with.
type fixture struct {
	*rig.Rig
	t       *testing.T
	options Options
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	r := rig.Start(t, rig.Options{
		Secured: true, Kafka: []kfake.Opt{kfake.NumBrokers(2)},
		// These tests look at what a producer's defaults do.
		Client: []kgo.Opt{
			kgo.RecordPartitioner(kgo.UniformBytesPartitioner(64<<10, true, true, nil)),
			kgo.ProducerBatchCompression(kgo.SnappyCompression()), kgo.ProducerLinger(10 * time.Millisecond),
		},
	})
	options := Options{Config: r.Config("pubsub: {project: p}"), Direction: config.ToPubSub, Records: 3000, Prices: cost.ListPrices()}
	return &fixture{Rig: r, t: t, options: options}
}

// topic makes a topic, and count records of which shape may change each.
func (r *fixture) topic(name string, partitions int32, settings map[string]string, count int, shape func(int, *kgo.Record)) {
	r.t.Helper()
	rig.Must(r.t, r.Kafka.CreateTopic(name, partitions, settings))
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: name, Value: []byte("confidential")}
		if shape != nil {
			shape(i, records[i])
		}
	}
	r.Produce(records...)
}

func keyed(keys int) func(int, *kgo.Record) {
	return func(i int, record *kgo.Record) { record.Key = fmt.Appendf(nil, "confidential-%d", i%keys) }
}

func (r *fixture) allow(principal string, operation kadm.ACLOperation, pattern kadm.ACLPattern, topic string) {
	r.t.Helper()
	_, err := r.Admin.CreateACLs(r.t.Context(), kadm.NewACLs().Allow(principal).Operations(operation).ResourcePatternType(pattern).Topics(topic))
	rig.Must(r.t, err)
}

func (r *fixture) scan(ctx context.Context) *Report {
	r.t.Helper()
	dialer, err := kafka.NewDialer(r.options.Config.Kafka, nil)
	rig.Must(r.t, err)
	cluster, err := sample.Open(r.t.Context(), dialer)
	rig.Must(r.t, err)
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
