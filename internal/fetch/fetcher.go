// Package fetch reads Kafka partitions on demand, read-committed.
//
// franz-go's consumer fetches ahead and inflates whole responses, so its memory grows with the
// number of clients and with the compression ratio. Here one request per broker serves every
// route, asks for only as much as each reader has room for, and is inflated a batch at a time.
package fetch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/dial"
	"github.com/topicferry/topicferry/internal/topology"
)

// Position is the next offset to read.
type Position struct {
	Offset int64
	// Epoch is the leader epoch of the record at or just before Offset, or -1.
	// It lets the broker tell us that its log has since been cut short.
	Epoch int32
}

// Demand is what a reader wants next.
type Demand struct {
	From Position
	// Room is roughly how many bytes of records the reader can take. With none, nothing is fetched.
	Room int64
	// Soon says that a reader without room has a backlog, so a long poll must not keep it waiting.
	Soon bool
	// Anchor is an old record of the log that From is in. It is checked only if the topic has no ID.
	Anchor Anchor
}

// A Reader consumes one partition. Its methods must not block for long or call Add or Remove.
type Reader interface {
	Demand() Demand
	// Receive may take any prefix of the page, which is valid only during the call.
	// When a leader moves, calls can overlap and pages can be out of date.
	Receive(*Page)
}

// Partition names a partition in one incarnation of its topic.
type Partition struct {
	Topic   string
	TopicID [16]byte
	Number  int32
}

// Limits bound a fetcher's memory.
type Limits struct {
	// Room returns how many bytes all readers together can take.
	Room func() int64
	// MaxBatch is the size that one batch may inflate to.
	MaxBatch int
}

// Fetcher runs a loop for every broker that leads a partition that it reads.
type Fetcher struct {
	kafka    *dial.Kafka
	topology *topology.Watcher
	limits   Limits
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
	sleepers atomic.Pointer[[]*loop]
	// throttles holds each broker's last throttle, by its ID.
	throttles sync.Map

	asideMu sync.Mutex
	// asideClient is for Peek and Check, which would wait behind a loop's poll on a tier's.
	asideClient *kgo.Client

	mu sync.Mutex
	// A request can name a partition only once, so a second reader of it goes in a second tier.
	tiers []*tier
}

type tier struct {
	client  *kgo.Client
	readers map[Partition]Reader
	loops   map[int32]*loop
}

// New returns a fetcher with no readers.
func New(kafka *dial.Kafka, watcher *topology.Watcher, limits Limits) *Fetcher {
	f := &Fetcher{kafka: kafka, topology: watcher, limits: limits}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.sleepers.Store(new([]*loop))
	return f
}

// Add starts reading for each reader.
func (f *Fetcher) Add(readers map[Partition]Reader) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.distribute()
	for partition, reader := range readers {
		free := slices.IndexFunc(f.tiers, func(t *tier) bool { return t.readers[partition] == nil })
		if free < 0 {
			client, err := f.newClient()
			if err != nil {
				return err
			}
			free = len(f.tiers)
			f.tiers = append(f.tiers, &tier{client: client, readers: map[Partition]Reader{}, loops: map[int32]*loop{}})
		}
		f.tiers[free].readers[partition] = reader
	}
	return nil
}

// Remove stops reading for each reader. A page that is already on its way may still arrive.
func (f *Fetcher) Remove(readers map[Partition]Reader) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for partition, reader := range readers {
		for _, t := range f.tiers {
			if t.readers[partition] == reader {
				delete(t.readers, partition)
			}
		}
	}
	f.distribute()
}

// FollowLeaders moves each reader to the broker that the latest view names.
func (f *Fetcher) FollowLeaders() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.distribute()
}

// Wake says that a reader's demand may have grown. It never blocks.
func (f *Fetcher) Wake() {
	for _, l := range *f.sleepers.Load() {
		l.wake()
	}
}

// Close ends every loop.
func (f *Fetcher) Close() {
	f.mu.Lock()
	f.cancel()
	tiers := f.tiers
	f.mu.Unlock()
	f.running.Wait()
	for _, t := range tiers {
		t.client.Close()
	}
	f.asideMu.Lock()
	defer f.asideMu.Unlock()
	if f.asideClient != nil {
		f.asideClient.Close()
	}
}

func (f *Fetcher) newClient() (*kgo.Client, error) {
	// The least age is how soon a broker that has changed its address is found again.
	return f.kafka.Client(kgo.MaxDecompressBatchBytes(f.limits.MaxBatch), kgo.BrokerMaxReadBytes(1<<30), kgo.MetadataMinAge(time.Second))
}

func (f *Fetcher) aside() (client *kgo.Client, err error) {
	f.asideMu.Lock()
	defer f.asideMu.Unlock()
	if f.ctx.Err() != nil {
		return nil, kgo.ErrClientClosed
	}
	if f.asideClient == nil {
		f.asideClient, err = f.newClient()
	}
	return f.asideClient, err
}

func (f *Fetcher) distribute() {
	if f.ctx.Err() != nil {
		return
	}
	view := f.topology.View()
	var loops []*loop
	for _, t := range f.tiers {
		byBroker := map[int32]assignment{}
		for partition, reader := range t.readers {
			leader, ok := view.Leader(partition.Topic, partition.Number)
			if !ok {
				reader.Receive(&Page{From: reader.Demand().From, Err: ErrNoLeader})
				f.topology.Refresh()
				continue
			}
			if byBroker[leader.Broker] == nil {
				byBroker[leader.Broker] = assignment{}
			}
			byBroker[leader.Broker][partition] = assigned{reader: reader, leaderEpoch: leader.Epoch}
			if t.loops[leader.Broker] == nil {
				l := newLoop(f, t.client, leader.Broker)
				t.loops[leader.Broker] = l
				f.running.Go(func() { l.run(f.ctx) })
			}
		}
		for broker, l := range t.loops {
			if current := byBroker[broker]; !maps.Equal(current, *l.assignment.Load()) {
				l.assignment.Store(&current)
				l.wake()
			}
			loops = append(loops, l)
		}
	}
	f.sleepers.Store(&loops)
}
