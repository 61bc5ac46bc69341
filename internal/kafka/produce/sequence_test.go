package produce_test

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/produce"
)

// fail has the broker answer an attempt at a batch with an error. kfake stores it all the same if that is a timeout.
func (r *fixture) fail(s *produce.Sequence, records []*kgo.Record, with *kerr.Error) error {
	r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: with})
	s.Load(records)
	return s.Send(r.ctx, always)
}

func TestRecordsArriveWholeUnderEveryCodec(t *testing.T) {
	t.Parallel()
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		t.Run(codec, func(t *testing.T) {
			r := newFixture(t, kafka.Codec(codec))
			now := time.UnixMilli(time.Now().UnixMilli())
			sent := []*kgo.Record{
				{Key: []byte("k"), Value: bytes.Repeat([]byte("v"), 5000), Timestamp: now, Headers: []kgo.RecordHeader{{Key: "null"}, {Key: "empty", Value: []byte{}}}},
				{Key: []byte{}, Timestamp: now.Add(-time.Second)},
				{Value: []byte{}, Timestamp: now.Add(time.Second)},
			}
			r.write(r.Producer("orders").Sequence(1), sent)
			got := r.read("orders", 1)
			if len(got) != len(sent) || (got[0].Attrs.CompressionType() == 0) != (codec == "none") {
				t.Fatalf("got %+v", got)
			}
			for i, want := range sent {
				if g := got[i]; !reflect.DeepEqual([][]byte{g.Key, g.Value}, [][]byte{want.Key, want.Value}) || !g.Timestamp.Equal(want.Timestamp) ||
					len(g.Headers)+len(want.Headers) > 0 && !reflect.DeepEqual(g.Headers, want.Headers) {
					t.Errorf("record %d is %+v", i, g)
				}
			}
		})
	}
}

func TestPartitionsThatShareRequestsKeepTheirOrder(t *testing.T) {
	r := newFixture(t, kgo.NoCompression())
	var writing sync.WaitGroup
	for _, topic := range []string{"orders", "refunds"} {
		producer := r.Producer(topic)
		for partition := range int32(2) {
			writing.Go(func() {
				var values []string
				for s := producer.Sequence(partition); len(values) < 50; {
					values = append(values, fmt.Sprint(topic, partition, "-", len(values)))
					r.write(s, batch(values[len(values)-1]))
				}
				r.want(topic, partition, strings.Join(values, " "))
			})
		}
	}
	writing.Wait()
}

func TestARepeatOfAStoredBatchMakesNoDuplicate(t *testing.T) {
	r := newFixture(t, kgo.NoCompression())
	s := r.Producer("orders").Sequence(0)
	if err := r.fail(s, batch("a b"), kerr.RequestTimedOut); err == nil || produce.IsRefusal(err) {
		t.Errorf("the error is %v", err)
	}
	r.want("orders", 0, "a b")
	r.resend(s)
	r.write(s, batch("c"))
	r.want("orders", 0, "a b c")
}

func TestOtherRecordsAreNotTakenForARepeatOfADoubtfulBatch(t *testing.T) {
	r := newFixture(t, kgo.NoCompression())
	s := r.Producer("orders").Sequence(0)
	if err := r.fail(s, batch("a"), kerr.RequestTimedOut); err == nil {
		t.Error("the attempt succeeded")
	}
	r.write(s, batch("b"))
	r.want("orders", 0, "a b")
}

func TestARefusedBatchLeavesNothingAndTheNextGoesOn(t *testing.T) {
	r := newFixture(t, kgo.NoCompression())
	s := r.Producer("orders").Sequence(0)
	r.write(s, batch("a"))
	s.Load(batch("b " + strings.Repeat("x", 2<<20)))
	if err := s.Send(r.ctx, always); !produce.IsTooLarge(err) || !produce.IsRefusal(err) {
		t.Errorf("the error is %v", err)
	}
	r.write(s, batch("b"))
	r.want("orders", 0, "a b")
}

func TestABatchThatIsNoLongerWantedIsNotSent(t *testing.T) {
	r := newFixture(t, kgo.NoCompression())
	s := r.Producer("orders").Sequence(0)
	s.Load(batch("a"))
	if err := s.Send(r.ctx, func() bool { return false }); err == nil {
		t.Error("the attempt succeeded")
	}
	r.want("orders", 0, "")
}

func TestOnlyAGapAfterAConfirmedBatchIsALoss(t *testing.T) {
	r := newFixture(t, kgo.NoCompression())
	s := r.Producer("orders").Sequence(0)
	for _, step := range []struct {
		value string
		with  *kerr.Error
		lost  bool
	}{{"a", kerr.OutOfOrderSequenceNumber, false}, {"b", kerr.UnknownProducerID, false}, {"c", kerr.OutOfOrderSequenceNumber, true}} {
		if err := r.fail(s, batch(step.value), step.with); err == nil || errors.Is(err, produce.ErrLost) != step.lost {
			t.Errorf("at %s the error is %v", step.value, err)
		}
		r.resend(s)
	}
	r.want("orders", 0, "a b c")
}

func TestABrokerThatFailsOnANegativeTimestampRefusesTheBatch(t *testing.T) {
	r := newFixture(t, kgo.NoCompression())
	s := r.Producer("orders").Sequence(0)
	for millis, refused := range map[int64]bool{-5000: true, -1: false} {
		records := batch("a b")
		records[1].Timestamp = time.UnixMilli(millis)
		if err := r.fail(s, records, kerr.UnknownServerError); err == nil || produce.IsRefusal(err) != refused {
			t.Errorf("for %d the error is %v", millis, err)
		}
	}
}
