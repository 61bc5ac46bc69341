package redrive

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

// State says where a letter stands.
type State string

// The states of a letter. Only one that is waiting can be redriven.
const (
	Waiting    State = "waiting"
	Redriven   State = "redriven"
	Incomplete State = "incomplete"
	// Unreadable is a record or message that is damaged, or not a dead letter at all.
	Unreadable State = "unreadable"
	// Stranded is a whole letter that no route can take.
	Stranded State = "stranded"
)

// An Entry is a letter in a pile.
type Entry struct {
	ID    string
	State State
	// Problem says why a letter that is not redriven is not waiting either.
	Problem string
	// FoundIn is the Kafka topic or the subscription that it was read from.
	FoundIn string
	// Size is the bytes of key, value and headers, or 0 if the letter is incomplete.
	Size int
	// Partial is whether parts are missing, as they may also be from a letter that was redriven.
	Partial    bool
	RedrivenAt time.Time

	link      *config.Link
	direction config.Direction
	// echo is whether the record came from its destination, so that a redrive settles it without sending.
	echo bool
	// told is whether the spool has the letter's story.
	told   bool
	ticket deadletter.Ticket
	time   time.Time
	place  place
}

// A place is a letter's position in a sequence that its source vouches for. Some have none.
type place struct {
	sequence     uint64
	major, minor int64
}

// Route is the name of the route that the letter belongs to, if any.
func (e *Entry) Route() string {
	if e.link == nil {
		return ""
	}
	return e.link.Route.Name
}

// Destination is the topic that a waiting letter goes to.
func (e *Entry) Destination() string {
	if e.direction == config.ToPubSub {
		return e.link.PubSubTopic
	}
	return e.link.KafkaTopic
}

// A Pile is the letters that a query found. It holds the leases of those in Pub/Sub until Close.
type Pile struct {
	// Entries are oldest first, and in their source's order where the letters tell it.
	Entries []*Entry
	// Hidden counts the redriven letters that were left out.
	Hidden int
	// Truncated is whether the query's limit was reached.
	Truncated bool
	// Unread has an error for each topic or subscription that could not be read to its end.
	Unread []error
	// MissingTopics are the Kafka dead-letter topics that do not exist.
	MissingTopics []string
	// NotFound are the IDs of the query that matched no letter and have no receipt.
	NotFound []string
	// NoStateTopic is whether a redrive would have to create it.
	NoStateTopic bool

	spool  *deadletter.Spool
	leases []*leases
	// leftovers are the IDs of redriven letters, whose messages may still await an ack.
	leftovers []string
}

// FromPubSub reports whether a subscription was read, so that there may be letters that it did not hand out.
func (p *Pile) FromPubSub() bool { return len(p.leases) > 0 }

// Count returns how many entries are in a state.
func (p *Pile) Count(state State) int {
	count := 0
	for _, e := range p.Entries {
		if e.State == state {
			count++
		}
	}
	return count
}

// Letter returns an entry's letter, with key, value and headers only if the query asked for them.
// It is the zero letter if an incomplete one does not tell its story.
func (p *Pile) Letter(e *Entry) (deadletter.Letter, error) {
	if !e.told {
		return deadletter.Letter{}, nil
	}
	encoded, err := p.spool.Get(e.ticket)
	if err != nil {
		return deadletter.Letter{}, err
	}
	return deadletter.Unmarshal(encoded)
}

// Close gives back every message that was not redriven.
func (p *Pile) Close() {
	var releasing sync.WaitGroup
	for _, held := range p.leases {
		releasing.Go(held.release)
	}
	releasing.Wait()
	p.spool.Close()
}

// sort orders by time, then lets the letters of each sequence swap seats until they are in its
// order: a record that is retried for longer becomes a letter later than its successor.
func (p *Pile) sort() {
	slices.SortStableFunc(p.Entries, func(a, b *Entry) int { return a.time.Compare(b.time) })
	sequences := map[uint64][]*Entry{}
	for _, e := range p.Entries {
		if e.place.sequence != 0 {
			sequences[e.place.sequence] = append(sequences[e.place.sequence], e)
		}
	}
	for _, entries := range sequences {
		slices.SortStableFunc(entries, func(a, b *Entry) int {
			return cmp.Or(cmp.Compare(a.place.major, b.place.major), cmp.Compare(a.place.minor, b.place.minor))
		})
	}
	for seat, e := range p.Entries {
		if sequence := e.place.sequence; sequence != 0 {
			p.Entries[seat], sequences[sequence] = sequences[sequence][0], sequences[sequence][1:]
		}
	}
}
