package cutover

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
)

// A start is a position that a subscription could be given.
type start struct {
	method Method
	// from is the time to seek to, or that of the snapshot's oldest message.
	from time.Time
	// snapshot is empty for a seek to a time.
	snapshot string
}

// A rehearsal is what a subscription would deliver from a start. It is read unordered, so no message hides another.
type rehearsal struct {
	start
	move       *move
	classifier *classifier
	// unseen are the needs that have not shown up.
	unseen *needs
	// firstNeeded is the earliest publish time of a need.
	firstNeeded time.Time
	// firstExpected is the publish time of the first message that the subscriber must get.
	// The real subscription must deliver one that is at least as old, or its seek has fallen short.
	firstExpected time.Time
	// toAck has the publish times, in nanoseconds, of the messages of consumed records.
	// untracked counts those that did not fit in it.
	toAck     map[digest]int64
	untracked int64
	filtered  int64
	// seekTook is zero if no message showed that the seek had happened.
	seekTook time.Duration
}

// rehearse tries starts, the cheapest first, until one holds every need.
func (r *run) rehearse(ctx context.Context, m *move) error {
	// The name is the same in every run, so the next clears what a killed run has left.
	// The subscription's name is hashed twice, because earlier releases name their probes so.
	sum := sha256.Sum256([]byte(m.Name + " " + m.Name))
	probe := fmt.Sprintf("projects/%s/snapshots/topicferry-probe-%x", r.client.Config.PubSub.Project, sum[:8])
	if err := pubsub.DeleteSnapshot(ctx, r.client.Subscriptions, probe); err != nil {
		return err
	}
	// It is deleted after a failure too, since only the reply may have been lost.
	defer func() { r.noteLeftover(pubsub.DeleteSnapshot(ctx, r.client.Subscriptions, probe)) }()
	backlog, err := r.takeSnapshot(ctx, probe, m)
	if err != nil && !pubsub.BacklogTooOld(err) {
		return err
	}
	starts, err := r.starts(ctx, m, backlog)
	if err != nil {
		return err
	}
	if len(starts) == 0 {
		return refuse("give the topic retention, and wait until the group has passed what it does not cover",
			"nothing shows what %s holds: its topic retains nothing, and its backlog is too old for a snapshot", m.short())
	}
	starts = slices.DeleteFunc(starts, func(s start) bool { return !r.reachesTransit(m, s) })
	if len(starts) == 0 {
		return refuse("let the bridge copy them, and the group consume them in Kafka",
			"the bridge's subscription holds messages that have not reached Kafka, and that are older than all that %s can get", m.short())
	}
	for _, from := range starts {
		tried, err := r.try(ctx, m, from)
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

// reachesTransit reports whether a start goes back as far as the messages that are still on their way to Kafka.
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
			starts = append(starts, start{SeekToSnapshot, pubsub.OldestIn(earlierRun), name})
		} else if status.Code(err) != codes.NotFound {
			return nil, fmt.Errorf("describe %s: %w", name, err)
		}
	}
	if backlog == nil {
		return starts, nil
	}
	keep := start{KeepBacklog, pubsub.OldestIn(backlog), backlog.GetName()}
	// Keeping the backlog is tried first if a seek would drop nothing. The rehearsal then shows whether a seek would
	// bring anything back. It cannot show that for messages that Kafka lacks, or that a filter has left out.
	if len(m.entry.Topics) == 0 && !m.hasFilter && !keep.from.Before(guess) && keep.from.Before(r.began) && !m.horizon.Before(r.began) {
		return append([]start{keep}, starts...), nil
	}
	return append(starts, keep), nil
}

// follow makes a rehearsal the move's plan.
func (r *run) follow(m *move, h *rehearsal) {
	m.Method, m.Missing, m.Filtered, m.Repeats = h.method, h.unseen.count, h.filtered, h.classifier.unlisted
	if h.method == SeekToTime {
		floor := handover.Earlier(h.firstNeeded, m.horizon) // Nothing that was published before it is needed.
		m.SeekTime = handover.Later(floor.Add(-r.Margin), h.from)
		maps.DeleteFunc(h.toAck, func(_ digest, published int64) bool { return published < m.SeekTime.UnixNano() })
	}
	m.ToAck = int64(len(h.toAck)) + h.untracked
	left := h.firstExpected.Add(m.topicRetention).Sub(r.began)
	if h.method == SeekToTime && !h.firstExpected.IsZero() && left < time.Hour {
		m.notef("the topic keeps the oldest needed message for only %s more, so start the subscriber at once", left.Round(time.Minute))
	}
}

func (h *rehearsal) complete() bool { return h.unseen.count == h.unseen.absent }

func (h *rehearsal) examples() (examples []string) {
	for _, p := range h.unseen.first() {
		examples = append(examples, fmt.Sprintf("offset %d of %s", p.offset, h.move.topics[p.topic].where(int(p.partition))))
	}
	return examples
}

func (r *run) try(ctx context.Context, m *move, from start) (*rehearsal, error) {
	r.Progress.Step("%s: looking for %d unconsumed records in %s", m.short(), m.needs.count, from.describe())
	sub, err := r.newScratch(ctx, m)
	if err != nil {
		return nil, err
	}
	defer func() { r.noteLeftover(sub.Delete(ctx)) }()
	h := &rehearsal{start: from, move: m, unseen: m.needs.clone(), toAck: map[digest]int64{}}
	h.classifier, err = r.newClassifier(ctx, m, from.from)
	if err != nil {
		return nil, err
	}
	if err := sub.Seek(ctx, pubsub.Position{Snapshot: from.snapshot, Time: from.from}); err != nil {
		return nil, err
	}
	return h, r.read(ctx, sub, h)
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

// read shows the rehearsal every message that the scratch subscription has from before the run began.
func (r *run) read(ctx context.Context, sub *scratch.Subscription, h *rehearsal) error {
	take := func(message *pubsubpb.PubsubMessage) (awaited bool, err error) {
		old := message.GetPublishTime().AsTime().Before(r.began)
		if old && h.seekTook == 0 {
			h.seekTook = sub.SinceSeek()
		}
		matters := h.see(message)
		return matters || old, nil
	}
	return sub.Drain(ctx, take, func() scratch.End {
		quiet := r.silenceNeeded(h.seekTook > 0 && h.complete())
		// A message whose ack was lost comes again well within a lease.
		return scratch.End{Fence: r.began, SeekDelay: r.Settle, Quiet: quiet}
	})
}

// see takes a message into the rehearsal, and reports whether its record was needed or consumed.
func (h *rehearsal) see(message *pubsubpb.PubsubMessage) bool {
	v, published := h.classifier.classify(message), message.GetPublishTime().AsTime()
	needed := h.unseen.remove(v)
	switch {
	case !h.move.filter(message.GetAttributes()):
		if needed {
			h.filtered++
		}
	case v.consumed && len(h.toAck) < maxListed:
		h.toAck[digestOf(message.GetMessageId())] = published.UnixNano()
	case v.consumed:
		h.untracked++
	case v.bornHere || needed || has(h.move.needs.others, v.id):
		// Every copy counts, as the first of a key must stay ahead of its later records.
		h.firstNeeded, h.firstExpected = handover.Earlier(h.firstNeeded, published), handover.Earlier(h.firstExpected, published)
	case !published.Before(h.move.horizon):
		h.firstExpected = handover.Earlier(h.firstExpected, published)
	}
	return needed || v.consumed
}
