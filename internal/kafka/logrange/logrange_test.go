package logrange_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
)

// A rig is two brokers, and "orders" with five records of 600 kB in each of three partitions, which takes several fetches.
type rig struct {
	*kfake.Cluster
	t      *testing.T
	reader *logrange.Reader
}

type ranges = map[int32]logrange.Range

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	cluster := kfake.MustCluster(kfake.NumBrokers(2), kfake.SeedTopics(3, "orders"))
	t.Cleanup(cluster.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()[0]), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	must(t, err)
	t.Cleanup(client.Close)
	var records []*kgo.Record
	for n := range int32(15) {
		must(t, cluster.MoveTopicPartition("orders", n%3, 1))
		records = append(records, &kgo.Record{Topic: "orders", Partition: n % 3, Value: []byte(strings.Repeat("v", 600_000))})
	}
	must(t, client.ProduceSync(t.Context(), records...).FirstErr())
	return &rig{Cluster: cluster, t: t, reader: &logrange.Reader{Client: client, Topic: "orders"}}
}

// read returns each partition's offsets. It calls meanwhile at the first record.
func (r *rig) read(spans ranges, meanwhile func()) (map[int32]string, error) {
	offsets := map[int32]string{}
	err := r.reader.Read(r.t.Context(), spans, func(record *kgo.Record) error {
		if len(offsets) == 0 {
			meanwhile()
		}
		offsets[record.Partition] += fmt.Sprint(record.Offset)
		return nil
	})
	return offsets, err
}

func whole() ranges { return ranges{0: {To: 5}, 1: {To: 5}, 2: {To: 5}} }

func TestOnlyTheRangesAreRead(t *testing.T) {
	r := newRig(t)
	must(t, r.MoveTopicPartition("orders", 0, 0))
	spans := ranges{0: {From: 1, To: 4}, 1: {To: 5}, 2: {From: 3, To: 3}}
	got, err := r.read(spans, func() {})
	if err != nil || !maps.Equal(got, map[int32]string{0: "123", 1: "01234"}) || spans[0].From != 4 {
		t.Errorf("read %v, leaving %v: %v", got, spans, err)
	}
}

func TestReadingFollowsLeadersAndAddresses(t *testing.T) {
	r := newRig(t)
	got, err := r.read(whole(), func() {
		must(t, r.RemoveNode(1))
		_, _, err := r.AddNode(1, 0)
		must(t, err)
		for partition := range int32(3) {
			must(t, r.MoveTopicPartition("orders", partition, partition%2))
		}
	})
	if err != nil || !maps.Equal(got, map[int32]string{0: "01234", 1: "01234", 2: "01234"}) {
		t.Errorf("read %v: %v", got, err)
	}
}

func TestWhatCannotBeReadIsAnError(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spoil func(*rig) error
		want  error
	}{
		"deleted records": {func(r *rig) error {
			return errors.Join(r.DeleteRecords("orders", 0, 5), r.DeleteRecords("orders", 1, 5), r.DeleteRecords("orders", 2, 5))
		}, kerr.OffsetOutOfRange},
		"a deleted topic":    {func(r *rig) error { return r.DeleteTopic("orders") }, kerr.UnknownTopicOrPartition},
		"a re-created topic": {func(r *rig) error { return errors.Join(r.DeleteTopic("orders"), r.CreateTopic("orders", 3, nil)) }, logrange.ErrRecreated},
		"a missing right": {func(r *rig) error {
			r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.TopicAuthorizationFailed})
			return nil
		}, kerr.TopicAuthorizationFailed},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			if _, err := r.read(whole(), func() { must(t, c.spoil(r)) }); !errors.Is(err, c.want) {
				t.Errorf("the error is %v", err)
			}
		})
	}
}

func TestTheVisitorsErrorEndsTheReading(t *testing.T) {
	r := newRig(t)
	enough, visits := errors.New("enough"), 0
	err := r.reader.Read(t.Context(), whole(), func(*kgo.Record) error { visits++; return enough })
	if !errors.Is(err, enough) || visits != 1 {
		t.Errorf("after %d visits the error is %v", visits, err)
	}
}
