package fetch_test

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// tiered has partition 0's first record in remote storage, as Kafka 3.7 does: a request with a wait of under a second
// gets none of it. One with a longer wait is left to remote, which reports whether the read has succeeded.
func tiered(t *testing.T, remote func(*fixture) bool) *fixture {
	r := newFixture(t, 1, 2, kfake.SleepOutOfOrder())
	r.produce(0, "old")
	rig.Intercept(r.Cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		for _, topic := range request.Topics {
			if !slices.ContainsFunc(topic.Partitions, func(p kmsg.FetchRequestTopicPartition) bool { return p.Partition == 0 && p.FetchOffset == 0 }) ||
				request.MaxWaitMillis >= 1000 && remote(r) {
				continue
			}
			answer := kmsg.NewFetchResponseTopicPartition()
			answer.HighWatermark, answer.LastStableOffset = 1, 1
			response := request.ResponseKind().(*kmsg.FetchResponse)
			response.Topics = []kmsg.FetchResponseTopic{{TopicID: topic.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}
			return response
		}
		return nil
	})
	return r
}

func TestTieredStorageIsWaitedForWithoutDelayingLivePartitions(t *testing.T) {
	var reading atomic.Bool
	read := make(chan struct{})
	finish := sync.OnceFunc(func() { close(read) })
	defer finish()
	r := tiered(t, func(r *fixture) bool {
		reading.Store(true)
		r.SleepControl(func() { <-read })
		return true
	})
	old, live := r.read(0, beginning), r.read(1, beginning)
	rig.Eventually(t, "the remote read has begun", reading.Load)
	r.produce(1, "new")
	live.awaitValues("new")
	finish()
	old.awaitValues("old")
}

func TestRecordsThatNeverComeAreReported(t *testing.T) {
	var mended atomic.Bool
	r := tiered(t, func(*fixture) bool { return mended.Load() })
	reader := r.read(0, beginning)
	reader.awaitProblem(fetch.ErrWithheld)
	mended.Store(true)
	reader.awaitValues("old")
}

func TestAFullPartitionWithABacklogMakesNoPollSpin(t *testing.T) {
	r := newFixture(t, 1, 2)
	large := strings.Repeat("x", 20<<10)
	r.produce(0, large, large)
	full := &fullAfterOne{reader: reader{fixture: r, demand: fetch.Demand{From: beginning, Room: 1}}}
	var polls atomic.Int64
	var long atomic.Bool
	rig.Intercept(r.Cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		if full.Demand().Room == 0 && !long.Load() {
			polls.Add(1)
			long.Store(request.MaxWaitMillis >= 250)
		}
		return nil
	})
	rig.Must(t, r.fetcher().Add(map[fetch.Partition]fetch.Reader{r.partition(0): full, r.partition(1): &reader{demand: fetch.Demand{From: beginning, Room: plenty}}}))
	rig.Eventually(t, "the polls are long", long.Load)
	if polls.Load() > 25 {
		t.Errorf("that took %d short ones", polls.Load())
	}
	full.setRoom(1)
	full.await("it has both", func() bool { return len(full.values) == 2 })
}

type fullAfterOne struct{ reader }

func (f *fullAfterOne) Receive(page *fetch.Page) {
	f.reader.Receive(page)
	if page.Err == nil && page.Position != page.From {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.demand.Room = 0
	}
}

func TestABrokerThatHangsKeepsNoOtherWaiting(t *testing.T) {
	r := newFixture(t, 2, 2)
	r.room = 1
	r.produce(1, "a")
	var hanging atomic.Bool
	rig.Intercept(r.Cluster, func(*kmsg.FetchRequest) kmsg.Response {
		if r.CurrentNode() == 0 {
			hanging.Store(true)
			r.SleepControl(func() { <-t.Context().Done() })
		}
		return nil
	})
	stuck := r.read(0, beginning)
	rig.Eventually(t, "broker 0 has the whole allowance", hanging.Load)
	r.read(1, beginning).awaitValues("a")
	stuck.await("its request is still under way", func() bool { return stuck.pages == 0 })
}

// A pool is the memory of several readers, which is given back a little at a time.
type pool struct {
	mu   sync.Mutex
	room int64
	// turns lists the partitions in the order of their pages.
	turns []int32
}

type pooled struct {
	*pool
	number int32
	from   fetch.Position
}

func (p *pooled) Demand() fetch.Demand {
	p.mu.Lock()
	defer p.mu.Unlock()
	return fetch.Demand{From: p.from, Room: min(p.room, 1), Group: p.pool, GroupRoom: p.room}
}

func (p *pooled) Receive(page *fetch.Page) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, ok := page.Next(); ok {
		p.from, p.room, p.turns = page.Position, p.room-1, append(p.turns, p.number)
	}
}

func TestBrokersAndPartitionsTakeTurnsAtScarceRoom(t *testing.T) {
	const brokers, partitions, rounds = 5, 10, 4
	r := newFixture(t, brokers, partitions, kfake.SyntheticFetch(kfake.SyntheticBatch{Records: 20, RecordBytes: 1 << 10}))
	shared, readers := &pool{room: 1}, map[fetch.Partition]fetch.Reader{}
	for n := range int32(partitions) {
		readers[r.partition(n)] = &pooled{pool: shared, number: n, from: beginning}
	}
	rig.Must(t, r.fetcher().Add(readers))
	// At first they race, until they have been behind for long enough to queue.
	var fair int
	rig.Eventually(t, "every partition has had its turn, round after round", func() bool {
		shared.mu.Lock()
		defer shared.mu.Unlock()
		if len(shared.turns) >= 3*partitions/2 {
			slices.Sort(shared.turns)
			fair++
			if len(slices.Compact(shared.turns)) < partitions {
				fair = 0
			}
			shared.turns = nil
		}
		if shared.room <= 0 {
			shared.room = 1
			time.AfterFunc(0, r.fetcher().Wake)
		}
		return fair >= rounds
	})
}
