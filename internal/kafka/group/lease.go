package group

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// renewLease has keepLease send its next heartbeat at once.
func (m *Member) renewLease() {
	select {
	case m.leaseDue <- struct{}{}:
	default:
	}
}

// Leased reports whether the assigned partitions are certainly still ours at now.
func (m *Member) Leased(now time.Time) bool {
	until := m.leasedUntil.Load()
	return until != nil && now.Before(*until)
}

func (m *Member) keepLease(ctx context.Context, handler Handler) {
	// The last fifth of each timeout is left for requests already on their way.
	session, rebalance := m.config.SessionTimeout*4/5, m.config.RebalanceTimeout*4/5
	var lastStable time.Time
	for wait := session / 4; ; {
		select {
		case <-ctx.Done():
			return
		case <-m.leaseDue:
		case <-time.After(wait):
		}
		sent := time.Now()
		err := m.heartbeat(ctx, session/2)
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
		wait = session / 4
		if m.Leased(time.Now()) {
			handler.Renewed()
		}
	}
}

func (m *Member) heartbeat(ctx context.Context, timeout time.Duration) error {
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.InstanceID = m.config.Group, m.instanceID()
	request.MemberID, request.Generation = m.client.GroupMetadata()
	if request.Generation < 0 {
		return kerr.UnknownMemberID
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := request.RequestWith(ctx, m.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}
