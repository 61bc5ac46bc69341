package produce_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/kafka/topology/topologytest"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A fixture is two brokers, and the topics "orders" and "refunds" with two partitions each.
type fixture struct {
	*kfake.Cluster
	*produce.Writer
	t      *testing.T
	ctx    context.Context
	shared *rig.Rig
}

func newFixture(t *testing.T, codec kgo.CompressionCodec, edits ...topologytest.Edit) *fixture {
	t.Parallel()
	var metadata topologytest.Metadata
	metadata.Set(edits...)
	shared := rig.New(t, kfake.NumBrokers(2), kfake.SeedTopics(2, "orders", "refunds"), metadata.Option())
	cluster := shared.Kafka
	ctx, cancel := context.WithTimeout(t.Context(), rig.Timeout)
	t.Cleanup(cancel)
	dialer, err := kafka.NewDialer(config.Kafka{Brokers: cluster.ListenAddrs()[:1]}, nil)
	rig.Must(t, err)
	client, err := dialer.Client()
	rig.Must(t, err)
	t.Cleanup(client.Close)
	watcher := topology.NewWatcher(client, nil)
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	watching.Go(func() { watcher.Run(t.Context(), time.Hour, func(*topology.View, error) {}) })
	rig.Eventually(t, "there is a view", func() bool { return watcher.View().Topics != nil })
	writer, err := produce.NewWriter(dialer, watcher, codec)
	rig.Must(t, err)
	t.Cleanup(writer.Close)
	return &fixture{Cluster: cluster, Writer: writer, t: t, ctx: ctx, shared: shared}
}

func always() bool { return true }

func batch(values string) (records []*kgo.Record) {
	for value := range strings.FieldsSeq(values) {
		records = append(records, &kgo.Record{Value: []byte(value), Timestamp: time.Now()})
	}
	return records
}

// write sends a batch until Kafka has it, as the bridge does.
func (r *fixture) write(s *produce.Sequence, records []*kgo.Record) {
	r.t.Helper()
	s.Load(records)
	r.resend(s)
}

func (r *fixture) resend(s *produce.Sequence) {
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

func (r *fixture) read(topic string, partition int32) []*kgo.Record {
	r.t.Helper()
	return slices.DeleteFunc(r.shared.Records(topic), func(record *kgo.Record) bool { return record.Partition != partition })
}

func (r *fixture) want(topic string, partition int32, values string) {
	r.t.Helper()
	var got []string
	for _, record := range r.read(topic, partition) {
		got = append(got, string(record.Value))
	}
	if strings.Join(got, " ") != values {
		r.t.Errorf("%s/%d holds %q, want %q", topic, partition, got, values)
	}
}
