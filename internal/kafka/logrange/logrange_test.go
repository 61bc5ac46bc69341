package logrange_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// orders is two brokers, and a topic with five records of 600 kB in each of three partitions, which takes several fetches.
type orders struct {
	*rig.Rig
	t      *testing.T
	reader *logrange.Reader
}

type ranges = map[int32]logrange.Range

func newOrders(t *testing.T) *orders {
	t.Parallel()
	r := rig.New(t, kfake.NumBrokers(2), kfake.SeedTopics(3, "orders"))
	for partition := range int32(3) {
		rig.Must(t, r.Kafka.MoveTopicPartition("orders", partition, 1))
	}
	for n := range int32(15) {
		r.Produce(&kgo.Record{Topic: "orders", Partition: n % 3, Value: []byte(strings.Repeat("v", 600_000))})
	}
	return &orders{Rig: r, t: t, reader: &logrange.Reader{Client: r.Client, Topic: "orders"}}
}

// read returns each partition's offsets. It calls meanwhile at the first record.
func (r *orders) read(spans ranges, meanwhile func()) (map[int32]string, error) {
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
	r := newOrders(t)
	rig.Must(t, r.Kafka.MoveTopicPartition("orders", 0, 0))
	spans := ranges{0: {From: 1, To: 4}, 1: {To: 5}, 2: {From: 3, To: 3}}
	got, err := r.read(spans, func() {})
	if err != nil || !maps.Equal(got, map[int32]string{0: "123", 1: "01234"}) || spans[0].From != 4 {
		t.Errorf("read %v, leaving %v: %v", got, spans, err)
	}
}

func TestReadingFollowsLeadersAndAddresses(t *testing.T) {
	r := newOrders(t)
	got, err := r.read(whole(), func() {
		rig.Must(t, r.Kafka.RemoveNode(1))
		_, _, err := r.Kafka.AddNode(1, 0)
		rig.Must(t, err)
		for partition := range int32(3) {
			rig.Must(t, r.Kafka.MoveTopicPartition("orders", partition, partition%2))
		}
	})
	if err != nil || !maps.Equal(got, map[int32]string{0: "01234", 1: "01234", 2: "01234"}) {
		t.Errorf("read %v: %v", got, err)
	}
}

func TestWhatCannotBeReadIsAnError(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spoil func(*orders) error
		want  error
	}{
		"deleted records": {func(r *orders) error {
			return errors.Join(r.Kafka.DeleteRecords("orders", 0, 5), r.Kafka.DeleteRecords("orders", 1, 5), r.Kafka.DeleteRecords("orders", 2, 5))
		}, kerr.OffsetOutOfRange},
		"a deleted topic": {func(r *orders) error { return r.Kafka.DeleteTopic("orders") }, kerr.UnknownTopicOrPartition},
		"a re-created topic": {func(r *orders) error {
			return errors.Join(r.Kafka.DeleteTopic("orders"), r.Kafka.CreateTopic("orders", 3, nil))
		}, logrange.ErrRecreated},
		"a missing right": {func(r *orders) error {
			r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.TopicAuthorizationFailed})
			return nil
		}, kerr.TopicAuthorizationFailed},
	} {
		t.Run(name, func(t *testing.T) {
			r := newOrders(t)
			if _, err := r.read(whole(), func() { rig.Must(t, c.spoil(r)) }); !errors.Is(err, c.want) {
				t.Errorf("the error is %v", err)
			}
		})
	}
}

func TestTheVisitorsErrorEndsTheReading(t *testing.T) {
	r := newOrders(t)
	enough, visits := errors.New("enough"), 0
	err := r.reader.Read(t.Context(), whole(), func(*kgo.Record) error { visits++; return enough })
	if !errors.Is(err, enough) || visits != 1 {
		t.Errorf("after %d visits the error is %v", visits, err)
	}
}

func TestDeletedRecordsAreSkippedOnRequest(t *testing.T) {
	r := newOrders(t)
	rig.Must(t, r.Kafka.DeleteRecords("orders", 1, 3))
	starts := map[int32]int64{}
	r.reader.SkipDeleted, r.reader.Skipped = true, func(partition int32, start int64) { starts[partition] = start }
	got, err := r.read(whole(), func() {})
	if err != nil || !maps.Equal(got, map[int32]string{0: "01234", 1: "34", 2: "01234"}) || !maps.Equal(starts, map[int32]int64{1: 3}) {
		t.Errorf("read %v, skipping to %v: %v", got, starts, err)
	}
	if _, err := r.read(ranges{0: {From: 9, To: 10}}, func() {}); !errors.Is(err, kerr.OffsetOutOfRange) {
		t.Errorf("past the end, the error is %v", err)
	}
}

func TestAScanServesEachCursorByItself(t *testing.T) {
	r := newOrders(t)
	r.KafkaTopic("refunds", 1)
	r.Produce(&kgo.Record{Topic: "refunds"}, &kgo.Record{Topic: "refunds"})
	rig.Must(t, r.Kafka.DeleteRecords("orders", 2, 5))
	cursors := []*logrange.Cursor{
		{Topic: "orders", Range: logrange.Range{To: 5}},
		{Topic: "orders", Range: logrange.Range{From: 3, To: 5}},
		{Topic: "orders", Partition: 1, Range: logrange.Range{To: 5}},
		{Topic: "orders", Partition: 2, Range: logrange.Range{To: 5}},
		{Topic: "refunds", Range: logrange.Range{To: 2}},
	}
	got := make([]string, len(cursors))
	for i, c := range cursors {
		c.FetchBytes = 1 << 10
		c.Visit = func(record *kgo.Record) error {
			got[i] += fmt.Sprint(record.Offset)
			if record.Partition == 1 && record.Offset == 1 {
				return logrange.ErrEnough
			}
			return nil
		}
	}
	logrange.Scanner{Client: r.Client}.Scan(t.Context(), cursors)
	rig.Equal(t, "the offsets", strings.Join(got, ","), "01234,34,01,,01")
	rig.Equal(t, "where the cursor stands that had enough", cursors[2].From, 2)
	for i, c := range cursors {
		if deleted := i == 3; deleted != (c.Err != nil) || deleted != errors.Is(c.Err, kerr.OffsetOutOfRange) {
			t.Errorf("cursor %d has the error %v", i, c.Err)
		}
	}
}

func TestBatchesAreInflatedAFewAtATimeAndNoneIsLost(t *testing.T) {
	t.Parallel()
	r := rig.New(t, kfake.SeedTopics(1, "orders"))
	producer := r.NewClient(kgo.ProducerBatchCompression(kgo.GzipCompression()), kgo.TransactionalID("t"))
	for n := range 8 {
		rig.Must(t, producer.BeginTransaction())
		rig.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: make([]byte, 300_000)}).FirstErr())
		rig.Must(t, producer.EndTransaction(t.Context(), n%4 == 3))
	}
	fetches := rig.CountRequests[*kmsg.FetchRequest](r.Kafka)
	var got []int64
	cursor := &logrange.Cursor{Topic: "orders", Range: logrange.Range{To: 16}, Visit: func(record *kgo.Record) error {
		got = append(got, record.Offset)
		return nil
	}}
	logrange.Scanner{Client: r.Client, ResponseBytes: 100_000}.Scan(t.Context(), []*logrange.Cursor{cursor})
	if fmt.Sprint(got) != "[6 14]" || cursor.Err != nil || fetches.Load() != 4 {
		t.Errorf("read %v in %d fetches: %v", got, fetches.Load(), cursor.Err)
	}
}

// Each broker keeps its first answer back until all three have been asked.
func TestAScanAsksAllLeadersAtOnceWithinOneBound(t *testing.T) {
	t.Parallel()
	r := rig.New(t, kfake.NumBrokers(3), kfake.SeedTopics(3, "orders"))
	var got []int64
	var cursors []*logrange.Cursor
	for partition := range int32(3) {
		rig.Must(t, r.Kafka.MoveTopicPartition("orders", partition, partition))
		r.Produce(&kgo.Record{Topic: "orders", Partition: partition}, &kgo.Record{Topic: "orders", Partition: partition})
		c := &logrange.Cursor{Topic: "orders", Partition: partition, Range: logrange.Range{From: 1, To: 2}}
		c.Visit = func(record *kgo.Record) error {
			got = append(got, record.Offset)
			return nil
		}
		c.More = func() bool {
			if c.To == 1 {
				return false
			}
			c.Range = logrange.Range{To: 1}
			return true
		}
		cursors = append(cursors, c)
	}
	var brokers, room atomic.Int32
	allAsked := make(chan struct{})
	r.Kafka.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
		if fetch := request.(*kmsg.FetchRequest); fetch.Topics[0].Partitions[0].FetchOffset == 1 {
			room.Add(fetch.MaxBytes)
			if brokers.Add(1) == 3 {
				close(allAsked)
			}
			r.Kafka.SleepControl(func() {
				select {
				case <-allAsked:
				case <-t.Context().Done():
				}
			})
		}
		return nil, nil, false
	})
	logrange.Scanner{Client: r.Client, ResponseBytes: 300_000}.Scan(t.Context(), cursors)
	slices.Sort(got)
	rig.Equal(t, "offsets", fmt.Sprint(got), "[0 0 0 1 1 1]")
	rig.Equal(t, "requests and their room", fmt.Sprint(brokers.Load(), room.Load()), "3 300000")
}
