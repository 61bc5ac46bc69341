package fetch

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/topicferry/topicferry/internal/kafka/topology"
)

// A broker is the loops that fetch from one, and the partitions that they divide between them.
type broker struct {
	id    int32
	loops [roles]*loop
	// changed says that the loops have yet to be told of a change. The fetcher's lock guards it.
	changed bool

	// mu is taken after the fetcher's lock, which writers hold too.
	mu    sync.Mutex
	slots map[Partition]*slot
	// listed is made when a loop first needs it, so that many changes in a row cost no more than one.
	listed *assignment
}

// An assignment is a broker's slots at one moment. It never changes.
type assignment struct {
	slots []*slot // a topic's are adjacent
	// named has each slot under both spellings: a response has the topic's name or its ID.
	named map[Partition]*slot
	// lacksID says that one of the topics has no ID, and hasFollower that the broker does not lead one of the partitions.
	lacksID, hasFollower bool
}

// put removes the partition if s is nil.
func (b *broker) put(p Partition, s *slot) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changed, b.listed = true, nil
	if s == nil {
		delete(b.slots, p)
	} else {
		b.slots[p] = s
	}
}

func (b *broker) assignment() *assignment {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listed == nil {
		a := &assignment{named: make(map[Partition]*slot, 2*len(b.slots))}
		a.slots = slices.SortedFunc(maps.Values(b.slots), func(a, b *slot) int { return cmp.Compare(a.Topic, b.Topic) })
		for _, s := range a.slots {
			a.named[Partition{Topic: s.Topic, Number: s.Number}], a.named[Partition{TopicID: s.TopicID, Number: s.Number}] = s, s
			a.lacksID, a.hasFollower = a.lacksID || !s.hasID(), a.hasFollower || s.follower != nil
		}
		b.listed = a
	}
	return b.listed
}

// The methods below need the fetcher's lock. A series of changes ends with announce.

// place gives a reader a slot under the leader that the view names, unless it has one.
func (f *Fetcher) place(state *readerState, view *topology.View) {
	if f.ctx.Err() != nil {
		return
	}
	leader, ok := view.Leader(state.Topic, state.Number)
	if !ok {
		f.seat(state, nil)
		f.leaderless[state] = true
		state.reader.Receive(&Page{From: state.reader.Demand().From, Err: ErrNoLeader})
	} else if state.slot == nil || state.slot.leader != leader {
		delete(f.leaderless, state)
		state.scoutAt, state.returns = time.Time{}, 0
		f.seat(state, newSlot(state, leader, leader.Broker))
	}
}

// seat replaces a reader's slot with another, or with none.
func (f *Fetcher) seat(state *readerState, s *slot) {
	brokers := state.set.brokers
	if old := state.slot; old != nil {
		brokers[old.source].put(state.Partition, nil)
		if old.follower != nil {
			old.follower.retire()
			f.followers.Delete(state.Partition)
		}
	}
	state.slot = s
	if s == nil {
		return
	}
	if s.follower != nil {
		f.followers.Store(state.Partition, s.source)
	}
	if brokers[s.source] == nil {
		brokers[s.source] = f.startLoops(state.set, s.source)
	}
	brokers[s.source].put(state.Partition, s)
}

// announce tells the loops whose partitions have changed.
func (f *Fetcher) announce() {
	if f.ctx.Err() != nil {
		return
	}
	var active []*loop
	for _, t := range f.clientSets {
		for _, b := range t.brokers {
			if b.changed {
				b.changed = false
				for _, l := range b.loops {
					l.reassign()
				}
			}
			if len(b.slots) > 0 {
				active = append(active, b.loops[:]...)
			}
		}
	}
	f.active.Store(&active)
	f.searchForLeaders(len(f.leaderless) > 0)
}

// searchForLeaders keeps asking for a new view while a partition has no leader.
// It backs off, because each new view calls it again.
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
