package rollback

import (
	"context"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// checkExpiry looks for signs that the subscription's retention has dropped unacked messages, which then look like acked ones.
func (m *measurement) checkExpiry(ctx context.Context, live *pubsubpb.Subscription, found backlog) error {
	retention := live.GetMessageRetentionDuration().AsDuration()
	// Timestamps come from either side's clock, and the later one gives the stricter answer.
	horizon := handover.Later(time.Now(), found.began).Add(-retention)
	// These say whether the new offsets pass over records from before the horizon, and from after it.
	var passesOld, passesYoung bool
	for _, t := range m.topics {
		// A record is published after its timestamp. For a backfilled one, the bridge's checkpoints know better.
		young, err := m.offsetsSince(ctx, t, horizon)
		if err != nil {
			return err
		}
		for i, p := range t.partitions {
			for _, checkpoint := range t.checkpoints[i] {
				if checkpoint.Time.After(horizon) {
					young[i] = min(young[i], checkpoint.Offset)
				}
			}
			// A record that Kafka has removed has no timestamp to show.
			passesOld = passesOld || p.Cutover < min(young[i], p.Offset)
			passesYoung = passesYoung || max(young[i], p.Cutover) < p.Offset
		}
	}
	span := units.Span(retention)
	switch {
	case !passesOld:
	case found.began.Sub(found.oldest) > retention*9/10:
		m.fallBack("its oldest unacked message is about to outlive its retention of %s, so older ones may have been dropped", span)
	case !passesYoung || live.GetFilter() != "": // passing a record that the filter left out takes no subscriber
		m.fallBack("nothing shows that its subscriber has acked anything within its retention of %s, so messages may have been dropped", span)
	default:
		m.warn("messages from before %s count as consumed, since later ones were acked. If the subscriber was ever %s behind, "+
			"Pub/Sub has dropped some, and --to-cutover goes back for them", rfc3339(horizon), span)
	}
	return nil
}
