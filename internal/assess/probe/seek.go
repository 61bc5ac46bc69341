package probe

import (
	"context"
	"errors"
	"strconv"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/internal/assess/doctor"
	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/pubsub"
)

// seekKeys spreads the messages over Pub/Sub's servers, which a seek may reach one by one.
const seekKeys = 50

// A seekTrial is one subscription that is sought back. An old one has acked all the messages. A fresh one is made
// after them and sought at once, as a scratch subscription is.
type seekTrial struct {
	ordered, toTime, fresh bool
	subscription           string
	// took is until the last message came again. late says that some never did, and leftOut that the server has no such seek.
	took          time.Duration
	late, leftOut bool
}

// seekPatience is long enough to tell by how much a seek misses its limit.
func (p *probe) seekPatience() time.Duration { return 4*p.Timing.SeekDelay + p.Timing.LongQuiet }

// seeks has a topic of its own, since only this experiment wants retention.
func (p *probe) seeks(ctx context.Context) error {
	defer func(first *bench) { p.bench = first }(p.bench)
	p.bench = p.beside("-retained")
	_, err := p.topics.CreateTopic(ctx, &pubsubpb.Topic{Name: p.topic, Labels: p.labels, MessageRetentionDuration: durationpb.New(time.Hour)})
	if err := created("topic", err); err != nil {
		return err
	}
	trials := make([]seekTrial, 8)
	source, err := p.subscribe(ctx, ordered())
	if err != nil {
		return err
	}
	err = each(ctx, len(trials), atOnce, func(ctx context.Context, i int) (err error) {
		t := &trials[i]
		t.ordered, t.toTime, t.fresh = i%2 == 0, i/2%2 == 0, i/4 == 0
		if !t.fresh {
			t.subscription, err = p.subscribe(ctx, &pubsubpb.Subscription{EnableMessageOrdering: t.ordered, RetainAckedMessages: t.toTime})
		}
		return err
	})
	if err != nil {
		return err
	}
	err = each(ctx, seekKeys, atOnce, func(ctx context.Context, i int) error { return p.publish(ctx, strconv.Itoa(i), "seek") })
	if err != nil {
		return err
	}
	snapshot, err := p.snapshot(ctx, source)
	if err != nil {
		return err
	}
	err = each(ctx, len(trials), len(trials), func(ctx context.Context, i int) error { return p.timeSeek(ctx, &trials[i], snapshot.GetName()) })
	if err != nil {
		return err
	}
	p.judgeSeeks(trials)
	if p.check.Status != doctor.Pass {
		return nil
	}
	return p.expiryAfterSeek(ctx, snapshot.GetName())
}

func (p *probe) timeSeek(ctx context.Context, t *seekTrial, snapshot string) (err error) {
	var r *reader
	if t.fresh {
		t.subscription, err = p.subscribe(ctx, &pubsubpb.Subscription{EnableMessageOrdering: t.ordered})
		if err != nil {
			return err
		}
	} else {
		r = p.open(ctx, t.subscription)
		defer r.close()
		if _, _, err := r.drain(ctx, seekKeys, p.Timing.LongQuiet, p.Timing.Quiet); err != nil {
			return err
		}
	}
	to := pubsub.Position{Snapshot: snapshot}
	if t.toTime {
		to = pubsub.Position{Time: time.Now().Add(-24 * time.Hour)} // before the messages, even if our clock is off
	}
	err = pubsub.Seek(ctx, p.subscriptions, t.subscription, to)
	if status.Code(err) == codes.Unimplemented && auth.Emulated() && t.ordered && t.toTime { // The commands do without it there.
		t.leftOut = true
		return nil
	} else if err != nil {
		return err
	}
	sought := time.Now()
	if t.fresh {
		r = p.open(ctx, t.subscription)
		defer r.close()
	}
	// A seek that has yet to reach some server undoes acks, so copies count too.
	_, last, err := r.drain(ctx, seekKeys, p.seekPatience(), p.Timing.Quiet)
	t.took = max(last.Sub(sought), 0)
	if errors.Is(err, errSilent) {
		t.took, t.late, err = time.Since(sought), true, nil
	}
	return err
}

func (p *probe) judgeSeeks(trials []seekTrial) {
	var toTime, toSnapshot time.Duration
	late, kind := false, "a seek to a time"
	for _, t := range trials {
		late = late || t.late
		if t.leftOut {
			kind = "an unordered seek to a time"
		} else if t.toTime {
			toTime = max(toTime, t.took)
		} else {
			toSnapshot = max(toSnapshot, t.took)
		}
	}
	limit, slowest := p.Timing.SeekDelay, max(toTime, toSnapshot)
	if late {
		p.find(doctor.Fail, "Do not cut over here before a probe passes. If you must roll back, use --to-cutover.",
			"a seek had not brought all messages back after %s, and the commands wait %s", brief(slowest), limit)
		return
	}
	p.noteTime("seek_to_time", toTime, limit, "the longest that "+kind+" took")
	p.noteTime("seek_to_snapshot", toSnapshot, limit, "the longest that a seek to a snapshot took")
	if slowest > limit {
		settle := (2*slowest + time.Second).Truncate(time.Second)
		p.find(doctor.Fail, "Give cutover --settle "+settle.String()+", and roll back only with --to-cutover.",
			"a seek took %s to have its effect, and the commands wait %s", brief(slowest), limit)
	}
}
