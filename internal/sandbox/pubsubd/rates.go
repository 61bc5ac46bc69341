package pubsubd

import (
	"cmp"
	"maps"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	timePerKeyByte    = time.Second / 1_000_000
	timePerStreamByte = time.Second / 10_000_000
	keyBurst          = time.Second
	defaultAdminQuota = 6000
)

// keyRates limits each ordering key's bytes per second. It admits a request of any size, and then refuses
// the key until enough time has passed for those bytes.
type keyRates struct {
	paidUntil map[string]time.Time
	nextSweep time.Time
}

func (r *keyRates) admit(key string, size int, now time.Time) bool {
	debt := max(r.paidUntil[key].Sub(now), 0)
	if debt >= keyBurst {
		return false
	}
	if r.paidUntil == nil {
		r.paidUntil = map[string]time.Time{}
	}
	r.paidUntil[key] = now.Add(debt + time.Duration(size)*timePerKeyByte)
	return true
}

// sweep forgets the keys that owe nothing.
func (r *keyRates) sweep(now time.Time) {
	if now.After(r.nextSweep) {
		r.nextSweep = now.Add(keyBurst)
		maps.DeleteFunc(r.paidUntil, func(_ string, paidUntil time.Time) bool { return paidUntil.Before(now) })
	}
}

// streamPacer limits one stream's bytes per second.
type streamPacer struct{ paidUntil time.Time }

// charge books a response and returns how long the next one must wait.
func (p *streamPacer) charge(size int, now time.Time) time.Duration {
	// A little credit makes up for timers that fire late.
	const credit = 10 * time.Millisecond
	wait := max(p.paidUntil.Sub(now), -credit) + time.Duration(size)*timePerStreamByte
	p.paidUntil = now.Add(wait)
	return wait
}

var errAdminQuota = status.Error(codes.ResourceExhausted,
	"Quota exceeded for quota metric 'Administrator operations' and limit 'Administrator operations per minute' of service 'pubsub.googleapis.com'.")

// chargeAdminQuota counts every unary call off the data path, over the last minute of the server's clock.
// The real quota is the caller's project's, so all resources share it.
func (s *Server) chargeAdminQuota(method string) error {
	if method == MethodPull || method == MethodAcknowledge || method == MethodModifyAckDeadline {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	for len(s.adminCalls) > 0 && now.Sub(s.adminCalls[0]) >= time.Minute {
		s.adminCalls.pop()
	}
	if len(s.adminCalls) >= cmp.Or(s.options.AdminQuota, defaultAdminQuota) {
		s.adminStats.Refused++
		return errAdminQuota
	}
	s.adminCalls.push(now)
	s.adminStats.Answered++
	s.adminStats.BusiestMinute = max(s.adminStats.BusiestMinute, len(s.adminCalls))
	return nil
}

// AdminStats counts the calls that the admin quota covers.
type AdminStats struct {
	Answered      int
	BusiestMinute int // the most that were answered in any minute
	Refused       int // because the quota had run out
}

// AdminStats returns the counts since the start.
func (s *Server) AdminStats() AdminStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.adminStats
}
