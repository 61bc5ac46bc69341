package verify

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
)

// An ackLook is one of the moments at which a snapshot may tell how far the bridge has acked.
// Each is billed by the bridge's backlog, so there are no others.
type ackLook int

const (
	notYet ackLook = iota
	// atEndPoint settles everything if the bridge keeps up.
	atEndPoint
	atHalfTime
	atTimeout
)

func (p *pairing) dueLook(left time.Duration) ackLook {
	switch {
	case left <= 0:
		return atTimeout
	case time.Now().Before(p.reader.point.Shown):
		return notYet
	case left <= p.Timeout/2:
		return atHalfTime
	default:
		return atEndPoint
	}
}

// readAcks moves a leg's ackedBefore on, if that could settle a pending message and a look is due.
func (p *pairing) readAcks(ctx context.Context, leg *leg, pending int64, left time.Duration) {
	due := p.dueLook(left)
	if pending == 0 || due <= leg.lastLook || leg.ackedBefore.After(p.reader.point.Latest) {
		return
	}
	if leg.lastLook == notYet {
		cost := cmp.Or(pubsub.SnapshotCost(pending*p.reader.meanSize()), pubsub.SnapshotRate)
		p.Notify(fmt.Sprintf("Up to %d snapshots of %s will show how far the bridge has got: %s.",
			atTimeout, pubsub.ShortName(leg.link.Subscription), cost))
	}
	acked, err := p.workspace.AckedBefore(ctx, leg.link.Subscription)
	leg.lastLook, leg.progressErr = due, err
	if !acked.IsZero() {
		leg.ackedBefore = handover.Later(leg.ackedBefore, acked.Add(-p.timing.ExpirySlack))
	}
}
