package group

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxHeartbeatInterval is the longest that a member takes to hear of a rebalance.
const maxHeartbeatInterval = 3 * time.Second

// A refusal is the coordinator's answer to a heartbeat that was sent from a seat.
type refusal struct {
	seat *seat
	err  error
}

// Leased reports whether the assigned partitions are certainly still ours at now.
func (m *Member) Leased(now time.Time) bool {
	until := m.leasedUntil.Load()
	return until != nil && now.Before(*until)
}

// keepLease sends the heartbeats, also while the member drains or waits in a rebalance.
func (m *Member) keepLease(ctx context.Context) {
	// The last fifth of each timeout is left for requests already on their way.
	session, rebalance := m.config.SessionTimeout*4/5, m.config.RebalanceTimeout*4/5
	interval := min(maxHeartbeatInterval, m.config.SessionTimeout/6)
	var lastStable time.Time
	for wait := interval; ; {
		select {
		case <-ctx.Done():
			return
		case <-m.leaseDue:
		case <-time.After(wait):
		}
		seat, sent := m.seat.Load(), time.Now()
		if seat.generation < 0 {
			continue
		}
		err := m.heartbeat(ctx, seat, session/2)
		if err != nil && !transient(err) {
			m.refusal.Store(&refusal{seat, err})
			signal(m.refused)
		}
		if err == nil {
			lastStable = sent
		} else if !errors.Is(err, kerr.RebalanceInProgress) {
			if errors.Is(err, kerr.FencedInstanceID) || errors.Is(err, kerr.UnknownMemberID) {
				m.leasedUntil.Store(nil)
			}
			wait = min(session/8, time.Second)
			continue
		}
		// A rebalance expels those who miss its deadline, however well they heartbeat.
		until := sent.Add(min(session, rebalance-sent.Sub(lastStable)))
		if lastStable.IsZero() {
			until = sent
		}
		m.leasedUntil.Store(&until)
		wait = interval
		if m.Leased(time.Now()) {
			m.handler.Renewed()
		}
	}
}

func (m *Member) heartbeat(ctx context.Context, seat *seat, timeout time.Duration) error {
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.InstanceID = m.config.Group, m.instanceID()
	request.MemberID, request.Generation = seat.memberID, seat.generation
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := request.RequestWith(ctx, m.coordinator)
	if err != nil {
		return err
	}
	return m.coordinator.check(response.ErrorCode)
}
