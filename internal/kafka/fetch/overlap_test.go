package fetch_test

import (
	"encoding/binary"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// endless has a record of 1 KiB at every offset.
var endless = kfake.SyntheticFetch(kfake.SyntheticBatch{Records: 100, RecordBytes: 1 << 10})

// A taker checks that it gets every offset in turn. Before each batch it asks take, which may block.
type taker struct {
	t    *testing.T
	take func(page *fetch.Page) bool

	mu     sync.Mutex
	demand fetch.Demand
}

func (r *fixture) take(partition int32, take func(*fetch.Page) bool) *taker {
	k := &taker{t: r.t, take: take, demand: fetch.Demand{From: beginning, Room: plenty}}
	rig.Must(r.t, r.fetcher().Add(map[fetch.Partition]fetch.Reader{r.partition(partition): k}))
	return k
}

func (k *taker) Demand() fetch.Demand {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.demand
}

func (k *taker) Receive(page *fetch.Page) {
	if page.Err != nil {
		k.t.Errorf("it was told: %v", page.Err)
		return
	}
	for page.Position == k.Demand().From && k.take(page) {
		next := page.Position.Offset
		batch, ok := page.Next()
		if !ok {
			return
		}
		if batch[0].Offset != next {
			k.t.Errorf("offset %d came in place of %d", batch[0].Offset, next)
		}
		k.mu.Lock()
		k.demand.From = page.Position
		k.mu.Unlock()
	}
}

func (k *taker) awaitOffset(offset int64) {
	k.t.Helper()
	rig.Eventually(k.t, "it has read on", func() bool { return k.Demand().From.Offset >= offset })
}

// eachAsked calls see for every partition of every fetch.
func (r *fixture) eachAsked(see func(*kmsg.FetchRequest, kmsg.FetchRequestTopicPartition)) {
	rig.Intercept(r.Cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		for _, topic := range request.Topics {
			for _, p := range topic.Partitions {
				see(request, p)
			}
		}
		return nil
	})
}

func TestOneBrokersPartitionsAreReadAtOnce(t *testing.T) {
	if runtime.GOMAXPROCS(0) < 2 {
		t.Skip("needs two cores")
	}
	r := newFixture(t, 1, 2, endless)
	var inside atomic.Int32
	for n := range int32(2) {
		r.take(n, func(*fetch.Page) bool {
			inside.Add(1)
			<-t.Context().Done()
			return false
		})
	}
	rig.Eventually(t, "both readers are in the middle of a page", func() bool { return inside.Load() == 2 })
}

func TestTheNextPageIsFetchedWhileOneIsRead(t *testing.T) {
	r := newFixture(t, 1, 1, endless)
	var asked, heldAt atomic.Int64
	r.eachAsked(func(_ *kmsg.FetchRequest, p kmsg.FetchRequestTopicPartition) {
		if before := asked.Swap(p.FetchOffset); before == 0 && p.FetchOffset > 0 {
			r.SleepControl(func() { time.Sleep(300 * time.Millisecond) }) // a page that was slow to come is no exception
		}
	})
	held := make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	defer release()
	k := r.take(0, func(page *fetch.Page) bool {
		if page.From.Offset > 0 && heldAt.CompareAndSwap(0, page.From.Offset) { // the first page shows how large they are
			<-held
		}
		return true
	})
	rig.Eventually(t, "the broker is asked for what follows the page", func() bool { return heldAt.Load() > 0 && asked.Load() > heldAt.Load() })
	ahead := asked.Load()
	release()
	k.awaitOffset(ahead + 1)
}

// A pipelined connection is a broker's, and notes a fetch that comes before the last one is answered.
// kfake reads a frame's length and its body apart, and one request more than it serves.
type pipelined struct {
	net.Conn
	seen       *atomic.Bool
	atBody     bool
	unanswered atomic.Int32
}

func (c *pipelined) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if c.atBody && n >= 2 && c.unanswered.Add(1) > 1 && binary.BigEndian.Uint16(buffer) == uint16(kmsg.Fetch) {
		c.seen.Store(true)
	}
	c.atBody = len(buffer) == 4
	return n, err
}

func (c *pipelined) Write(reply []byte) (int, error) {
	c.unanswered.Add(-1)
	return c.Conn.Write(reply)
}

func TestABacklogHasSeveralRequestsOnTheWire(t *testing.T) {
	var seen atomic.Bool
	r := newFixture(t, 1, 12, endless, kfake.SleepOutOfOrder(), kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		return sandbox.WrapConns(listener, func(conn net.Conn) net.Conn { return &pipelined{Conn: conn, seen: &seen} }), err
	}))
	rig.Intercept(r.Cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		r.SleepControl(func() { time.Sleep(50 * time.Millisecond) }) // stands in for the round trip
		if request.SessionEpoch < 0 {
			r.SleepControl(func() { <-t.Context().Done() })
		}
		return nil
	})
	for n := range int32(12) {
		r.take(n, func(page *fetch.Page) bool { return page.Position == page.From })
	}
	rig.Eventually(t, "a second has come before the first is answered", seen.Load)
}

func TestAReaderThatLeavesPartsOfPagesMissesNothing(t *testing.T) {
	r, random := newFixture(t, 1, 1, endless), rand.New(rand.NewPCG(1, 2))
	r.take(0, func(*fetch.Page) bool { return random.IntN(30) > 0 }).awaitOffset(30_000)
}

func TestNothingIsFetchedAheadForAReaderThatLeftPartOfItsLastPage(t *testing.T) {
	r := newFixture(t, 1, 1, endless)
	var requests atomic.Int64
	r.eachAsked(func(_ *kmsg.FetchRequest, p kmsg.FetchRequestTopicPartition) {
		if p.FetchOffset > 2_000 {
			requests.Add(1)
		}
	})
	k := r.take(0, func(page *fetch.Page) bool { return page.Position == page.From && page.From.Offset < 2_000 })
	k.awaitOffset(2_000)
	if requests.Load() > 0 {
		t.Errorf("%d requests were for offsets that it never got to", requests.Load())
	}
}

func TestAnErrorAheadOfTheReaderIsNotItsOwn(t *testing.T) {
	r := newFixture(t, 1, 1, endless)
	var heldAt atomic.Int64
	refused := make(chan struct{})
	refuse := sync.OnceFunc(func() { close(refused) })
	defer refuse()
	var once atomic.Bool
	var k atomic.Pointer[taker]
	rig.Intercept(r.Cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		if k.Load() == nil || len(request.Topics) == 0 || request.Topics[0].Partitions[0].FetchOffset <= k.Load().Demand().From.Offset || once.Swap(true) {
			return nil
		}
		refuse()
		return refusal(request, kerr.OffsetOutOfRange)
	})
	explanations := rig.CountRequests[*kmsg.ListOffsetsRequest](r.Cluster)
	k.Store(r.take(0, func(page *fetch.Page) bool {
		if page.From.Offset > 0 && heldAt.CompareAndSwap(0, page.From.Offset) {
			<-refused
		}
		return true
	}))
	k.Load().awaitOffset(10_000)
	if explanations.Load() > 0 {
		t.Error("the error was looked into")
	}
}

// refusal answers for each partition that a request names.
func refusal(request *kmsg.FetchRequest, err *kerr.Error) kmsg.Response {
	return answerEach(request, func(_ kmsg.FetchRequestTopicPartition, answer *kmsg.FetchResponseTopicPartition) {
		answer.ErrorCode = err.Code
	})
}

func answerEach(request *kmsg.FetchRequest, fill func(kmsg.FetchRequestTopicPartition, *kmsg.FetchResponseTopicPartition)) kmsg.Response {
	response := request.ResponseKind().(*kmsg.FetchResponse)
	for _, topic := range request.Topics {
		answers := kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		for _, p := range topic.Partitions {
			answer := kmsg.NewFetchResponseTopicPartition()
			answer.Partition = p.Partition
			fill(p, &answer)
			answers.Partitions = append(answers.Partitions, answer)
		}
		response.Topics = append(response.Topics, answers)
	}
	return response
}

// A counted reader counts the calls of Demand.
type counted struct {
	*reader
	calls *atomic.Int64
}

func (c counted) Demand() fetch.Demand {
	c.calls.Add(1)
	return c.reader.Demand()
}

func TestQuietPartitionsAreLeftOutOfPlansAndStillRead(t *testing.T) {
	const partitions, polls = 200, 20
	r := newFixture(t, 1, partitions)
	r.produce(7, "old")
	var calls atomic.Int64
	readers, all := make([]*reader, partitions), map[fetch.Partition]fetch.Reader{}
	for n := range readers {
		readers[n] = &reader{fixture: r, demand: fetch.Demand{From: beginning, Room: plenty}}
		all[r.partition(int32(n))] = counted{readers[n], &calls}
	}
	rig.Must(t, r.fetcher().Add(all))
	var busy []string
	rig.Eventually(t, "a busy partition's polls ask nothing of the others", func() bool {
		before := calls.Load()
		for range polls {
			busy = append(busy, strconv.Itoa(len(busy)))
			r.produce(0, busy[len(busy)-1])
		}
		readers[0].awaitValues(strings.Join(busy, " "))
		return calls.Load()-before < partitions
	})
	r.produce(5, "news")
	readers[5].awaitValues("news")

	readers[7].mu.Lock()
	readers[7].demand.From = beginning
	readers[7].mu.Unlock()
	readers[7].awaitValues("old old")
}

func TestASessionOutlastsOnePartitionsComingFailingAndGoing(t *testing.T) {
	r := newFixture(t, 1, 2)
	r.produce(0, "a")
	r.produce(1, "x")
	stays := r.read(0, beginning)
	stays.awaitValues("a")
	var begun atomic.Int64
	rig.Intercept(r.Cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		if request.SessionEpoch == 0 {
			begun.Add(1)
		}
		return nil
	})
	denial := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: orders, Partitions: []int32{1}, Err: kerr.KafkaStorageError, Count: -1})
	guest := r.read(1, beginning)
	guest.awaitProblem(kerr.KafkaStorageError)
	denial.Remove()
	guest.awaitValues("x")
	r.fetcher().Remove(map[fetch.Partition]fetch.Reader{r.partition(1): guest})
	r.produce(0, "b", "c")
	stays.awaitValues("a b c")
	if begun.Load() > 0 {
		t.Errorf("%d more sessions were begun", begun.Load())
	}
}

// A fetch by name would be answered from a topic that has been created again, and an error may be the only sign of that.
func TestAnErrorAheadOfTheReaderHasTheTopicsIdentityChecked(t *testing.T) {
	r := newFixture(t, 1, 1, endless, kfake.MaxVersions(kversion.V2_8_0()))
	metadata := r.metadata()
	var k atomic.Pointer[taker]
	var refused, checked, unchecked, readOn atomic.Bool
	rig.Intercept(r.Cluster, func(request *kmsg.MetadataRequest) kmsg.Response {
		if len(request.Topics) > 0 {
			checked.Store(refused.Load())
		}
		return serve(metadata, request)
	})
	rig.Intercept(r.Cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		switch {
		case k.Load() == nil || len(request.Topics) == 0:
		case refused.Load():
			unchecked.CompareAndSwap(false, !checked.Load())
			readOn.Store(true)
		case request.Topics[0].Partitions[0].FetchOffset > k.Load().Demand().From.Offset:
			refused.Store(true)
			return refusal(request, kerr.UnknownTopicOrPartition)
		}
		return nil
	})
	k.Store(r.take(0, func(*fetch.Page) bool { return true }))
	rig.Eventually(t, "it reads on after the error", readOn.Load)
	if unchecked.Load() {
		t.Error("it did so without asking whether the topic is the same")
	}
}

// A broker sends the first batch whatever the limits, so a request that has reserved little can bring much.
func TestBatchesBeyondTheLimitsCountAgainstTheBudgetWhileTheyWait(t *testing.T) {
	const partitions, large = 24, 2 << 20
	r := newFixture(t, 1, partitions)
	r.room = 4 * large
	var sent atomic.Int64
	var backlog [partitions]bool
	var largeAt [partitions]atomic.Int64
	rig.Intercept(r.Cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		grown, first := !slices.Contains(backlog[:], false), true
		return answerEach(request, func(p kmsg.FetchRequestTopicPartition, answer *kmsg.FetchResponseTopicPartition) {
			answer.HighWatermark, backlog[p.Partition] = 1<<40, request.SessionEpoch < 0
			size := 1 << 10
			if grown && !first {
				return
			} else if grown {
				size, first = large, false
				sent.Add(1)
				largeAt[p.Partition].CompareAndSwap(0, p.FetchOffset)
			}
			answer.RecordBatches = encode(kmsg.RecordBatch{FirstOffset: p.FetchOffset, PartitionLeaderEpoch: 1}, kmsg.Record{Value: make([]byte, size)})
		})
	})
	for n := range int32(partitions) {
		k := r.take(n, func(page *fetch.Page) bool {
			if at := largeAt[n].Load(); at > 0 && page.From.Offset == at {
				<-t.Context().Done()
			}
			return true
		})
		k.mu.Lock()
		k.demand.Room = 16 << 10
		k.mu.Unlock()
	}
	var before int64
	rig.Eventually(t, "the large batches have stopped coming", func() bool {
		before = sent.Load()
		return before > 0 && !rig.Within(200*time.Millisecond, func() bool { return sent.Load() > before })
	})
	if before > 2*partitions/3 {
		t.Errorf("%d wait to be read, and the budget has room for 4", before)
	}
}
