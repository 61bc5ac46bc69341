// Package fetch reads Kafka partitions on demand, read-committed.
//
// franz-go's consumer fetches ahead and inflates whole responses, so its memory grows with the
// number of clients and with the compression ratio. Here one request per broker serves every
// route, asks for only as much as its readers have room for, and is inflated a batch at a time.
// Partitions that stay behind go in requests of their own, so that they delay no others.
// Large pages are read on every core, while the next requests are on the wire.
// With a rack, a partition is read from the follower that its leader names.
package fetch

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/topology"
)

// spareParsers are for the small pages that loops read themselves, so that those do not wait behind a backlog.
const spareParsers = 6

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
	// Slack is how much more it would take, to spare the broker from sending part of a batch.
	Slack int64
	// Linger is how long its records may wait in the broker, so that more come at once.
	Linger time.Duration
	// Group, if not nil, is the same for readers that can take only GroupRoom bytes between them.
	Group     any
	GroupRoom int64
	// Anchor is an old record of the log that From is in. It is checked only if the topic has no ID.
	Anchor Anchor
}

// A Reader consumes one partition. Its methods must not block for long or call Add or Remove.
type Reader interface {
	Demand() Demand
	// Receive may take any prefix of the page, which is valid only during the call.
	// A page that was fetched ahead may begin after the reader's position, and must then be left.
	// One that only brings news of the partition's ends begins at no position.
	// When a partition moves to another broker, calls can overlap and pages can be out of date.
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
	// Room returns how many bytes all readers together can take. The requests in flight share it.
	Room func() int64
	// MaxBatch is the size that one batch may inflate to.
	MaxBatch int
}

// Fetcher runs two loops for every broker that it reads from.
type Fetcher struct {
	dialer   *kafka.Dialer
	topology *topology.Watcher
	limits   Limits
	budget   budget
	// parsers are few, since each may hold an inflated batch.
	parsers chan *parser
	// cores has a token for each page that is being read in the background.
	cores chan struct{}
	// sizing is the latest that any partition measured. It stands in for partitions that have not been read yet.
	sizing atomic.Pointer[sizing]
	// byName says that the brokers are too old to check a topic's ID in a fetch.
	byName  atomic.Bool
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	// active has the loops that have partitions, for Wake.
	active    atomic.Pointer[[]*loop]
	throttles kafka.Throttles
	// round is the scout's. followers has the broker of each Partition that is not read from its leader.
	round     time.Duration
	followers sync.Map

	sideMu sync.Mutex
	// sideClient is for Peek and Check, which on a loop's connection would wait behind its long poll.
	sideClient *kgo.Client

	mu sync.Mutex
	// A request can name a partition only once, so a second reader of it goes in a second clientSet.
	clientSets []*clientSet
	// search asks for a new view while a partition has no leader. searches counts them.
	search   *time.Timer
	searches int
	// leaderless are the readers that have no slot.
	leaderless map[*readerState]bool
}

// A clientSet is the connections and loops that serve at most one reader of each partition.
type clientSet struct {
	// A client fetches from a broker on one connection, so each loop has its own.
	clients [roles]*kgo.Client
	// scout asks leaders about the partitions that followers serve. It is nil without a rack.
	scout   *kgo.Client
	readers map[Partition]*readerState
	brokers map[int32]*broker
}

// New returns a fetcher with no readers.
func New(dialer *kafka.Dialer, watcher *topology.Watcher, limits Limits) *Fetcher {
	cores := runtime.GOMAXPROCS(0)
	f := &Fetcher{dialer: dialer, topology: watcher, limits: limits, parsers: make(chan *parser, cores+spareParsers), cores: make(chan struct{}, cores)}
	f.budget.room, f.budget.byGroup = limits.Room, map[any]int64{}
	for range cap(f.parsers) {
		f.parsers <- new(parser)
	}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.leaderless, f.round = map[*readerState]bool{}, scoutRound
	f.sizing.Store(&unmeasured)
	f.active.Store(new([]*loop))
	return f
}

// Add starts reading for each reader.
func (f *Fetcher) Add(readers map[Partition]Reader) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.announce()
	view := f.topology.View()
	for partition, reader := range readers {
		free := slices.IndexFunc(f.clientSets, func(t *clientSet) bool { return t.readers[partition] == nil })
		if free < 0 {
			t, err := f.newClientSet()
			if err != nil {
				return err
			}
			free = len(f.clientSets)
			f.clientSets = append(f.clientSets, t)
		}
		state := &readerState{Partition: partition, reader: reader, set: f.clientSets[free]}
		state.set.readers[partition] = state
		f.place(state, view)
	}
	return nil
}

func (f *Fetcher) newClientSet() (*clientSet, error) {
	t := &clientSet{readers: map[Partition]*readerState{}, brokers: map[int32]*broker{}}
	for role := range t.clients {
		client, err := f.newClient()
		if err != nil {
			t.close()
			return nil, err
		}
		t.clients[role] = client
	}
	if f.dialer.Rack() != "" {
		var err error
		t.scout, err = f.newClient()
		if err != nil {
			t.close()
			return nil, err
		}
		if len(f.clientSets) == 0 && f.ctx.Err() == nil {
			f.running.Go(f.scout)
		}
	}
	// Otherwise the first partitions with a backlog would stand still while their client finds the brokers.
	t.clients[backlogRole].ForceMetadataRefresh()
	return t, nil
}

func (t *clientSet) close() {
	for _, client := range append(t.clients[:], t.scout) {
		if client != nil {
			client.Close()
		}
	}
}

// Remove stops reading for each reader. A page that is already on its way may still arrive.
func (f *Fetcher) Remove(readers map[Partition]Reader) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for partition, reader := range readers {
		for _, t := range f.clientSets {
			if state := t.readers[partition]; state != nil && state.reader == reader {
				delete(t.readers, partition)
				delete(f.leaderless, state)
				f.seat(state, nil)
			}
		}
	}
	f.announce()
}

// FollowLeaders moves each reader to the broker that the latest view names.
func (f *Fetcher) FollowLeaders() {
	f.mu.Lock()
	defer f.mu.Unlock()
	view := f.topology.View()
	for _, t := range f.clientSets {
		for _, state := range t.readers {
			f.place(state, view)
		}
	}
	f.announce()
}

// Wake says that a reader's demand may have grown. It never blocks.
func (f *Fetcher) Wake() {
	for _, l := range *f.active.Load() {
		if !l.vacant.Load() {
			l.wake()
		}
	}
}

// Throttled returns the pause that the partition's broker last imposed on our fetches, or 0 if it has
// imposed none lately. It takes no lock that is held while readers are called.
func (f *Fetcher) Throttled(p Partition) time.Duration {
	if follower, ok := f.followers.Load(p); ok {
		return f.throttles.Last(follower.(int32), throttleMemory)
	}
	leader, _ := f.topology.View().Leader(p.Topic, p.Number)
	return f.throttles.Last(leader.Broker, throttleMemory)
}

// Close ends every loop.
func (f *Fetcher) Close() {
	f.mu.Lock()
	f.cancel()
	f.searchForLeaders(false)
	clientSets := f.clientSets
	f.mu.Unlock()
	f.running.Wait()
	for _, t := range clientSets {
		t.close()
	}
	f.sideMu.Lock()
	defer f.sideMu.Unlock()
	if f.sideClient != nil {
		f.sideClient.Close()
	}
}

func (f *Fetcher) newClient() (*kgo.Client, error) {
	// MetadataMinAge is how soon a broker that has changed its address is found again.
	return f.dialer.Client(kgo.MaxDecompressBatchBytes(f.limits.MaxBatch), kgo.BrokerMaxReadBytes(1<<30), kgo.MetadataMinAge(time.Second))
}

func (f *Fetcher) sideConnections() (client *kgo.Client, err error) {
	f.sideMu.Lock()
	defer f.sideMu.Unlock()
	if f.ctx.Err() != nil {
		return nil, kgo.ErrClientClosed
	}
	if f.sideClient == nil {
		f.sideClient, err = f.newClient()
	}
	return f.sideClient, err
}
