package produce_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/kafka/topology/topologytest"
)

const patience = 30 * time.Second

// A rig is two brokers, and the topics "orders" and "refunds" with two partitions each.
type rig struct {
	*kfake.Cluster
	*produce.Writer
	t     *testing.T
	ctx   context.Context
	kafka *kafka.Dialer
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T, codec kgo.CompressionCodec, edits ...topologytest.Edit) *rig {
	t.Parallel()
	var metadata topologytest.Metadata
	metadata.Set(edits...)
	cluster := kfake.MustCluster(kfake.NumBrokers(2), kfake.SeedTopics(2, "orders", "refunds"), metadata.Option())
	t.Cleanup(cluster.Close)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	kafka, err := kafka.NewDialer(config.Kafka{Brokers: cluster.ListenAddrs()[:1]}, nil)
	must(t, err)
	client, err := kafka.Client()
	must(t, err)
	t.Cleanup(client.Close)
	watcher := topology.NewWatcher(client, nil)
	stop, err := watcher.Start(ctx, time.Hour, func() {})
	t.Cleanup(stop)
	must(t, err)
	writer, err := produce.NewWriter(kafka, watcher, codec)
	must(t, err)
	t.Cleanup(writer.Close)
	return &rig{Cluster: cluster, Writer: writer, t: t, ctx: ctx, kafka: kafka}
}

func always() bool { return true }

func batch(values string) (records []*kgo.Record) {
	for value := range strings.FieldsSeq(values) {
		records = append(records, &kgo.Record{Value: []byte(value), Timestamp: time.Now()})
	}
	return records
}

// write sends a batch until Kafka has it, as the bridge does.
func (r *rig) write(s *produce.Sequence, records []*kgo.Record) {
	r.t.Helper()
	s.Load(records)
	r.resend(s)
}

func (r *rig) resend(s *produce.Sequence) {
	r.t.Helper()
	var last error
	for r.ctx.Err() == nil {
		err := s.Send(r.ctx, always)
		if err == nil {
			return
		} else if r.ctx.Err() == nil {
			last = err
		}
		time.Sleep(10 * time.Millisecond)
	}
	r.t.Errorf("the batch was never written: %v", last)
}

func (r *rig) read(topic string, partition int32) (records []*kgo.Record) {
	r.t.Helper()
	reader, err := r.kafka.Client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}}))
	must(r.t, err)
	defer reader.Close()
	for end := r.PartitionInfo(topic, partition).HighWatermark; int64(len(records)) < end; {
		fetches := reader.PollFetches(r.ctx)
		must(r.t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func (r *rig) want(topic string, partition int32, values string) {
	r.t.Helper()
	var got []string
	for _, record := range r.read(topic, partition) {
		got = append(got, string(record.Value))
	}
	if strings.Join(got, " ") != values {
		r.t.Errorf("%s/%d holds %q, want %q", topic, partition, got, values)
	}
}
