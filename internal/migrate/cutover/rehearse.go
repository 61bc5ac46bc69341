package cutover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
)

// A start is a position that a subscription could be given.
type start struct {
	method Method
	// from is the time to seek to, or that of the snapshot's oldest message.
	from     time.Time
	snapshot string
}

// A rehearsal is what a subscription would deliver from a start. It is read unordered, so no message hides another.
type rehearsal struct {
	start
	move  *move
	judge *judge
	// unseen are the needs that have not shown up.
	unseen *needs
	// firstNeeded is the earliest publish time of a need.
	firstNeeded time.Time
	// witness is that of the first message that the subscriber must get. The real subscription must show one as old.
	witness time.Time
	// toAck has the publish times, in nanoseconds, of the messages of consumed records; untracked ones did not fit.
	toAck     map[digest]int64
	untracked int64
	filtered  int64
	// seekTook is zero if no message showed that the seek had happened.
	seekTook time.Duration
}

// rehearse tries starts, the cheapest first, until one holds every need.
func (r *run) rehearse(ctx context.Context, m *move) error {
	backlog, err := r.probe(ctx, m, m.Name)
	if err == nil {
		defer r.dropProbe(ctx, backlog.GetName())
	} else if !errors.Is(err, errBacklogTooOld) {
		return err
	}
	starts, err := r.starts(ctx, m, backlog)
	if err != nil {
		return err
	}
	if len(starts) == 0 {
		return refuse("give the topic retention, and wait until the group has passed what it does not cover",
			"nothing shows what %s holds: its topic retains nothing, and %v", m.short(), errBacklogTooOld)
	}
	starts = slices.DeleteFunc(starts, func(s start) bool { return !r.reachesTransit(m, s) })
	if len(starts) == 0 {
		return refuse("let the bridge copy them, and the group consume them in Kafka",
			"the bridge's subscription holds messages that have not reached Kafka, and that are older than all that %s can get", m.short())
	}
	for _, start := range starts {
		tried, err := r.try(ctx, m, start)
		if err != nil {
			return err
		}
		if m.rehearsal == nil || tried.unseen.count < m.rehearsal.unseen.count {
			m.rehearsal = tried
		}
		if tried.complete() {
			break
		}
	}
	r.follow(m, m.rehearsal)
	return nil
}

// reachesTransit reports whether a start goes back as far as the messages that Kafka cannot list.
func (r *run) reachesTransit(m *move, s start) bool {
	reach := s.from
	if s.method == SeekToTime {
		reach = r.began.Add(-m.topicRetention)
	}
	const rounding = time.Second
	return m.inTransit.IsZero() || reach.Before(m.inTransit.Add(rounding))
}

// starts lists what may hold the needs. backlog is nil if the subscription's cannot be read.
func (r *run) starts(ctx context.Context, m *move, backlog *pubsubpb.Snapshot) ([]start, error) {
	var starts []start
	guess := m.needs.hint.Add(-r.Margin)
	if m.topicRetention > 0 {
		starts = append(starts, start{method: SeekToTime, from: guess})
		if guess.After(r.began.Add(-m.topicRetention)) {
			starts = append(starts, start{method: SeekToTime, from: r.beginning()})
		}
	}
	if m.bridgeLags { // only the topic is known to have what the bridge has not committed
		return starts, nil
	}
	if name := m.entry.Snapshot; name != "" {
		earlierRun, err := r.client.Subscriptions.GetSnapshot(ctx, &pubsubpb.GetSnapshotRequest{Snapshot: name})
		if err == nil {
			starts = append(starts, start{SeekToSnapshot, handover.OldestIn(earlierRun), name})
		} else if status.Code(err) != codes.NotFound {
			return nil, fmt.Errorf("describe %s: %w", name, err)
		}
	}
	if backlog == nil {
		return starts, nil
	}
	keep := start{KeepBacklog, handover.OldestIn(backlog), backlog.GetName()}
	// A seek gains nothing if it would drop nothing and bring nothing back. The rehearsal tells the second,
	// but not of messages that Kafka lacks, nor of those that a filter has left out of the backlog.
	if len(m.entry.Topics) == 0 && m.filter == nil && !keep.from.Before(guess) && keep.from.Before(r.began) && !m.horizon.Before(r.began) {
		return append([]start{keep}, starts...), nil
	}
	return append(starts, keep), nil
}

// follow makes a rehearsal the move's plan.
func (r *run) follow(m *move, h *rehearsal) {
	m.Method, m.Missing, m.Filtered, m.Repeats = h.method, h.unseen.count, h.filtered, h.judge.unlisted
	if h.method == SeekToTime {
		m.SeekTime = h.floor().Add(-r.Margin)
		if m.SeekTime.Before(h.from) {
			m.SeekTime = h.from
		}
		maps.DeleteFunc(h.toAck, func(_ digest, published int64) bool { return published < m.SeekTime.UnixNano() })
	}
	m.ToAck = int64(len(h.toAck)) + h.untracked
	if left := h.witness.Add(m.topicRetention).Sub(r.began); h.method == SeekToTime && !h.witness.IsZero() && left < time.Hour {
		m.notef("the topic keeps the oldest needed message for only %s more, so start the subscriber at once", left.Round(time.Minute))
	}
}

// floor is the publish time before which nothing is needed.
func (h *rehearsal) floor() time.Time { return earlier(h.firstNeeded, h.move.horizon) }

func (h *rehearsal) complete() bool { return h.unseen.count == h.unseen.absent }

func (h *rehearsal) examples() (examples []string) {
	for _, p := range h.unseen.first() {
		examples = append(examples, fmt.Sprintf("offset %d of %s", p.offset, h.move.sources[p.source].where(int(p.partition))))
	}
	return examples
}

func (r *run) try(ctx context.Context, m *move, from start) (*rehearsal, error) {
	r.Progress.Step("%s: looking for %d unconsumed records in %s", m.short(), m.needs.count, from.describe())
	sub, err := r.newScratch(ctx, m)
	if err != nil {
		return nil, err
	}
	defer r.dropScratch(ctx, sub)
	h := &rehearsal{start: from, move: m, unseen: m.needs.clone(), toAck: map[digest]int64{}}
	h.judge, err = r.newJudge(ctx, m, from.from)
	if err != nil {
		return nil, err
	}
	if from.method == SeekToTime {
		err = sub.SeekToTime(ctx, from.from)
	} else {
		err = sub.SeekToSnapshot(ctx, from.snapshot)
	}
	if err != nil {
		return nil, err
	}
	if err := r.read(ctx, sub, h); err != nil {
		return nil, err
	}
	return h, sub.Check(ctx)
}

func (s start) describe() string {
	switch s.method {
	case SeekToTime:
		return "the topic, from " + s.from.UTC().Format(time.RFC3339)
	case SeekToSnapshot:
		return "the snapshot of an earlier cutover"
	default:
		return "the subscription's backlog"
	}
}

func (r *run) read(ctx context.Context, sub *scratch.Subscription, h *rehearsal) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	var mu sync.Mutex
	var silence lull
	ended := make(chan error, 1)
	go func() {
		ended <- sub.Read(reading, func(messages []*pubsubpb.PubsubMessage) error {
			mu.Lock()
			defer mu.Unlock()
			for _, message := range messages {
				old := message.GetPublishTime().AsTime().Before(r.began)
				if old && h.seekTook == 0 {
					h.seekTook = sub.SinceSeek()
				}
				if h.see(message) || old { // live traffic must not keep it going
					silence.interrupt()
				}
			}
			return nil
		})
	}()
	ticker := time.NewTicker(lullTick)
	defer ticker.Stop()
	for {
		select {
		case err := <-ended:
			return errors.Join(err, ctx.Err())
		case <-ticker.C:
		}
		mu.Lock()
		complete := h.seekTook > 0 && h.complete()
		if complete || sub.SinceSeek() >= r.Settle {
			silence.tick()
		}
		if silence.ends(r.Timing, complete) {
			stop()
		}
		mu.Unlock()
	}
}

// see reports whether the message was needed or consumed.
func (h *rehearsal) see(message *pubsubpb.PubsubMessage) bool {
	v, published := h.judge.judge(message), message.GetPublishTime().AsTime()
	needed := h.unseen.strike(v)
	passes := h.move.filter == nil || h.move.filter(message.GetAttributes())
	switch {
	case !passes:
		if needed {
			h.filtered++
		}
	case v.consumed && len(h.toAck) < maxListed:
		h.toAck[digestOf(message.GetMessageId())] = published.UnixNano()
	case v.consumed:
		h.untracked++
	case v.native || needed || has(h.move.needs.others, v.id):
		// Every copy counts, as the first of a key must stay ahead of its later records.
		h.firstNeeded, h.witness = earlier(h.firstNeeded, published), earlier(h.witness, published)
	case !published.Before(h.move.horizon):
		h.witness = earlier(h.witness, published)
	}
	return needed || v.consumed
}
