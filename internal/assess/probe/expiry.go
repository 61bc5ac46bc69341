package probe

import (
	"context"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/assess/doctor"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
)

// samples is how many snapshots are taken of a subscription in one state.
const samples = 3

// A clock relates Pub/Sub's time to ours. Pub/Sub's is ahead by least to most.
type clock struct{ least, most time.Duration }

// An expiryTrial compares the time that snapshots tell with what it should be.
type expiryTrial struct {
	*probe
	clock clock
	// busy acks every message. stalled acks the first few and then no more, like a subscriber that breaks.
	busy, stalled *reader
	worst         time.Duration
	worstState    string
}

func (p *probe) expiry(ctx context.Context) error {
	var names [3]string
	err := each(ctx, len(names), atOnce, func(ctx context.Context, i int) (err error) {
		names[i], err = p.subscribe(ctx, ordered())
		return err
	})
	if err != nil {
		return err
	}
	t := &expiryTrial{probe: p, busy: p.open(ctx, names[0]), stalled: p.open(ctx, names[1])}
	defer t.busy.close()
	defer t.stalled.close()
	if err := t.run(ctx, names[2]); err != nil {
		return err
	}
	t.judge()
	return nil
}

func (t *expiryTrial) judge() {
	slack, doubt := t.Timing.ExpirySlack, t.clock.most-t.clock.least
	direction := "late"
	if t.worst < 0 {
		direction = "early"
	}
	switch {
	case t.worst.Abs() > slack:
		t.find(doctor.Fail, "Cut over only a group that has caught up, and roll back only with --to-cutover.",
			"the expiry of a snapshot of %s was %s too %s, and the commands allow for %s", t.worstState, t.worst.Abs(), direction, slack)
	case t.worst.Abs()+doubt > slack+t.Timing.ClockMargin:
		t.find(doctor.Unknown, "Probe again, from a machine nearer to Pub/Sub.", "Pub/Sub's clock could be read only to within %s", brief(doubt))
	}
}

func (t *expiryTrial) run(ctx context.Context, unread string) error {
	first, err := t.readClock(ctx)
	if err != nil {
		return err
	}
	if _, _, err := t.stalled.drain(ctx, samples, t.Timing.LongQuiet, 0); err != nil {
		return err
	}
	made := time.Now()
	idle, err := t.subscribe(ctx, ordered())
	if err != nil {
		return err
	}
	if err := t.compare(ctx, "new", "a new subscription", idle, func(_, latest time.Time) (from, to time.Time) {
		return made.Add(t.clock.least), latest
	}); err != nil {
		return err
	}

	// Each wait is longer than the slack, so that a time which stands still shows, and so does one that ignores the backlog.
	t.Progress.Step("%s: leaving a subscription idle for %s", t.doing, t.Idle)
	if !retry.Sleep(ctx, t.Idle) {
		return ctx.Err()
	}
	if err := t.compare(ctx, "idle", "an idle subscription", idle, now); err != nil {
		return err
	}
	t.Progress.Step("%s: keeping a subscription busy", t.doing)
	firstUnacked, err := t.keepBusy(ctx, t.clearAge())
	if err != nil {
		return err
	}
	if err := t.compare(ctx, "caught_up", "a subscription that has just caught up", t.busy.subscription, now); err != nil {
		return err
	}
	if err := t.compare(ctx, "backlog", "a subscription that nobody reads", unread, exactly(first)); err != nil {
		return err
	}
	return t.compare(ctx, "stalled", "a subscription whose subscriber has stalled", t.stalled.subscription, exactly(firstUnacked))
}

// clearAge is an age that an expiry's error cannot hide.
func (p *probe) clearAge() time.Duration { return min(p.Idle, 3*p.Timing.ExpirySlack) }

// expiryAfterSeek tries what proves a scratch subscription read: a snapshot's expiry must show the older messages
// that a seek has brought, until they are acked. The seek goes to a snapshot of seekKeys messages.
func (p *probe) expiryAfterSeek(ctx context.Context, snapshot string) error {
	name, err := p.subscribe(ctx, ordered())
	if err != nil {
		return err
	}
	t := &expiryTrial{probe: p, busy: p.open(ctx, name)}
	defer t.busy.close()
	if _, err := t.readClock(ctx); err != nil {
		return err
	}
	retry.Sleep(ctx, p.clearAge()) // An interrupt fails the next call.
	name, err = p.subscribe(ctx, &pubsubpb.Subscription{})
	if err != nil {
		return err
	}
	if err := pubsub.Seek(ctx, p.subscriptions, name, pubsub.Position{Snapshot: snapshot}); err != nil {
		return err
	}
	r := p.open(ctx, name)
	defer r.close()
	held := map[string]*pubsubpb.ReceivedMessage{}
	err = r.read(p.seekPatience(), p.Timing.Quiet, func(next response) (bool, error) {
		for _, received := range next.messages {
			held[received.GetMessage().GetMessageId()] = received
		}
		return len(held) >= seekKeys+samples, nil
	})
	if err != nil {
		return err
	}
	messages := slices.Collect(maps.Values(held))
	oldest := slices.MinFunc(lists.Map(messages, publishTime), time.Time.Compare)
	if err := t.compare(ctx, "sought", "a new subscription that was sought back", name, exactly(oldest)); err != nil {
		return err
	}
	if err := r.ack(ctx, messages); err != nil {
		return err
	}
	retry.Sleep(ctx, p.Timing.Quiet) // as the commands do
	if err := t.compare(ctx, "drained", "a new subscription that was sought back and drained", name, now); err != nil {
		return err
	}
	t.judge()
	return nil
}

// A truth gives the span in which a snapshot's time should lie, from that in which it was taken. All are Pub/Sub's times.
type truth func(earliest, latest time.Time) (from, to time.Time)

func now(earliest, latest time.Time) (from, to time.Time) { return earliest, latest }

func exactly(published time.Time) truth {
	return func(_, _ time.Time) (from, to time.Time) { return published, published }
}

// readClock goes by the quickest of a few publish calls. It returns the publish time of the first message.
func (t *expiryTrial) readClock(ctx context.Context) (first time.Time, err error) {
	for i := range samples {
		published, read, err := t.roundTrip(ctx)
		if err != nil {
			return first, err
		}
		if i == 0 {
			first = published
		}
		if i == 0 || read.most-read.least < t.clock.most-t.clock.least {
			t.clock = read
		}
	}
	return first, nil
}

// roundTrip publishes one message, and has the busy subscription ack it.
func (t *expiryTrial) roundTrip(ctx context.Context) (published time.Time, read clock, err error) {
	asked := time.Now()
	text := asked.Format(time.RFC3339Nano)
	if err := t.publish(ctx, "key", text); err != nil {
		return published, read, err
	}
	answered := time.Now()
	err = t.busy.read(t.Timing.LongQuiet, 0, func(next response) (bool, error) {
		for _, received := range next.messages {
			if textOf(received) == text {
				published = publishTime(received)
			}
		}
		return !published.IsZero(), t.busy.ack(ctx, next.messages)
	})
	// A publish time may be cut to the millisecond.
	return published, clock{published.Sub(answered), published.Sub(asked) + time.Millisecond}, err
}

// keepBusy returns the publish time of its first message.
func (t *expiryTrial) keepBusy(ctx context.Context, span time.Duration) (first time.Time, err error) {
	const messages = 100
	for end := time.Now().Add(span); first.IsZero() || time.Now().Before(end); {
		retry.Sleep(ctx, span/messages)
		published, _, err := t.roundTrip(ctx)
		if err != nil {
			return first, err
		}
		if first.IsZero() {
			first = published
		}
	}
	return first, nil
}

// compare notes the largest error of a few snapshots. A negative one is early.
func (t *expiryTrial) compare(ctx context.Context, name, state, subscription string, want truth) error {
	var worst time.Duration
	for range samples {
		asked := time.Now()
		snapshot, err := t.snapshot(ctx, subscription)
		if err != nil {
			return err
		}
		from, to := want(asked.Add(t.clock.least), time.Now().Add(t.clock.most))
		told := pubsub.OldestIn(snapshot)
		off := (min(told.Sub(from), 0) + max(told.Sub(to), 0)).Truncate(time.Millisecond)
		if off.Abs() > worst.Abs() {
			worst = off
		}
	}
	t.noteTime("expiry_error_"+name, worst, t.Timing.ExpirySlack, "how far the expiry was off for "+state)
	if worst.Abs() > t.worst.Abs() {
		t.worst, t.worstState = worst, state
	}
	return nil
}
