package bridge

import (
	"fmt"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

// A breaker keeps a destination that refuses everything, as after a change of schema,
// from draining its source into dead letters. Its owner's lock guards it.
type breaker struct {
	limit  int
	streak int
	// holding says that it has withheld a blame since the last success, and recoveries counts the ends of that.
	holding    bool
	recoveries int
}

func (b *breaker) succeeded() {
	if b.holding {
		b.recoveries++
	}
	b.streak, b.holding = 0, false
}

// blame reports whether a refused record may be given up as the culprit. A record is vouched
// against if the destination has since taken one that came after it: that is a success between.
func (b *breaker) blame(vouched bool) bool {
	if vouched {
		return true
	}
	if b.streak+1 >= b.limit {
		b.holding = true
		return false
	}
	b.streak++
	return true
}

// pardon takes back a blame whose dead letter could not be written.
func (b *breaker) pardon() { b.streak = max(0, b.streak-1) }

func (b *breaker) problem(destination string, last refusal, cure string) health.Problem {
	if last.reason == deadletter.Undecodable {
		return health.Problem{
			State: health.Held, Where: destination,
			Cause: fmt.Sprintf("%d records in a row do not decode, so the fault is likely the route's; the last: %s", b.limit, last.detail),
			Cure:  "Check that schema_registry is the producers' registry, and the route's schema. If the records really are bad, raise dead_letter.breaker" + cure,
		}
	}
	return health.Problem{
		State: health.Held, Where: destination,
		Cause: fmt.Sprintf("%d records in a row were refused, so the fault is likely the destination's; the last: %s", b.limit, last.detail),
		Cure:  "Mend the destination's schema or limits, and the route goes on. If the records really are bad, raise dead_letter.breaker" + cure,
	}
}
