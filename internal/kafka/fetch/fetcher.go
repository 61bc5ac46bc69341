// Package fetch reads Kafka partitions on demand, read-committed.
//
// franz-go's consumer fetches ahead and inflates whole responses, so its memory grows with the
// number of clients and with the compression ratio. Here one request per broker serves every
// route, asks for only as much as its readers have room for, and is inflated a batch at a time.
// Partitions that stay behind go in a second request, so that they delay no others.
package fetch

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/topology"
)

const concurrentPages = 8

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
	// Room returns how many bytes all readers together can take. The requests in flight share it.
	Room func() int64
	// MaxBatch is the size that one batch may inflate to.
	MaxBatch int
}

// Fetcher runs two loops for every broker that leads a partition that it reads.
type Fetcher struct {
	kafka     *kafka.Dialer
	topology  *topology.Watcher
	limits    Limits
	allowance allowance
	// parsers are few, since each may hold an inflated batch.
	parsers chan *parser
	// shape is the latest of any partition.
	shape atomic.Pointer[shape]
	// byName says that the brokers are too old to check a topic's ID in a fetch.
	byName    atomic.Bool
	ctx       context.Context
	cancel    context.CancelFunc
	running   sync.WaitGroup
	sleepers  atomic.Pointer[[]*loop]
	throttles kafka.Throttles

	asideMu sync.Mutex
	// asideClient is for Peek and Check, which would wait behind a loop's poll on a tier's.
	asideClient *kgo.Client

	mu sync.Mutex
	// A request can name a partition only once, so a second reader of it goes in a second tier.
	tiers []*tier
	// search asks for a new view while a partition has no leader. searches counts them.
	search   *time.Timer
	searches int
}

type tier struct {
	// A client fetches from a broker on one connection, so each lane has its own.
	clients [lanes]*kgo.Client
	feeds   map[Partition]*feed
	brokers map[int32]*broker
}

// New returns a fetcher with no readers.
func New(kafka *kafka.Dialer, watcher *topology.Watcher, limits Limits) *Fetcher {
	f := &Fetcher{kafka: kafka, topology: watcher, limits: limits, parsers: make(chan *parser, concurrentPages)}
	f.allowance.room, f.allowance.byGroup = limits.Room, map[any]int64{}
	for range concurrentPages {
		f.parsers <- new(parser)
	}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.shape.Store(&unseen)
	f.sleepers.Store(new([]*loop))
	return f
}

// Add starts reading for each reader.
func (f *Fetcher) Add(readers map[Partition]Reader) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.distribute()
	for partition, reader := range readers {
		free := slices.IndexFunc(f.tiers, func(t *tier) bool { return t.feeds[partition] == nil })
		if free < 0 {
			t, err := f.newTier()
			if err != nil {
				return err
			}
			free = len(f.tiers)
			f.tiers = append(f.tiers, t)
		}
		f.tiers[free].feeds[partition] = &feed{reader: reader}
	}
	return nil
}

func (f *Fetcher) newTier() (*tier, error) {
	t := &tier{feeds: map[Partition]*feed{}, brokers: map[int32]*broker{}}
	for lane := range t.clients {
		client, err := f.newClient()
		if err != nil {
			t.close()
			return nil, err
		}
		t.clients[lane] = client
	}
	return t, nil
}

func (t *tier) close() {
	for _, client := range t.clients {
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
		for _, t := range f.tiers {
			if feed := t.feeds[partition]; feed != nil && feed.reader == reader {
				delete(t.feeds, partition)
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

// Throttled returns the pause that the partition's leader last imposed on our fetches, or 0 if it has
// imposed none lately. It takes no lock that is held while readers are called.
func (f *Fetcher) Throttled(p Partition) time.Duration {
	const memory = 10 * time.Second
	leader, _ := f.topology.View().Leader(p.Topic, p.Number)
	return f.throttles.Last(leader.Broker, memory)
}

// Close ends every loop.
func (f *Fetcher) Close() {
	f.mu.Lock()
	f.cancel()
	f.searchForLeaders(false)
	tiers := f.tiers
	f.mu.Unlock()
	f.running.Wait()
	for _, t := range tiers {
		t.close()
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
	var leaderless bool
	for _, t := range f.tiers {
		byBroker := map[int32]assignment{}
		for partition, feed := range t.feeds {
			leader, ok := view.Leader(partition.Topic, partition.Number)
			if !ok {
				feed.slot, leaderless = nil, true
				feed.reader.Receive(&Page{From: feed.reader.Demand().From, Err: ErrNoLeader})
				continue
			}
			if feed.slot == nil || feed.slot.leader != leader {
				feed.slot = newSlot(partition, feed, leader)
			}
			if byBroker[leader.Broker] == nil {
				byBroker[leader.Broker] = assignment{}
			}
			byBroker[leader.Broker][partition] = feed.slot
			if t.brokers[leader.Broker] == nil {
				t.brokers[leader.Broker] = f.startLoops(t, leader.Broker)
			}
		}
		for id, b := range t.brokers {
			b.assign(byBroker[id])
			if len(byBroker[id]) > 0 {
				loops = append(loops, b.loops[:]...)
			}
		}
	}
	f.sleepers.Store(&loops)
	f.searchForLeaders(leaderless)
}

// searchForLeaders backs off, since each new view leads here again.
func (f *Fetcher) searchForLeaders(needed bool) {
	switch {
	case !needed && f.search != nil:
		f.search.Stop()
		f.search, f.searches = nil, 0
	case needed && f.search == nil:
		f.search = time.AfterFunc(0, func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			if f.search != nil {
				f.topology.Refresh()
				f.searches++
				f.search.Reset(backoff.Delay(f.searches))
			}
		})
	}
}
