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
	// frugal says that a snapshot which may come too early is not worth its calls.
	frugal bool
}

// A clockReading is Pub/Sub's time at some moment from asked to answered, which are by our clock.
type clockReading struct {
	told, asked, answered time.Time
	// through is the subscription whose snapshot told it.
	through string
}

func (s *Subscription) readClock(ctx context.Context) (clockReading, error) {
	told, err := s.Clock(ctx)
	return clockReading{told: told, asked: s.made, answered: time.Now(), through: s.Name}, err
}

// isRecent also needs both of our clocks to agree on the age: the monotonic one stops while a machine sleeps.
func (r clockReading) isRecent() bool {
	const tolerance = 100 * time.Millisecond
	age := time.Since(r.answered)
	return age < sharedFor && (time.Since(r.answered.Round(0))-age).Abs() < tolerance
}

// EndPoint reads the Clock, so it comes before any seek. With an error, the result goes by our own clock.
func (s *Subscription) EndPoint(ctx context.Context, timing pubsub.Timing) (EndPoint, error) {
	var r clockReading
	var err error
	if s.shared != nil {
		r, err = s.shared.readClock(ctx, s)
	} else {
		r, err = s.readClock(ctx)
	}
	now, margin := time.Now(), timing.ClockMargin
	slack, width := timing.ExpirySlack+margin, r.answered.Sub(r.asked)
	agrees := !r.told.Before(r.asked.Add(-slack)) && !r.told.After(r.answered.Add(slack))
	p := EndPoint{timing: timing, frugal: s.shared != nil}
	switch {
	case err != nil || agrees && auth.Emulated(): // A local server has our clock, which halves the wait.
		p.Earliest, p.Latest, p.Shown = s.made.Add(-margin), now.Add(margin), now.Add(2*slack)
		return p, err
	case r.through == s.Name:
		p.Earliest, p.Latest, p.Shown = r.told.Add(-slack), r.told.Add(slack), now.Add(4*slack)
	default: // Another's reading is moved by the least and the most time that can lie between the two.
		p.Earliest, p.Latest = r.told.Add(s.made.Sub(r.answered)-slack), r.told.Add(now.Sub(r.asked)+slack)
		p.Shown = now.Add(4*slack + width)
	}
	if !agrees {
		p.Skew, p.Blur = r.told.Sub(r.asked.Add(width/2)), slack+width/2
	}
	return p, nil
}

// Fenced adds to end that a snapshot must confirm everything up to Latest as read.
func (p EndPoint) Fenced(end End) End {
	// The snapshot must still be past Latest by the whole slack. With about half of that in the fence,
	// the first is taken when an exact expiry would pass, and the second when any would.
	end.Slack = (p.timing.ExpirySlack + p.timing.ClockMargin) / 2
	end.Fence = p.Latest.Add(p.timing.ExpirySlack - end.Slack)
	if p.frugal {
		end.notBefore = p.Shown
	}
	return end
}
