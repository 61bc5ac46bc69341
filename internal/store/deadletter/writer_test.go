package deadletter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

var (
	inKafka  = Target{KafkaTopic: "dead"}
	inPubSub = Target{PubSubTopic: sandbox.TopicName("dead")}
)

type fixture struct {
	*rig.Rig
	*Writer
	reader *kgo.Client
	// read and delivered count the records and the messages that have been returned.
	read      int64
	delivered int
}

// newFixture has no topics yet.
func newFixture(t *testing.T, options ...kfake.Opt) *fixture {
	t.Helper()
	r := &fixture{Rig: rig.New(t, options...)}
	dialer, err := kafka.NewDialer(config.Kafka{Brokers: r.KafkaBrokers()}, nil)
	rig.Must(t, err)
	pool, err := pubsub.Connect(config.PubSub{})
	rig.Must(t, err)
	t.Cleanup(pool.Close)
	r.Writer, err = NewWriter(dialer, pool)
	rig.Must(t, err)
	t.Cleanup(r.Close)
	r.reader = r.NewClient(kgo.MetadataMinAge(10 * time.Millisecond))
	return r
}

func (r *fixture) createTopics(t *testing.T, maxMessageBytes int) {
	t.Helper()
	rig.Must(t, r.Kafka.CreateTopic("dead", 2, map[string]string{"max.message.bytes": fmt.Sprint(maxMessageBytes)}))
	rig.Must(t, r.CreatePubSubTopic("dead"))
}

// newRecords and newMessages return what was written since their last call.
func (r *fixture) newRecords(t rapid.TB) (records []*kgo.Record) {
	t.Helper()
	r.reader.AddConsumeTopics("dead")
	var end int64
	for _, partition := range r.Kafka.PartitionInfos("dead") {
		end += partition.HighWatermark
	}
	for r.read+int64(len(records)) < end {
		fetches := r.reader.PollFetches(context.Background())
		rig.Must(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	r.read = end
	return records
}

func (r *fixture) newMessages() (messages []*pubsubpb.PubsubMessage) {
	messages = r.Published("dead")[r.delivered:]
	r.delivered += len(messages)
	return messages
}

// wantRoundTrip returns how many records and messages the letter took.
func (r *fixture) wantRoundTrip(t rapid.TB, letter Letter) (records, messages int) {
	t.Helper()
	rig.Must(t, r.Write(context.Background(), inKafka, letter))
	rig.Must(t, r.Write(context.Background(), inPubSub, letter))
	inRecords, inMessages := recordPieces(t, r.newRecords(t)...), messagePieces(t, r.newMessages()...)
	for _, pieces := range [][]Piece{inRecords, inMessages} {
		got, _ := assemble(t, pieces)
		wantLetter(t, got, letter)
	}
	return len(inRecords), len(inMessages)
}

func TestAnyLetterComesBackFromBothSystems(t *testing.T) {
	r := newFixture(t)
	r.createTopics(t, 20_000)
	rapid.Check(t, func(t *rapid.T) { r.wantRoundTrip(t, anyLetter(t)) })
}

func TestKafkaLetterKeepsItsRecordAndIsNew(t *testing.T) {
	r := newFixture(t)
	r.createTopics(t, 1<<20)
	letter, before := sample(), time.Now().Truncate(time.Millisecond)
	rig.Must(t, r.Write(t.Context(), inKafka, letter))
	got := r.newRecords(t)[0]
	if !bytes.Equal(got.Key, letter.Key) || !bytes.Equal(got.Value, letter.Value) || got.Headers[0].Key != "trace" || got.Timestamp.Before(before) {
		t.Errorf("got %+v", got)
	}
}

func TestLargeLetters(t *testing.T) {
	r := newFixture(t)
	r.createTopics(t, 1_048_588)
	manyHeaders := sample()
	for n := range 5000 {
		manyHeaders.Headers = append(manyHeaders.Headers, kgo.RecordHeader{Key: fmt.Sprint("header-", n), Value: []byte("0123456789")})
	}
	r.wantRoundTrip(t, manyHeaders)
	for size, whole := range map[int]bool{9_999_000: true, 9_999_900: false} {
		letter := sample()
		letter.Value = bytes.Repeat([]byte("0123456789"), size/10)
		if records, messages := r.wantRoundTrip(t, letter); records < 10 || (messages == 1) != whole {
			t.Errorf("%d bytes took %d records and %d messages", size, records, messages)
		}
	}
}

func TestTinyKafkaLimit(t *testing.T) {
	r := newFixture(t)
	r.createTopics(t, 300)
	letter := sample()
	letter.Value = bytes.Repeat([]byte("0123456789"), 2000)
	r.wantRoundTrip(t, letter)

	rig.Must(t, r.Kafka.CreateTopic("hopeless", 1, map[string]string{"max.message.bytes": "100"}))
	if err := r.Write(t.Context(), Target{KafkaTopic: "hopeless"}, letter); !errors.Is(err, kerr.MessageTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestConcurrentLettersDoNotDisturbEachOther(t *testing.T) {
	const letters = 300
	r := newFixture(t)
	r.createTopics(t, 2000)
	var writers errgroup.Group
	for n := range letters {
		letter := sample()
		letter.Source.Offset = int64(n)
		if n%3 == 0 {
			letter.Value = make([]byte, 5000)
		}
		writers.Go(func() error { return r.Write(t.Context(), inKafka, letter) })
		writers.Go(func() error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(n)*10*time.Microsecond)
			defer cancel()
			if r.Write(ctx, Target{KafkaTopic: "missing"}, letter) == nil {
				return errors.New("wrote to a missing topic")
			}
			return nil
		})
	}
	rig.Must(t, writers.Wait())
	assembler, whole := NewAssembler(1<<30), 0
	for _, piece := range recordPieces(t, r.newRecords(t)...) {
		letter, again, err := assembler.Add(piece)
		rig.Must(t, err)
		if letter == nil {
			continue
		}
		whole++
		if again || (piece.count > 0) != (letter.Source.Offset%3 == 0) {
			t.Errorf("letter %d: %d parts, written twice: %t", letter.Source.Offset, piece.count, again)
		}
	}
	if whole != letters {
		t.Errorf("%d letters are whole, want %d", whole, letters)
	}
}

func TestWriteFailsUntilTheTopicIsMended(t *testing.T) {
	r := newFixture(t, kfake.AllowAutoTopicCreation(), kfake.NumBrokers(3))
	want := func(inKafkaErr error, inPubSubCode codes.Code) {
		t.Helper()
		if err := r.Write(t.Context(), inKafka, sample()); !errors.Is(err, inKafkaErr) {
			t.Errorf("Kafka: got %v, want %v", err, inKafkaErr)
		}
		if err := r.Write(t.Context(), inPubSub, sample()); status.Code(err) != inPubSubCode {
			t.Errorf("Pub/Sub: got %v, want %v", err, inPubSubCode)
		}
	}
	want(kerr.UnknownTopicOrPartition, codes.NotFound)
	r.createTopics(t, 1<<20)
	want(nil, codes.OK)

	denial := r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.PubSub.Deny("", "")
	want(kerr.TopicAuthorizationFailed, codes.PermissionDenied)
	denial.Remove()
	r.PubSub.Allow("", "")

	rig.Must(t, r.Kafka.DeleteTopic("dead"))
	want(kerr.UnknownTopicOrPartition, codes.OK)
	rig.Must(t, r.CreateKafkaTopic("dead", 5))
	r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotLeaderForPartition, Count: 2})
	want(nil, codes.OK)
	if records := r.newRecords(t); len(records) != 1 {
		t.Errorf("the re-created topic has %d records", len(records))
	}
}

func TestWriteEndsWithItsContext(t *testing.T) {
	r := newFixture(t)
	r.createTopics(t, 1<<20)
	ctx, cancel := context.WithCancel(t.Context())
	r.Kafka.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		cancel()
		return nil, nil, true // never answered
	})
	if err := r.Write(ctx, inKafka, sample()); !errors.Is(err, context.Canceled) {
		t.Errorf("Kafka: got %v", err)
	}
	publishing, cancelPublishing := context.WithCancel(t.Context())
	r.PubSub.SetHook(func(pubsubd.Call) pubsubd.Fault {
		cancelPublishing()
		return pubsubd.Fault{Hang: true}
	})
	if err := r.Write(publishing, inPubSub, sample()); status.Code(err) != codes.Canceled {
		t.Errorf("Pub/Sub: got %v", err)
	}
}
