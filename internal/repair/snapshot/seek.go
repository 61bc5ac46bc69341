package snapshot

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// DefaultCountTimeout leaves two minutes for reading, after the one that a seek may take.
const DefaultCountTimeout = 3 * time.Minute

// SeekOptions describe a seek.
type SeekOptions struct {
	Subscription string
	// Time or Snapshot is where to.
	Time     time.Time
	Snapshot string
	// Routes, if any, must include the subscription's.
	Routes []string
	// Purge allows a seek that may drop unacked messages.
	Purge bool
	// NoSnapshot does without the snapshot that can undo the seek.
	NoSnapshot bool
	// CountTimeout bounds the count. Zero counts nothing.
	CountTimeout time.Duration
	// Progress, if set, is told of a count that will take long.
	Progress terminal.Progress
}

// Risk says whether a seek drops unacked messages.
type Risk string

// The risks.
const (
	PurgesNothing Risk = "no"
	MayPurge      Risk = "maybe"
	Purges        Risk = "yes"
)

// A Seek is a planned seek, and what it would do.
type Seek struct {
	Role
	Topic string `json:"topic"`
	// Time or Snapshot is where to.
	Time     *time.Time `json:"time,omitempty"`
	Snapshot *Snapshot  `json:"snapshot,omitempty"`
	// Counts is nil if NotCounted says why.
	Counts     *Counts `json:"counts"`
	NotCounted string  `json:"not_counted,omitempty"`
	Purges     Risk    `json:"purges"`
	// OldestUnacked is set, without counts, if a message from before the target is unacked.
	OldestUnacked *time.Time `json:"oldest_unacked,omitempty"`
	// RetentionSeconds is how far back the topic or the subscription keeps acked messages.
	RetentionSeconds float64 `json:"acked_retention_seconds"`
	// Safety is the snapshot to take first, if any.
	Safety string `json:"safety_snapshot,omitempty"`

	options SeekOptions
	live    *pubsubpb.Subscription
	target  pubsub.Position
}

// ackedRetention is how far back acked messages are kept.
func (s *Seek) ackedRetention() time.Duration {
	ackedRetention := s.live.GetTopicMessageRetentionDuration().AsDuration()
	if s.live.GetRetainAckedMessages() {
		ackedRetention = max(ackedRetention, s.live.GetMessageRetentionDuration().AsDuration())
	}
	return ackedRetention
}

// PlanSeek finds out what a seek would do. It leaves the subscription as it is.
func (c Client) PlanSeek(ctx context.Context, options SeekOptions) (*Seek, error) {
	live, err := c.subscription(ctx, options.Subscription)
	if err != nil {
		return nil, err
	}
	s := &Seek{Topic: live.GetTopic(), options: options, live: live}
	s.RetentionSeconds = s.ackedRetention().Seconds()
	s.Role, err = c.idleRole(ctx, live.GetName())
	if err != nil {
		return nil, err
	}
	if len(options.Routes) > 0 && !slices.ContainsFunc(s.routes, func(route string) bool { return slices.Contains(options.Routes, route) }) {
		return nil, problem.New(problem.Invalid, "%s is not a subscription of the chosen routes", pubsub.ShortName(s.Subscription))
	}
	if err := c.resolveTarget(ctx, s); err != nil {
		return nil, err
	}
	if !options.NoSnapshot {
		s.Safety = datedName(safetyPrefix, s.Subscription)
	}
	s.Counts, err = c.count(ctx, s)
	if err != nil {
		s.NotCounted = err.Error()
	}
	c.decidePurge(ctx, s)
	return s, ctx.Err()
}

func (c Client) resolveTarget(ctx context.Context, s *Seek) error {
	if s.options.Snapshot == "" {
		s.Time, s.target.Time = new(s.options.Time.UTC()), s.options.Time
		return nil
	}
	live, err := c.snapshot(ctx, s.options.Snapshot)
	if err != nil {
		return err
	}
	if live.GetTopic() != s.Topic || s.Topic == pubsub.DeletedTopic {
		return problem.New(problem.Invalid, "%s is a snapshot of the topic %s, and the subscription's is %s", pubsub.ShortName(live.GetName()), live.GetTopic(), s.Topic)
	}
	s.Snapshot, s.target.Snapshot = new(describe(live)), live.GetName()
	return nil
}

// decidePurge sets Purges. It says that nothing is purged only on evidence.
func (c Client) decidePurge(ctx context.Context, s *Seek) {
	s.Purges = MayPurge
	oldest, err := scratch.AckedBefore(ctx, c.PubSub, pubsub.ProjectOf(s.Subscription), scratchOwner, s.Subscription)
	// The counts are wrong if they lack a message that Pub/Sub has: any at all, or one that the seek would purge.
	if n := s.Counts; n != nil && err == nil && oldest.Before(n.AsOf) && n.Purge == 0 && (n.Keep == 0 || s.isPast(oldest)) {
		s.Counts, s.NotCounted = nil, "Pub/Sub did not hand out a message that it says is unacked"
	}
	if s.Counts != nil {
		// This machine's clock may be ahead of Pub/Sub's, and then the seek also drops what came after the count.
		if s.Counts.Purge > 0 {
			s.Purges = Purges
		} else if s.Time == nil || !s.Time.After(s.Counts.AsOf.Add(time.Millisecond)) {
			s.Purges = PurgesNothing
		}
		return
	}
	switch {
	case err != nil || oldest.IsZero():
	case s.isPast(oldest):
		s.Purges, s.OldestUnacked = Purges, &oldest
	case s.Time != nil:
		s.Purges = PurgesNothing
	}
}

// isPast reports whether the target lies after a time that a snapshot's expiry has told, which may be rounded down.
func (s *Seek) isPast(told time.Time) bool {
	if s.Time != nil {
		return told.Before(s.Time.Truncate(time.Millisecond))
	}
	return told.Before(s.Snapshot.Oldest)
}

// Check refuses a purge that was not asked for in so many words.
func (s *Seek) Check() error {
	if s.Purges == PurgesNothing {
		return nil
	}
	does := "drops"
	if s.Purges == MayPurge {
		does = "may drop"
	}
	if s.Use == ByBridge && (!s.options.Purge || len(s.options.Routes) == 0) {
		return problem.New(problem.Refused, "the seek %s messages that route %s has not copied to Kafka; if that is what you want, add --purge and name the route with --route", does, s.Route)
	} else if !s.options.Purge {
		return problem.New(problem.Refused, "the seek %s unacked messages; if that is what you want, add --purge", does)
	}
	return nil
}

// Sought is what a seek has done.
type Sought struct {
	// Safety is the snapshot that undoes it.
	Safety *Snapshot
	// Requested says that Pub/Sub was asked to seek, which it may have done despite an error.
	Requested bool
}

// Seek carries out a plan.
func (c Client) Seek(ctx context.Context, s *Seek) (done Sought, err error) {
	if err := s.Check(); err != nil {
		return done, err
	}
	// A cutover may have begun while the question was open.
	if _, err := c.idleRole(ctx, s.Subscription); err != nil {
		return done, err
	}
	if s.Safety != "" {
		safety, err := c.Create(ctx, Creation{Name: s.Safety, Subscription: s.Subscription})
		if err != nil {
			return done, fmt.Errorf("%w\nTo seek with no way back, add --no-snapshot", err)
		}
		done.Safety = &safety
	}
	if ctx.Err() != nil {
		return done, ctx.Err()
	}
	done.Requested = true
	return done, pubsub.Seek(context.WithoutCancel(ctx), c.Subscriptions, s.Subscription, s.target)
}

// Undo returns the options of the seek that goes back to the safety snapshot.
func (s *Seek) Undo(safety *Snapshot) SeekOptions {
	undo := SeekOptions{Subscription: s.Subscription, Snapshot: safety.Name}
	// Going back drops what this seek has brought back.
	undo.Purge = s.Counts == nil || s.Counts.Repeat > 0 || s.Counts.RepeatIsLeast
	if undo.Purge && s.Use == ByBridge {
		undo.Routes = []string{s.Route}
	}
	return undo
}
