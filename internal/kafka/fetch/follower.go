package fetch

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A follower is believed only when it sends records that the leader is known to have too. Whatever else it says,
// the partition goes back to the leader, and the reader is told nothing. scout.go chooses the followers.

// ends are a Page's End and HighWatermark.
type ends struct{ stable, high int64 }

func (e ends) orLater(other ends) ends {
	return ends{max(e.stable, other.stable), max(e.high, other.high)}
}

// A follower is what the scout and the loops know of a slot's source, if that is not the leader.
type follower struct {
	since time.Time

	mu sync.Mutex
	// own is the follower's last word, and leaders the leader's.
	own, leaders ends
	// owed is how far the leader could be read at the scout's last round, if the reader had room then.
	owed int64
	// left says that the slot has been replaced.
	left bool
}

func newFollower(leaders ends, now time.Time) *follower {
	return &follower{since: now, own: ends{-1, -1}, leaders: leaders}
}

func (o *follower) said(own ends) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.own = own
}

func (o *follower) retire() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.left = true
}

// compare takes in the leader's word. News is that the leader has more than the follower has told the reader of.
// The follower lags if the reader still waits for records that the leader had a round ago.
func (o *follower) compare(leaders ends, demand Demand) (news, lags bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	at := demand.From.Offset
	lags = demand.Room > 0 && at >= o.own.stable && at < o.owed
	o.leaders, o.owed = leaders, 0
	if demand.Room > 0 {
		o.owed = leaders.stable
	}
	return o.own.orLater(leaders) != o.own, lags
}

// correct raises a page's ends to the leader's, so that a follower cannot hide a lag. It reports whether the page still counts.
func (o *follower) correct(page *Page) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	known := o.leaders.orLater(ends{page.End, page.HighWatermark})
	page.End, page.HighWatermark = known.stable, known.high
	return !o.left
}

// trusts reports whether a follower's answer may go to the reader.
func (l *loop) trusts(ctx context.Context, s *slot, answer *kmsg.FetchResponseTopicPartition) bool {
	if answer.ErrorCode != 0 || answer.DivergingEpoch.EndOffset >= 0 {
		return false
	}
	// Two logs that have a record of the same epoch at the same offset agree up to there. So it is enough
	// that the last record is the present leader's own, or that the leader's log goes as far in its epoch.
	page := newPage(s, answer)
	if last := page.last(); last != page.From && (last.Epoch < 0 || last.Epoch != s.leader.Epoch) && !s.leadsUpTo(last) {
		ctx, cancel := context.WithTimeout(ctx, leaderTimeout)
		defer cancel()
		end, err := l.replica(s).endOfEpoch(ctx, last.Epoch)
		if err != nil || end.Epoch != last.Epoch || end.Offset < last.Offset {
			return false
		}
		s.validated = end
	}
	s.follower.said(ends{page.End, page.HighWatermark})
	return true
}

// leave sends a partition back to its leader. The loop asks for the slot no more.
func (l *loop) leave(s *slot) {
	s.notBefore = time.Now().Add(time.Hour)
	l.fetcher.returnToLeader(s)
}

// returnToLeader keeps a partition with its leader for a while, and for longer each time.
func (f *Fetcher) returnToLeader(s *slot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if state := s.state; state.slot == s && f.ctx.Err() == nil {
		state.returns++
		state.scoutAt = time.Now().Add(f.rounds(min(1<<min(state.returns, 8), leaseRounds)))
		f.seat(state, newSlot(state, s.leader, s.leader.Broker))
		f.announce()
	}
}

// rack is what a request for these slots names. A leader is told of none, since it would then refuse to serve
// any partition that has a follower there, even one that we cannot reach.
func (l *loop) rack() string {
	if l.adopted.hasFollower && !l.redirects {
		return l.fetcher.dialer.Rack()
	}
	return ""
}
