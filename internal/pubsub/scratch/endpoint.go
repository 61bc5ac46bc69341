package scratch

import (
	"context"
	"time"

	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/pubsub"
)

// An EndPoint is what is known of Pub/Sub's time at the start of a read, given that a snapshot tells it only roughly.
type EndPoint struct {
	// Earliest precedes every message that came without a seek, so an older one shows that the seek has begun.
	// Nothing that was published before the subscription was made is later than Latest.
	Earliest, Latest time.Time
	// Skew is how far Pub/Sub's clock is ahead of ours, give or take Blur. Both are zero unless the clocks clearly differ.
	Skew, Blur time.Duration
	// Shown is when, by our clock, a snapshot of a subscription with no backlog is sure to show Latest as passed.
	Shown time.Time

	timing pubsub.Timing
}

// EndPoint reads the Clock, so it comes before any seek. With an error, the result goes by our own clock.
func (s *Subscription) EndPoint(ctx context.Context, timing pubsub.Timing) (EndPoint, error) {
	told, err := s.Clock(ctx)
	now, margin := time.Now(), timing.ClockMargin
	slack := timing.ExpirySlack + margin
	agrees := !told.Before(s.made.Add(-slack)) && !told.After(now.Add(slack))
	if err != nil || agrees && auth.Emulated() { // A local server has our clock, which halves the wait.
		return EndPoint{Earliest: s.made.Add(-margin), Latest: now.Add(margin), Shown: now.Add(2 * slack), timing: timing}, err
	}
	p := EndPoint{Earliest: told.Add(-slack), Latest: told.Add(slack), Shown: now.Add(4 * slack), timing: timing}
	if !agrees {
		half := now.Sub(s.made) / 2
		p.Skew, p.Blur = told.Sub(s.made.Add(half)), slack+half
	}
	return p, nil
}

// Fenced adds to end that a snapshot must confirm everything up to Latest as read.
func (p EndPoint) Fenced(end End) End {
	// The snapshot must still be past Latest by the whole slack. With about half of that in the fence,
	// the first is taken when an exact expiry would pass, and the second when any would.
	end.Slack = (p.timing.ExpirySlack + p.timing.ClockMargin) / 2
	end.Fence = p.Latest.Add(p.timing.ExpirySlack - end.Slack)
	return end
}
