package bridge

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/continuity"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping/iam"
)

// reviewInterval is the longest that a held link takes to notice topicferry accept.
const reviewInterval = 5 * time.Second

// stateGrace is the longest that a link without offsets waits for a state topic that seems missing or forbidden,
// as it can for a moment on a broker that has just started. The link may be a retired one, whose group was deleted.
const stateGrace = 10 * time.Second

// errNotNow keeps a link waiting, and is no problem.
var errNotNow = errors.New("the link is retired, or may be")

// reviewedAtOnce is how many links share one review, and so one timeout.
const reviewedAtOnce = 500

// A candidate is a link that is kept out of its group or subscription until it may go on from what it was.
type candidate struct {
	route.Link
	open         *route.Problems
	attempts     int
	patientUntil time.Time
	// problems and err are what the last review found against it.
	problems map[string]health.Problem
	err      error
}

func (b *Bridge) newCandidate(l route.Link) *candidate {
	return &candidate{Link: l, open: l.Owner.NewProblems(), patientUntil: time.Now().Add(min(b.env.Config.Kafka.RefreshInterval, stateGrace))}
}

func (c *candidate) passed() bool { return c.err == nil && len(c.problems) == 0 }

// awaitContinuity returns once a link may go on. It reports false if ctx ends first.
func (b *Bridge) awaitContinuity(ctx context.Context, l route.Link) bool {
	c := b.newCandidate(l)
	defer c.open.Close()
	for {
		admitted, wait := b.admit(ctx, []*candidate{c})
		if len(admitted) > 0 || !retry.Sleep(ctx, wait) {
			return len(admitted) > 0
		}
	}
}

// admit returns the candidates that may run, and how soon to review the others again.
// They are one subscription's link, or links of one group.
func (b *Bridge) admit(ctx context.Context, candidates []*candidate) (admitted []route.Link, wait time.Duration) {
	for some := range slices.Chunk(candidates, reviewedAtOnce) {
		b.review(ctx, some)
	}
	wait = reviewInterval
	if ctx.Err() != nil {
		return nil, wait
	}
	for _, c := range candidates {
		c.attempts++
		if c.err != nil && !errors.Is(c.err, errNotNow) {
			c.Owner.CountRetry()
			if p := reviewProblem(c.err, c.KafkaTopic); p.State == health.Held || c.attempts > 2 {
				c.problems[""] = p
			}
		}
		c.open.Replace(c.problems)
		if c.passed() {
			admitted = append(admitted, c.Link)
		} else {
			wait = min(wait, c.Owner.Backoff.Delay(c.attempts))
		}
	}
	return admitted, wait
}

// commitsOnce reads the candidates' group when it is first called.
type commitsOnce func() (kadm.OffsetResponses, error)

// review notes what keeps each candidate from running. Those that nothing does, it records as they now are.
func (b *Bridge) review(ctx context.Context, candidates []*candidate) {
	ctx, cancel := context.WithTimeout(ctx, route.StartTimeout)
	defer cancel()
	unusable, group := b.services.ReadState(ctx), candidates[0].Group
	commits := sync.OnceValues(func() (kadm.OffsetResponses, error) { return b.env.Commits(ctx, group) })
	var compared []*candidate
	for _, c := range candidates {
		c.problems, c.err = map[string]health.Problem{}, nil
		publishes := c.Owner.Direction == config.ToPubSub
		switch retired, _ := b.services.Retired(c.Config()); {
		case retired: // the supervisor takes the link away at its next refresh
			c.err = errNotNow
		case unusable != nil && !errors.Is(unusable, state.ErrUnusable):
			if !publishes || !c.established(commits) {
				c.err = unusable
			}
		case unusable != nil && time.Now().Before(c.patientUntil) && publishes && !c.established(commits):
			c.err = errNotNow
		default:
			compared = append(compared, c)
		}
	}
	review, passed := b.compare(ctx, compared)
	if len(passed) == 0 {
		return
	}
	err, byTopic := review.Record(ctx), map[string]*candidate{}
	for _, c := range passed {
		switch {
		case err != nil && !errors.Is(err, state.ErrUnusable):
			c.err = err
		case err != nil || unusable != nil:
			b.withoutState(c, commits)
		default:
			c.Owner.Problems.Clear("state topic")
			byTopic[c.KafkaTopic] = c
		}
	}
	for _, change := range review.Changes {
		if c := byTopic[change.KafkaTopic]; c != nil {
			c.Owner.Log.Info("the config has changed", zap.String("where", change.KafkaTopic), zap.String("cause", change.Cause))
		}
	}
}

// compare returns the candidates that may go on, with a review of just those, since recording one accepts all its links.
func (b *Bridge) compare(ctx context.Context, candidates []*candidate) (*continuity.Review, []*candidate) {
	memory := continuity.Memory{
		Config: b.env.Config, Kafka: b.env.Kafka, State: b.env.State, Subscriptions: pubsubpb.NewSubscriberClient(b.env.Pool),
	}
	for len(candidates) > 0 {
		review, _ := memory.Review(ctx, lists.Map(candidates, func(c *candidate) continuity.Link { // its error is one of the failures
			return continuity.Link{Link: c.Config(), Direction: c.Owner.Direction, Partitions: c.Partitions}
		}))
		byTopic := map[string]*candidate{}
		for i, c := range candidates {
			c.err, byTopic[c.KafkaTopic] = review.Failures[i], c
		}
		for _, change := range review.With(continuity.Waits, continuity.Held) {
			byTopic[change.KafkaTopic].problems[change.Setting] = health.Problem{
				State: health.Held, Where: change.KafkaTopic, Cause: change.Cause, Cure: change.Cure,
			}
		}
		passed := lists.Filter(candidates, (*candidate).passed)
		if len(passed) == len(candidates) {
			return review, passed
		}
		candidates = passed
	}
	return nil, nil
}

// withoutState lets a link run with a warning, except for a start at the end, which might jump over what a former group left,
// and for a link that the state topic has under another group, which its first partition would oust.
func (b *Bridge) withoutState(c *candidate, commits commitsOnce) {
	const cure = "Run topicferry apply, which creates it, and grant the bridge READ and WRITE on it."
	r := c.Owner
	if r.Direction == config.ToPubSub && continuity.Superseded(c.Config(), b.services.State) {
		c.problems[""] = health.Problem{
			State: health.Held, Where: b.env.Config.Kafka.StateTopic, Cure: cure + " Or put the old kafka.group back.",
			Cause: "kafka.group has changed, and the bridge may not write that to the state topic",
		}
		return
	}
	if r.Direction == config.ToPubSub && r.Config.Kafka.Start == config.Latest {
		committed, err := commits()
		if err != nil {
			c.err = err
			return
		}
		if from, _ := note.Recall(committed, b.services.State, c.Group, c.KafkaTopic, 0); from.Offset < 0 && slices.Contains(r.TopicsAtStart, c.KafkaTopic) {
			c.problems[""] = health.Problem{
				State: health.Held, Where: b.env.Config.Kafka.StateTopic, Cure: cure + " Or use start: earliest.",
				Cause: "no state topic that the bridge may read and write, so start: latest cannot tell a first start from a renamed or expired group",
			}
			return
		}
	}
	r.Problems.Set("state topic", health.Problem{
		State: health.Running, Where: b.env.Config.Kafka.StateTopic, Cure: cure + " Then restart it.",
		Cause: "no state topic that the bridge may read and write, so a renamed group or subscription goes unnoticed, " +
			"as do a topic that is re-created and offsets that expire while the bridge is stopped",
	})
}

// established reports whether the group itself knows where the link stood. It can then skip nothing,
// so it need not wait out an outage of the state topic.
func (c *candidate) established(commits commitsOnce) bool {
	committed, err := commits()
	return err == nil && note.Find(committed, c.KafkaTopic, 0).Note.Version > 0 && !continuity.Contradicted(c.Config(), committed)
}

func reviewProblem(err error, kafkaTopic string) health.Problem {
	if lookup, ok := errors.AsType[*continuity.LookupError](err); ok {
		if pubsub.CannotSee(lookup.Err) {
			return route.UnknownTopicProblem(lookup.Subscription)
		}
		return route.PubSubProblem(lookup.Err, lookup.Subscription, "look at the subscription", iam.Viewer)
	}
	return route.KafkaProblem(err, kafkaTopic, "learn where the link stood")
}
