package fetch_test

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	ourRack = "here"
	// nearby is the broker in our rack. It leads nothing.
	nearby = 1
)

// A zoned cluster answers as Kafka's RackAwareReplicaSelector does, which kfake does not know.
type zoned struct {
	*fixture
	reader  *reader
	written []string
	// end is the leader's. named is the follower that it names, or -1, and silent says that it answers no scout.
	end    atomic.Int64
	named  atomic.Int32
	silent atomic.Bool
	// gone has the follower hang up on every fetch.
	gone atomic.Bool
	// misbehave, if set, answers in the follower's place.
	misbehave atomic.Pointer[func(*kmsg.FetchRequest) kmsg.Response]
	// asked counts the fetches that each broker gets for records, and scouted those that name a follower.
	asked   [3]atomic.Int64
	scouted atomic.Int64
}

func newZoned(t *testing.T, options ...kfake.Opt) *zoned {
	z := &zoned{fixture: newFixture(t, 3, 1, append(options, kfake.SleepOutOfOrder())...)}
	z.rack = ourRack
	z.named.Store(nearby)
	z.SetFollowers(orders, 0, []int32{nearby})
	z.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		z.KeepControl()
		return nil, io.EOF, z.CurrentNode() == nearby && z.gone.Load()
	})
	rig.Intercept(z.Cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		node := z.CurrentNode()
		if node != nearby && request.Rack == ourRack {
			if z.silent.Load() {
				return request.ResponseKind()
			}
			z.scouted.Add(1)
			return answerEach(request, func(_ kmsg.FetchRequestTopicPartition, answer *kmsg.FetchResponseTopicPartition) {
				answer.PreferredReadReplica, answer.HighWatermark = z.named.Load(), z.end.Load()
			})
		}
		z.asked[node].Add(1)
		if answer := z.misbehave.Load(); node == nearby && answer != nil {
			z.SleepControl(func() { time.Sleep(5 * time.Millisecond) }) // stands in for the long poll
			if len(request.Topics) == 0 {
				return request.ResponseKind() // which ends the session, so that the next request names the partition
			}
			return (*answer)(request)
		}
		return nil
	})
	return z
}

func (z *zoned) write(values ...string) {
	z.produce(0, values...)
	z.written = append(z.written, values...)
	z.end.Store(int64(len(z.written)))
}

func (z *zoned) awaitAll() { z.t.Helper(); z.reader.awaitValues(strings.Join(z.written, " ")) }

// awaitSource writes until a record comes that only the given broker was asked for.
func (z *zoned) awaitSource(broker int) {
	z.t.Helper()
	others := func() int64 { return z.asked[(broker+1)%3].Load() + z.asked[(broker+2)%3].Load() }
	rig.Eventually(z.t, fmt.Sprintf("broker %d alone is read from", broker), func() bool {
		before, own := others(), z.asked[broker].Load()
		for range 3 {
			z.write(fmt.Sprint(len(z.written)))
			z.awaitAll()
		}
		return others() == before && z.asked[broker].Load() > own
	})
}

func (z *zoned) follow() {
	z.t.Helper()
	z.reader = z.read(0, beginning)
	z.awaitSource(nearby)
}

func (z *zoned) expectNoProblem() {
	z.t.Helper()
	z.reader.mu.Lock()
	defer z.reader.mu.Unlock()
	if z.reader.problems > 0 {
		z.t.Errorf("the reader was told of %d errors", z.reader.problems)
	}
}

func TestAFollowerIsReadFromWhileTheLeaderNamesIt(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{"by ID": kversion.Tip(), "by name": kversion.V2_8_0()} {
		t.Run(name, func(t *testing.T) {
			z := newZoned(t, kfake.MaxVersions(versions))
			z.follow()
			z.named.Store(-1) // it has left the ISR
			z.awaitSource(0)
			z.named.Store(nearby)
			z.awaitSource(nearby)
			z.silent.Store(true)
			z.awaitSource(0)
			z.expectNoProblem()
		})
	}
}

func TestWithoutARackNoFollowerIsAskedFor(t *testing.T) {
	z := newZoned(t)
	z.rack = ""
	z.reader = z.read(0, beginning)
	z.awaitSource(0)
	rig.Eventually(t, "several rounds have passed", func() bool { return z.asked[0].Load() > 5 })
	if z.scouted.Load()+z.asked[nearby].Load() > 0 {
		t.Error("one was")
	}
}

func TestANewLeaderChoosesAnew(t *testing.T) {
	z := newZoned(t)
	z.follow()
	z.named.Store(-1)
	rig.Must(t, z.MoveTopicPartition(orders, 0, 2))
	z.awaitSource(2)
	z.named.Store(nearby)
	z.awaitSource(nearby)
}

func TestRecordsOfEarlierEpochsComeFromAFollowerToo(t *testing.T) {
	z := newZoned(t)
	z.write("a", "b")
	rig.Must(t, z.MoveTopicPartition(orders, 0, 0))
	z.reader = z.read(0, at(2, -1))
	rig.Eventually(t, "the follower is polled", func() bool { return z.asked[nearby].Load() > 1 })
	var checks atomic.Int64
	rig.Intercept(z.Cluster, func(request *kmsg.OffsetForLeaderEpochRequest) kmsg.Response { // kfake knows no end of its last written epoch
		checks.Add(1)
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{
			Topic: orders, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{LeaderEpoch: 1, EndOffset: 2}},
		}}
		return response
	})
	fromLeader := z.asked[0].Load()
	z.reader.mu.Lock()
	z.reader.demand.From = beginning
	z.reader.mu.Unlock()
	z.awaitAll()
	if checks.Load() == 0 || z.asked[0].Load() != fromLeader {
		t.Errorf("the leader was asked %d times about the epoch, and %d times for records", checks.Load(), z.asked[0].Load()-fromLeader)
	}
}

func TestNothingThatAFollowerGetsWrongReachesTheReader(t *testing.T) {
	t.Parallel()
	type answer = kmsg.FetchResponseTopicPartition
	record := func(offset int64, epoch int32, a *answer) {
		a.HighWatermark = offset + 1
		a.RecordBatches = encode(kmsg.RecordBatch{FirstOffset: offset, PartitionLeaderEpoch: epoch}, kmsg.Record{Value: []byte("wrong")})
	}
	for name, fill := range map[string]func(offset int64, a *answer){
		"out of range":           func(_ int64, a *answer) { a.ErrorCode = kerr.OffsetOutOfRange.Code },
		"not available":          func(_ int64, a *answer) { a.ErrorCode = kerr.OffsetNotAvailable.Code },
		"no replica":             func(_ int64, a *answer) { a.ErrorCode = kerr.NotLeaderForPartition.Code },
		"a diverging epoch":      func(_ int64, a *answer) { a.DivergingEpoch.Epoch, a.DivergingEpoch.EndOffset = 0, 0 },
		"a stale high watermark": func(_ int64, a *answer) { a.HighWatermark = 1 },
		"records withheld":       func(offset int64, a *answer) { a.HighWatermark = offset + 1 },
		"a stale log":            func(offset int64, a *answer) { record(offset, 0, a) },
		"no epoch":               func(offset int64, a *answer) { record(offset, -1, a) },
		"a damaged batch":        func(offset int64, a *answer) { record(offset, 1, a); a.RecordBatches[len(a.RecordBatches)-2]++ },
	} {
		t.Run(name, func(t *testing.T) {
			z := newZoned(t)
			z.follow()
			var wrong atomic.Bool
			z.misbehave.Store(new(func(request *kmsg.FetchRequest) kmsg.Response {
				wrong.Store(true)
				return answerEach(request, func(p kmsg.FetchRequestTopicPartition, a *answer) { fill(p.FetchOffset, a) })
			}))
			rig.Eventually(t, "the follower has answered so", wrong.Load)
			z.write("x", "y")
			z.awaitAll()
			z.expectNoProblem()
		})
	}
}

func TestAFollowerThatIsGoneOrHangsIsLeft(t *testing.T) {
	t.Parallel()
	t.Run("gone", func(t *testing.T) {
		z := newZoned(t)
		z.follow()
		z.gone.Store(true)
		z.awaitSource(0)
		z.expectNoProblem()
	})
	t.Run("hangs", func(t *testing.T) {
		z := newZoned(t)
		z.follow()
		var hangs atomic.Bool
		z.misbehave.Store(new(func(request *kmsg.FetchRequest) kmsg.Response {
			hangs.Store(true)
			z.SleepControl(func() { <-t.Context().Done() })
			return request.ResponseKind()
		}))
		rig.Eventually(t, "it hangs", hangs.Load)
		z.write("x")
		z.awaitAll()
		z.expectNoProblem()
	})
}

// The reader is full, so nothing sends it back to the leader.
func TestTheLeadersEndsReachAReaderWhoseFollowerIsStale(t *testing.T) {
	z := newZoned(t)
	z.follow()
	z.reader.setRoom(0)
	z.end.Add(100)
	z.reader.await("it knows its lag", func() bool { return z.reader.highWatermark == z.end.Load() })
}

func TestAFollowersPageCannotLowerTheLeadersEnds(t *testing.T) {
	z := newZoned(t)
	var raised atomic.Bool
	z.write("a")
	z.end.Store(100)
	z.reader = &reader{fixture: z.fixture, demand: fetch.Demand{From: beginning, Room: plenty}}
	rig.Must(t, z.fetcher().Add(map[fetch.Partition]fetch.Reader{z.partition(0): watched{z.reader, func(page *fetch.Page) {
		if page.Err == nil && page.HighWatermark == 100 && page.From.Offset >= 0 {
			raised.Store(true)
		}
	}}}))
	rig.Eventually(t, "a page of the follower, which has one record, bears the leader's end", raised.Load)
}

type watched struct {
	*reader
	see func(*fetch.Page)
}

func (w watched) Receive(page *fetch.Page) {
	w.see(page)
	w.reader.Receive(page)
}

func TestAGapIsStillReportedByTheLeader(t *testing.T) {
	z := newZoned(t)
	z.follow()
	rig.Must(t, z.DeleteRecords(orders, 0, 2))
	z.reader.mu.Lock()
	z.reader.demand.From = beginning
	z.reader.mu.Unlock()
	if gap := awaitStop[*fetch.GapError](z.reader, len(z.written)); gap.Start != 2 {
		t.Errorf("the log is said to be %+v", *gap)
	}
}
