package wait

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/migrate/ends"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// awaitCommits waits towards Pub/Sub, until the bridge's commits reach the ends that Kafka has now.
func (w *waiter) awaitCommits(ctx context.Context) {
	var topics []*ends.Topic
	legs := map[*ends.Topic]*Leg{}
	for _, leg := range w.towards(config.ToPubSub) {
		for _, link := range leg.links {
			t := &ends.Topic{Link: link}
			topics, legs[t] = append(topics, t), leg
		}
	}
	w.takeEnds(ctx, topics)
	topics = slices.DeleteFunc(topics, func(t *ends.Topic) bool { return !legs[t].canFollow(ctx, t) })

	for round := 1; ; round++ {
		w.countOffsets(topics)
		open := lists.Filter(topics, func(t *ends.Topic) bool { return !t.Reached() && (t.Err == nil || env.MayPass(t.Err)) })
		left := time.Until(w.deadline)
		if len(open) == 0 || left <= 0 || !retry.Sleep(ctx, min(ends.Polling.Delay(round), left)) {
			break
		}
		asking, cancel := w.bounded(ctx)
		ends.Update(asking, w.env, open)
		cancel()
	}

	explaining, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	groups := w.env.Groups()
	for _, t := range topics {
		leg := legs[t]
		for _, end := range t.Ends {
			leg.OffsetsLeft += end.Left
		}
		switch {
		case t.Reached():
			leg.settled++
		case t.Err != nil || ctx.Err() != nil:
			leg.fail(ctx, t.Err)
		default:
			read, err := groups.MayRead(explaining, t.Group, t.KafkaTopic)
			leg.explain(t, err == nil && !read)
		}
	}
}

// takeEnds leaves an error on each topic that it could not measure.
func (w *waiter) takeEnds(ctx context.Context, topics []*ends.Topic) {
	_ = w.ask(ctx, func(ctx context.Context) (err error) {
		unmeasured := lists.Filter(topics, func(t *ends.Topic) bool { return t.Ends == nil })
		ends.Update(ctx, w.env, unmeasured)
		for _, t := range unmeasured {
			err = cmp.Or(err, t.Err)
		}
		return err
	})
}

// canFollow reports whether commits can show that the topic is settled, and gives the leg a problem if not.
func (l *Leg) canFollow(ctx context.Context, t *ends.Topic) bool {
	if t.Ends == nil {
		l.fail(ctx, t.Err)
		return false
	}
	// The bridge's first commit would lie past these records, and look as if it had copied them.
	leftOut := partitionsWith(t, func(end ends.End) bool { return end.Flaw == ends.NotBegun && end.Left > 0 })
	if t.Route.Kafka.Start == config.Latest && leftOut != "" {
		l.add(Unknown, "the bridge has not begun "+leftOut+", and start: latest leaves out what comes before it does",
			"start topicferry run and wait again, or set start: earliest to have those records copied")
		return false
	}
	return true
}

func (w *waiter) countOffsets(topics []*ends.Topic) {
	var left, total int64
	for _, t := range topics {
		for _, end := range t.Ends {
			left, total = left+end.Left, total+max(end.First, end.Left)
		}
	}
	w.offsetsLeft.Store(left)
	w.offsets.Store(total)
}

// explain gives the likeliest reason why a topic's ends were not reached. stopped says that no member of its group reads it.
func (l *Leg) explain(t *ends.Topic, stopped bool) {
	outcome := Unknown
	if slices.ContainsFunc(t.Ends, func(end ends.End) bool { return end.Left > 0 }) {
		outcome = Unfinished
	}
	flawed := func(flaw ends.Flaw) string {
		return partitionsWith(t, func(end ends.End) bool { return end.Flaw == flaw })
	}
	behind := partitionsWith(t, func(end ends.End) bool { return !end.Reached() })
	hidden := partitionsWith(t, func(end ends.End) bool { return end.Left > 0 && end.Left == end.BehindTransaction() })
	status := l.command("status")
	switch {
	case flawed(ends.OtherTerms) != "":
		l.add(outcome, fmt.Sprintf("group %s has read %s for another destination or ordering", t.Group, t.KafkaTopic),
			"give wait the bridge's own config, or see what topicferry plan says of the change")
	case flawed(ends.OtherLog) != "":
		l.add(outcome, "the log of "+flawed(ends.OtherLog)+" was re-created or cut back, which halts the bridge there", status+" gives the skip command")
	case stopped:
		l.add(outcome, fmt.Sprintf("no replica is in group %s to read %s", t.Group, behind),
			"start topicferry run with this config; if it runs, "+status+" says what holds the topic")
	case flawed(ends.NotBegun) != "":
		l.add(outcome, "the bridge has not begun "+flawed(ends.NotBegun), status+" says what holds it up")
	case hidden != "":
		l.add(outcome, "a transaction that was open at the start hides the end of "+hidden, "have its producer commit or abort it, or let it time out")
	default:
		l.add(outcome, "the bridge is behind in "+behind, status+" says whether it is halted or held; if it is only slow, raise --timeout")
	}
}

// partitionsWith names a few of the partitions whose ends pass a test, or is empty.
func partitionsWith(t *ends.Topic, test func(ends.End) bool) string {
	var names []string
	for number, end := range t.Ends {
		if test(end) {
			names = append(names, fmt.Sprintf("%s/%d", t.KafkaTopic, number))
		}
	}
	return units.Few(names, 3)
}
