package topubsub

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

const (
	modelSeeds = 400
	modelSteps = 120
	// poison is the value of a record that Pub/Sub always refuses.
	poison = "poison"
)

// modelKeys end with none, whose records keep no order.
var modelKeys = [][]byte{{'a'}, {'b'}, {'c'}, nil}

// Real partitions meet random faults, in fake time and without sockets. Whatever happens, no commit passes a record that
// was neither published nor skipped, each key stays in order, and once the faults stop everything arrives.
func TestAPartitionAgainstAModel(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(modelSeeds) {
		synctest.Test(t, func(t *testing.T) {
			m := newModel(t, seed, seen)
			defer m.stop()
			for range modelSteps {
				m.step()
			}
			m.heal()
		})
	}
	for from, row := range transitions {
		for e, to := range row {
			if name := fmt.Sprint(partitionState(from), " + ", e, " = ", to); !seen[name] {
				t.Errorf("no seed came to %s", name)
			}
		}
	}
}

// A model plays Kafka, Pub/Sub, the group and the operator for one Kafka partition.
type model struct {
	t          *testing.T
	seed       uint64
	random     *rand.Rand
	membership *membership
	link       *link
	p          *partition
	// log is the Kafka partition. Each value is unique, and each cut begins a new leader epoch.
	log     []*kgo.Record
	written int
	epoch   int32
	// cutAt is the lowest offset from which the log was cut since the partition last fetched, or -1.
	cutAt int64
	// commit is what the group has.
	commit note.Committed
	lapsed atomic.Bool
	// done holds the values that were published, or that the operator gave up. latest is each key's last first arrival.
	done   map[string]bool
	latest map[string]int
	// mayRepeat is set by the first fault that allows a duplicate.
	mayRepeat bool

	// before is the partition at the last check.
	before snapshot

	mu    sync.Mutex
	calls []*call
	// values holds what was sent under each ferry_id.
	values map[string]string
}

type snapshot struct {
	p             *partition
	state         partitionState
	rewinds       int
	ceiling, sent int64
	draining      bool
}

type call struct {
	messages []*pubsubpb.PubsubMessage
	reply    chan error
}

func newModel(t *testing.T, seed uint64, seen map[string]bool) *model {
	cfg := rig.Config(t, "routes: [{name: r, direction: to-pubsub, ordering: key, kafka: {topic: orders}, pubsub: {topic: orders}}]")
	if seed%2 == 1 { // a rate limit leaves a partition waiting for its turn while other things happen to it
		cfg.Routes[0].RateLimit.RecordsPerSecond = 2
	}
	m := &model{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), cutAt: -1, done: map[string]bool{}, latest: map[string]int{}}
	m.commit.Offset, m.values = -1, map[string]string{}
	core, logs := observer.New(zap.DebugLevel)
	t.Cleanup(func() {
		for _, entry := range logs.FilterMessage("partition state").All() {
			fields := entry.ContextMap()
			seen[fmt.Sprint(fields["from"], " + ", fields["event"], " = ", fields["to"])] = true
		}
	})
	publisher := &Publisher{
		services: &route.Services{Config: cfg, PubSub: m}, budget: 64 << 20, wake: func() {}, routeQueues: map[*route.Route]*routeQueue{},
	}
	link := env.Link{Link: cfg.Links(nil)[0], TopicID: [16]byte{1}, Partitions: 1}
	r := route.New(&cfg.Routes[0], config.ToPubSub, zap.New(core))
	m.membership = publisher.newMembership(t.Context(), link.Group, m)
	m.link = m.membership.add([]route.Link{{Link: link, Owner: r}})[0]
	m.link.open = true
	m.assign()
	return m
}

func (m *model) Leased(time.Time) bool { return !m.lapsed.Load() }

// Invoke is a publish that waits until the model answers it.
func (m *model) Invoke(ctx context.Context, _ string, frame, _ any, _ ...grpc.CallOption) error {
	var request pubsubpb.PublishRequest
	if err := proto.Unmarshal(frame.(*rawproto.Frame).Pieces.Materialize(), &request); err != nil {
		panic(err)
	}
	c := &call{messages: request.Messages, reply: make(chan error, 1)}
	m.mu.Lock()
	for _, other := range m.calls {
		if key := c.messages[0].OrderingKey; key != "" && other.messages[0].OrderingKey == key {
			m.t.Errorf("seed %d: two requests of the key %s are in flight", m.seed, key)
		}
	}
	if m.lapsed.Load() {
		m.t.Errorf("seed %d: a request was sent without a lease", m.seed)
	}
	for _, message := range c.messages {
		id, value := message.Attributes["ferry_id"], string(message.Data)
		if earlier := cmp.Or(m.values[id], value); earlier != value {
			m.t.Errorf("seed %d: %s and %s share the ID %q", m.seed, earlier, value, id)
		}
		m.values[id] = value
	}
	m.calls = append(m.calls, c)
	m.mu.Unlock()
	select {
	case err := <-c.reply:
		return err
	case <-ctx.Done():
		m.mu.Lock()
		defer m.mu.Unlock()
		m.calls = slices.DeleteFunc(m.calls, func(other *call) bool { return other == c })
		return ctx.Err()
	}
}

func (m *model) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.ErrUnsupported
}

func (m *model) locked(change func()) {
	m.membership.publisher.mu.Lock()
	defer m.membership.publisher.mu.Unlock()
	change()
	m.membership.publisher.dispatch()
}

func (m *model) assign() {
	id := fetch.Partition{Topic: "orders", TopicID: [16]byte{1}}
	known := offsets{extents: map[string][]kafka.Extent{"orders": {{StableEnd: int64(len(m.log))}}}}
	m.locked(func() {
		m.p = m.membership.newPartition(m.link, id)
		m.membership.partitions[id] = m.p
		rig.Must(m.t, m.p.position(startingPoint{Recalled: note.Recalled{Committed: m.commit}}, known))
	})
}

func (m *model) step() {
	switch roll := m.random.IntN(100); {
	case roll < 15:
		m.produce()
	case roll < 35:
		m.fetch()
	case roll < 55:
		m.answer(true, nil)
	case roll < 61:
		m.answer(false, status.Error(codes.Unavailable, "down"))
	case roll < 63:
		m.answer(false, status.Error(codes.PermissionDenied, "no"))
	case roll < 65:
		m.answer(true, status.Error(codes.Unavailable, "the reply was lost"))
	case roll < 74:
		time.Sleep(time.Duration(m.random.IntN(4000)) * time.Millisecond)
	case roll < 82:
		m.commitNow()
	case roll < 84:
		m.lapsed.Store(true)
	case roll < 90:
		m.renew()
	case roll < 95:
		m.orderSkip()
	case roll < 96:
		m.cutLog()
	case roll < 97:
		m.locked(func() { m.p.beginDrain() })
	case roll < 98:
		m.handOver()
	default:
		m.reassign()
	}
	m.check()
}

func (m *model) produce() {
	for range 1 + m.random.IntN(6) {
		m.written++
		value := strconv.Itoa(m.written)
		if m.random.IntN(25) == 0 {
			value += poison
		}
		m.log = append(m.log, &kgo.Record{
			Topic: "orders", Offset: int64(len(m.log)), LeaderEpoch: m.epoch, Timestamp: time.Now(),
			Key: modelKeys[m.random.IntN(len(modelKeys))], Value: []byte(value),
		})
	}
}

// cutLog is an unclean election. The new leader soon has as many records as the old one had.
func (m *model) cutLog() {
	if length := len(m.log); length > 0 && m.cutAt < 0 && !m.cutPending() {
		m.cutAt, m.epoch = int64(m.random.IntN(length)), m.epoch+1
		m.log = m.log[:m.cutAt:m.cutAt]
		for len(m.log) < length {
			m.produce()
		}
		m.fetch()
	}
}

func (m *model) cutPending() (pending bool) {
	m.locked(func() { pending = m.p.note.CutBackTo != nil || m.commit.Note.CutBackTo != nil })
	return pending
}

// fetch gives the partition a page of two batches if it wants one, or the news of a cut.
func (m *model) fetch() {
	demand := m.p.Demand()
	if demand.Room <= 0 {
		return
	}
	end := int64(len(m.log))
	page := &fetch.Page{From: demand.From, Position: demand.From, End: end, HighWatermark: end}
	if m.cutAt >= 0 {
		page.Err = &fetch.TruncatedError{End: m.cutAt}
		m.cutAt = -1
	}
	batches := 2
	m.p.receive(page, func() ([]*kgo.Record, bool) {
		from := page.Position.Offset
		batches--
		if batches < 0 || from >= end {
			return nil, false
		}
		to := from + 1
		for to < min(end, from+5) && m.log[to].LeaderEpoch == m.log[from].LeaderEpoch {
			to++
		}
		page.Position = fetch.Position{Offset: to, Epoch: m.log[from].LeaderEpoch}
		return m.log[from:to], true
	})
}

// answer ends one of the requests in flight. A request can land and still fail.
func (m *model) answer(lands bool, err error) {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.calls) == 0 {
		return
	}
	// Goroutines start in any order, and the choice must depend on the seed alone.
	slices.SortFunc(m.calls, func(a, b *call) int { return bytes.Compare(a.messages[0].Data, b.messages[0].Data) })
	i := m.random.IntN(len(m.calls))
	c := m.calls[i]
	m.calls = slices.Delete(m.calls, i, i+1)
	if lands && slices.ContainsFunc(c.messages, func(one *pubsubpb.PubsubMessage) bool { return bytes.HasSuffix(one.Data, []byte(poison)) }) {
		lands, err = false, status.Error(codes.InvalidArgument, poison)
	}
	if lands {
		for _, message := range c.messages {
			m.arrive(message.OrderingKey, string(message.Data))
		}
		m.mayRepeat = m.mayRepeat || err != nil
	}
	c.reply <- err
}

func (m *model) arrive(key, value string) {
	number, _ := strconv.Atoi(value)
	if m.done[value] {
		if !m.mayRepeat {
			m.t.Errorf("seed %d: %s was repeated without a fault", m.seed, value)
		}
		return
	}
	if key != "" && number < m.latest[key] {
		m.t.Errorf("seed %d: %s came after %d of its key", m.seed, value, m.latest[key])
	}
	m.done[value], m.latest[key] = true, number
}

func (m *model) commitNow() {
	m.locked(func() { m.commit, m.p.revisions.committed = m.p.standing(), m.p.revisions.latest })
}

// orderSkip does what a halt's cure says.
func (m *model) orderSkip() {
	m.locked(func() {
		p := m.p
		at := p.ledger.position.Offset
		if p.state == awaitingSkip {
			p.skip, m.mayRepeat = &state.Skip{From: at, To: *p.note.CutBackTo}, true
		} else if p.state == parked && p.stall.skippable && at < int64(len(m.log)) && bytes.HasSuffix(m.log[at].Value, []byte(poison)) {
			p.skip, m.done[string(m.log[at].Value)] = &state.Skip{From: at, To: at + 1}, true
		}
		p.applySkip()
	})
}

// reassign gives the partition back, drained or not, and takes it up again from the commit.
func (m *model) reassign() (repeats int64) {
	synctest.Wait()
	m.commitNow()
	m.locked(func() {
		m.p.committed = m.commit.Offset
		repeats = m.p.close()
		m.mayRepeat = m.mayRepeat || repeats > 0
	})
	m.check()
	m.assign()
	return repeats
}

// handOver is a rebalance without faults. The drain must end, and leave nothing to repeat unless the partition is stuck.
func (m *model) handOver() {
	if m.before.draining {
		return
	}
	m.renew()
	var drained <-chan struct{}
	m.locked(func() { drained = m.p.beginDrain() })
	for round := 0; ; round++ {
		m.check()
		select {
		case <-drained:
			stuck := m.before.state == parked || m.before.state == awaitingSkip
			if repeats := m.reassign(); repeats > 0 && !stuck {
				m.t.Fatalf("seed %d: a drain left %d records to repeat", m.seed, repeats)
			}
			return
		default:
			m.serve(round)
		}
	}
}

func (m *model) renew() {
	m.lapsed.Store(false)
	m.membership.Renewed()
}

// serve is one second in which both systems work.
func (m *model) serve(round int) {
	if round == 2000 {
		m.t.Fatalf("seed %d: stuck %s at offset %d of %d", m.seed, m.before.state, m.commit.Offset, len(m.log))
	}
	time.Sleep(time.Second)
	m.check()
	m.commitNow()
	m.fetch()
	m.answer(true, nil)
}

func (m *model) check() {
	synctest.Wait()
	defer synctest.Wait() // taking the lock can start requests, which must be out before the next step
	m.locked(func() {
		p, publisher := m.p, m.membership.publisher
		upTo := p.ledger.settledUpTo().Offset
		for _, cut := range []int64{m.cutAt, *cmp.Or(p.note.CutBackTo, new(int64(-1)))} {
			if cut >= 0 { // past a cut, the note is what keeps the new records from being passed
				upTo = min(upTo, cut)
			}
		}
		for _, r := range m.log[:upTo] {
			if !m.done[string(r.Value)] {
				m.t.Fatalf("seed %d: %s, and a commit of %d would lose offset %d", m.seed, p.state, upTo, r.Offset)
			}
		}
		if p.note.CutBackTo != nil && p.state.reads() {
			m.t.Fatalf("seed %d: %s past a cut, without a skip", m.seed, p.state)
		}
		if empty := !p.state.reads() && p.state != stalling; empty && (p.ledger.bytes > 0 || p.inFlight > 0) {
			m.t.Fatalf("seed %d: %s, yet with %d bytes and %d requests", m.seed, p.state, p.ledger.bytes, p.inFlight)
		}
		was := m.before
		m.before = snapshot{p, p.state, p.rewinds, p.stall.ceiling, p.highest.sent, p.drained != nil}
		if was.p == p && was.state == stalling && was.rewinds == p.rewinds && p.highest.sent > was.sent && p.highest.sent >= was.ceiling {
			m.t.Fatalf("seed %d: sent offset %d, past the obstacle at %d", m.seed, p.highest.sent, was.ceiling)
		}
		if publisher.bytes != p.ledger.bytes || publisher.inFlight != p.inFlight {
			m.t.Fatalf("seed %d: the publisher counts %d bytes, and the partition has %d", m.seed, publisher.bytes, p.ledger.bytes)
		}
		report, _ := m.link.route.Status()
		stuck := slices.ContainsFunc(report.Problems, func(p health.Problem) bool { return p.State != health.Running })
		if wanted := p.state != reading && p.state != closed; stuck != wanted {
			m.t.Fatalf("seed %d: %s, with the problems %v", m.seed, p.state, report.Problems)
		}
	})
}

// heal stops the faults, and expects the whole log to arrive.
func (m *model) heal() {
	m.renew()
	if m.before.draining {
		m.reassign()
	}
	m.check()
	for round := 0; m.before.state != reading || m.cutAt >= 0 || m.commit.Offset < int64(len(m.log)); round++ {
		m.serve(round)
		m.check()
		m.orderSkip()
		m.commitNow()
		m.check()
	}
}

func (m *model) stop() {
	m.locked(func() { m.p.close() })
	m.membership.publisher.stopSenders()
}
