package fetch_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestReadersGetTheirPartitionsFromTheirPositions(t *testing.T) {
	r := newFixture(t, 2, 2)
	r.produce(0, "a", "b")
	r.produce(1, "x")
	first, second, other := r.read(0, beginning), r.read(0, at(1, -1)), r.read(1, beginning)
	first.awaitValues("a b")
	r.produce(0, "c")
	first.awaitValues("a b c")
	second.awaitValues("b c")
	other.awaitValues("x")
}

func TestAReaderWithoutRoomIsNotFetchedFor(t *testing.T) {
	r := newFixture(t, 1, 2)
	r.produce(0, "a")
	r.produce(1, "x")
	full := r.readOn(0, fetch.Demand{From: beginning})
	r.read(1, beginning).awaitValues("x")
	full.await("nothing has come", func() bool { return full.pages == 0 })
	full.setRoom(1)
	full.awaitValues("a")
}

func TestReadingFollowsTheLeader(t *testing.T) {
	r := newFixture(t, 2, 1)
	r.produce(0, "a")
	reader := r.read(0, beginning)
	reader.awaitValues("a")
	rig.Must(t, r.MoveTopicPartition(orders, 0, 1))
	r.produce(0, "b")
	reader.awaitValues("a b")
}

func TestABrokerIsFoundAtItsNewAddress(t *testing.T) {
	r := newFixture(t, 2, 2)
	r.produce(1, "a")
	reader := r.read(1, beginning)
	reader.awaitValues("a")
	reader.setRoom(0)
	rig.Must(t, r.RemoveNode(1))
	_, _, err := r.AddNode(1, 0)
	rig.Must(t, err)
	rig.Must(t, r.MoveTopicPartition(orders, 1, 1))
	r.produce(1, "b")
	reader.setRoom(plenty)
	reader.awaitValues("a b")
}

func TestALostSessionIsBegunAgain(t *testing.T) {
	r := newFixture(t, 1, 1)
	r.produce(0, "a")
	var lost atomic.Bool
	rig.Intercept(r.Cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		if request.SessionEpoch > 0 && !lost.Swap(true) {
			request.SessionID += 1000
		}
		return nil
	})
	reader := r.read(0, beginning)
	rig.Eventually(t, "the session is lost", lost.Load)
	r.produce(0, "b")
	reader.awaitValues("a b")
}

func TestAFailureIsReportedUntilItEnds(t *testing.T) {
	r := newFixture(t, 1, 1)
	denial := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	reader := r.read(0, beginning)
	reader.awaitProblem(kerr.TopicAuthorizationFailed)
	denial.Remove()
	reader.awaitProblem(nil)
}

func TestAGapIsReported(t *testing.T) {
	r := newFixture(t, 3, 1)
	r.produce(0, "a", "b", "c")
	rig.Must(t, r.DeleteRecords(orders, 0, 2))
	if gap := awaitStop[*fetch.GapError](r.read(0, beginning), 0); *gap != (fetch.GapError{Start: 2, End: 3}) {
		t.Errorf("the log is said to be %+v", *gap)
	}
}

func TestOnlyCommittedRecordsAreRead(t *testing.T) {
	r := newFixture(t, 1, 1)
	producer := r.client(kgo.TransactionalID("app"))
	write := func(value string) {
		rig.Must(t, producer.BeginTransaction())
		rig.Must(t, producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
	}
	write("aborted")
	rig.Must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	write("committed")
	rig.Must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	write("open")
	r.produce(0, "plain")
	reader := r.read(0, beginning)
	reader.awaitValues("committed")
	reader.await("it knows what is held back", func() bool { return reader.end == 4 && reader.highWatermark == 6 })
	rig.Must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	reader.awaitValues("committed open plain")
}

// answerOnce has the broker answer the first fetch so.
func (r *fixture) answerOnce(answer kmsg.FetchResponseTopicPartition) {
	r.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{
			TopicID: request.(*kmsg.FetchRequest).Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer},
		}}
		return response, nil, true
	})
}

func TestAnAbortedTransactionThatIsListedTwiceTakesNoOtherWithIt(t *testing.T) {
	const transactional, control = 0x10, 0x20
	r := newFixture(t, 1, 1)
	answer := kmsg.NewFetchResponseTopicPartition()
	answer.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 7}, {ProducerID: 7}}
	answer.HighWatermark, answer.RecordBatches = 3, slices.Concat(
		encode(kmsg.RecordBatch{ProducerID: 7, Attributes: transactional}, kmsg.Record{Value: []byte("aborted")}),
		encode(kmsg.RecordBatch{ProducerID: 7, Attributes: transactional | control, FirstOffset: 1}, kmsg.Record{Key: make([]byte, 4)}),
		encode(kmsg.RecordBatch{ProducerID: 7, Attributes: transactional, FirstOffset: 2}, kmsg.Record{Value: []byte("committed")}),
	)
	r.answerOnce(answer)
	r.read(0, beginning).awaitValues("committed")
}

func TestADamagedBatchIsReportedAfterTheSoundOnes(t *testing.T) {
	r := newFixture(t, 1, 1)
	answer := kmsg.NewFetchResponseTopicPartition()
	answer.HighWatermark, answer.RecordBatches = 2, slices.Concat(
		encode(kmsg.RecordBatch{}, kmsg.Record{Value: []byte("a")}), encode(kmsg.RecordBatch{FirstOffset: 1}, kmsg.Record{Value: []byte("b")}),
	)
	answer.RecordBatches[len(answer.RecordBatches)-2]++
	r.answerOnce(answer)
	reader := r.read(0, beginning)
	if bad := awaitStop[*fetch.UnreadableError](reader, 1); bad.Next != 2 || reader.Demand().From.Offset != 1 {
		t.Errorf("the batch is said to be from %d to before %d", reader.Demand().From.Offset, bad.Next)
	}
}

func TestABatchOverTheLimitIsNotStarvedByItsNeighbours(t *testing.T) {
	r := newFixture(t, 1, 2)
	large := strings.Repeat("x", 200<<10)
	r.produce(0, large, large)
	r.produce(1, large, large)
	for _, reader := range []*reader{r.readOn(0, fetch.Demand{From: beginning, Room: 1}), r.readOn(1, fetch.Demand{From: beginning, Room: 1})} {
		reader.await("it has both", func() bool { return len(reader.values) == 2 })
	}
}

func TestAThrottleIsRemembered(t *testing.T) {
	r := newFixture(t, 1, 1)
	r.produce(0, "a")
	r.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.ThrottleMillis = 20
		return response, nil, true
	})
	r.read(0, beginning).awaitValues("a")
	if got := r.fetcher().Throttled(r.partition(0)); got != 20*time.Millisecond {
		t.Errorf("the throttle is said to be %s", got)
	}
}

func TestALeaderlessPartitionIsAskedAboutLessAndLess(t *testing.T) {
	r := newFixture(t, 1, 1)
	r.produce(0, "a")
	leaderless := r.metadata()
	leaderless.Topics[0].Partitions[0].Leader = -1
	const requests = 8
	var asked atomic.Int64
	rig.Intercept(r.Cluster, func(request *kmsg.MetadataRequest) kmsg.Response {
		if request.Topics == nil && asked.Add(1) < requests {
			return serve(leaderless, request)
		}
		return nil
	})
	began := time.Now()
	reader := r.read(0, beginning)
	reader.awaitProblem(fetch.ErrNoLeader)
	reader.awaitValues("a")
	if rate := requests / time.Since(began).Seconds(); rate > 2.5 { // a slow machine only lowers it
		t.Errorf("it asked %.1f times a second", rate)
	}
}
