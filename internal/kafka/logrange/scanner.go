package logrange

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	defaultStallTimeout = 30 * time.Second
	// A topic is gone once it has been unknown more often than a lagging broker explains.
	unknownAttempts = 3
	noLeader        = -1
)

var (
	errWithheld = errors.New("the broker returns nothing before the end")
	retryPolicy = retry.Policy{Initial: 100 * time.Millisecond, Max: 2 * time.Second}
)

// A Cursor is a range of one partition, and how far it has been read. Scan moves From on.
type Cursor struct {
	Topic string
	// ID is the topic's incarnation to read. If it is zero, the first one seen is.
	ID        [16]byte
	Partition int32
	Range
	// Visit gets the records in order, and may lower To. An error ends the range, and becomes Err unless it is ErrEnough.
	Visit func(*kgo.Record) error
	// More, if set, is called at the end of each range. It sets another and returns true, or returns false.
	// Unlike Visit, it may run at the same time as another cursor's.
	More func() bool
	// FetchBytes, if set, is how much of the partition to ask for at a time. It suits a caller that wants few records.
	FetchBytes int
	// Deleted counts the offsets that SkipDeleted has passed over.
	Deleted int64
	// Err says why the range was not read to its end.
	Err error

	leader kafka.Partition
	// setback is the latest failure that another attempt may mend.
	setback error
	skipped func(partition int32, start int64)
}

func (c *Cursor) finished() bool { return c.From >= c.To || c.Err != nil }

// unfinished drops the cursors that have failed or have no range left.
func unfinished(cursors []*Cursor) []*Cursor {
	for _, c := range cursors {
		for more := c.More != nil; more && c.finished() && c.Err == nil; {
			more = c.More()
		}
	}
	return slices.DeleteFunc(slices.Clone(cursors), (*Cursor).finished)
}

// A Scanner reads many partitions, of any topics, from all their leaders at once.
type Scanner struct {
	// Client's MaxDecompressBatchBytes bounds what one batch may inflate to.
	Client *kgo.Client
	// Uncommitted and SkipDeleted mean what they do in a Reader.
	Uncommitted, SkipDeleted bool
	// ResponseBytes bounds the responses under way together, except for each one's first batch. The default is 4 MiB.
	ResponseBytes int
	// StallTimeout is how long none of a broker's cursors may move before they fail. The default is 30 seconds.
	StallTimeout time.Duration
}

// shared is what the scans that run side by side have in common.
type shared struct {
	// running counts the scans, each of which gets an equal part of ResponseBytes.
	running atomic.Int64
	// visiting is held while one partition's answer is inflated and visited.
	visiting sync.Mutex
}

// A scan reads some cursors with one request at a time.
type scan struct {
	Scanner
	shared   *shared
	failFast bool
	// located says that the cursors know their leaders.
	located bool
	// progressed says that the present round has moved a cursor, or has been throttled.
	progressed bool
	// aborted says that a cursor has failed under failFast.
	aborted bool
	// batchBytes is the size of each topic's largest batch so far. A broker sends nothing of a partition
	// for which a request leaves less room than that, unless the partition comes first.
	batchBytes map[string]int
}

func (s Scanner) newScan(with *shared) *scan {
	return &scan{Scanner: s, shared: with, batchBytes: map[string]int{}}
}

// Scan returns once each cursor has reached its end or has an Err. It calls one Visit at a time.
// Several cursors may cover the same partition.
func (s Scanner) Scan(ctx context.Context, cursors []*Cursor) {
	open, all := unfinished(cursors), new(shared)
	if len(open) == 0 {
		return
	}
	s.newScan(all).locate(ctx, open)
	byLeader := map[int32][]*Cursor{}
	for _, c := range open {
		leader := c.leader.Leader
		if c.setback != nil {
			leader = noLeader
		}
		byLeader[leader] = append(byLeader[leader], c)
	}
	// Each leader gets a scan of its own, so that a slow one holds up no other.
	all.running.Store(int64(len(byLeader)))
	var scanning sync.WaitGroup
	for leader, led := range byLeader {
		scanning.Go(func() {
			defer all.running.Add(-1)
			one := s.newScan(all)
			one.located = leader != noLeader
			one.run(ctx, led)
		})
	}
	scanning.Wait()
}

func (s *scan) run(ctx context.Context, cursors []*Cursor) {
	open := unfinished(cursors)
	for idleRounds, lastProgress := 0, time.Now(); len(open) > 0 && !s.aborted; {
		s.round(ctx, open)
		idleRounds++
		if s.progressed {
			idleRounds, lastProgress = 0, time.Now()
		}
		stalled := time.Since(lastProgress) > cmp.Or(s.StallTimeout, defaultStallTimeout)
		for _, c := range open {
			gone := errors.Is(c.setback, kerr.UnknownTopicOrPartition) && idleRounds >= unknownAttempts
			switch {
			case c.finished():
			case ctx.Err() != nil:
				s.fail(c, ctx.Err())
			case gone || stalled:
				s.fail(c, cmp.Or(c.setback, errWithheld))
			}
		}
		open = unfinished(open)
		if idleRounds > 0 && len(open) > 0 && !s.aborted {
			s.located = false
			retry.Sleep(ctx, retryPolicy.Delay(idleRounds))
		}
	}
}

func (s *scan) fail(c *Cursor, err error) {
	if !s.aborted {
		c.Err, s.aborted = err, s.failFast
	}
}

// setBack fails a cursor for an answer that will not change.
// After any other error, the next round looks for the leaders again.
func (s *scan) setBack(c *Cursor, err error) {
	if retry.FinalKafka(err) {
		s.fail(c, err)
		return
	}
	c.setback, s.located = err, false
}

// round asks each leader once.
func (s *scan) round(ctx context.Context, open []*Cursor) {
	s.progressed = false
	for _, c := range open {
		c.setback = nil
	}
	if !s.located {
		s.locate(ctx, open)
	}
	// Only a request's first partition may exceed the limit, or come from tiered storage, so they take turns.
	rand.Shuffle(len(open), func(i, j int) { open[i], open[j] = open[j], open[i] })
	byBroker := map[int32][]*Cursor{}
	for _, c := range open {
		if !c.finished() && c.setback == nil {
			byBroker[c.leader.Leader] = append(byBroker[c.leader.Leader], c)
		}
	}
	for broker, cursors := range byBroker {
		if !s.aborted {
			s.fetch(ctx, broker, cursors)
		}
	}
}

// locate finds the cursors' leaders. The client learns the brokers' addresses from the same answer.
func (s *scan) locate(ctx context.Context, open []*Cursor) {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	names := map[string]bool{}
	for _, c := range open {
		names[c.Topic] = true
	}
	metadata, err := kafka.DescribeTopics(ctx, s.Client, slices.Collect(maps.Keys(names))...)
	s.located = true
	for _, c := range open {
		switch topic := metadata.Topics[c.Topic]; {
		case err != nil:
			c.setback, s.located = err, false
		case topic.Err != nil:
			s.setBack(c, topic.Err)
		case c.ID != [16]byte{} && c.ID != topic.ID:
			s.fail(c, ErrRecreated)
		case int(c.Partition) >= len(topic.Partitions) || topic.Partitions[c.Partition].Leader < 0:
			s.setBack(c, fmt.Errorf("partition %d: %w", c.Partition, kerr.LeaderNotAvailable))
		default:
			c.ID, c.leader = topic.ID, topic.Partitions[c.Partition]
		}
	}
}

// skipDeleted moves a cursor to its partition's start, and reports false if that is not ahead of it.
func (s *scan) skipDeleted(ctx context.Context, c *Cursor) bool {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	start, err := kafka.ListOffset(ctx, s.Client, c.Topic, c.Partition, kafka.Earliest)
	if err != nil || start.Offset <= c.From {
		return false
	}
	c.Deleted += start.Offset - c.From
	c.From, s.progressed = start.Offset, true
	if c.skipped != nil {
		c.skipped(c.Partition, c.From)
	}
	return true
}
