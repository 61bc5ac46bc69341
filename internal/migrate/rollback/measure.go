package rollback

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/filter"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
)

// A survey gathers the evidence about one subscription.
type survey struct {
	*Subscription
	desk    *Desk
	options Options
	topics  []*topic
	// strays are the unconsumed messages whose ID does not say where they are in Kafka.
	strays strays
	// blurred is set if some records that count as acked may not have been.
	blurred bool
}

// measure fills in a subscription's offsets. Trouble with Pub/Sub is no error, but a reason to fall back.
func (d *Desk) measure(ctx context.Context, s *Subscription, options Options) error {
	v := &survey{Subscription: s, desk: d, options: options, strays: newStrays()}
	if err := v.findCutover(ctx); err != nil {
		return err
	}
	describing, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	live, err := d.client.Subscriptions.GetSubscription(describing, &pubsubpb.GetSubscriptionRequest{Subscription: s.Name})
	if policy := live.GetDeadLetterPolicy().GetDeadLetterTopic(); policy != "" {
		s.progress.DeadLetterTopic = policy
	}
	switch {
	case s.progress.FromCuttingOver:
		s.doubt("its cutover did not finish, so the subscription's position says nothing")
	case options.ToCutover:
		s.doubt("--to-cutover was given")
	case err != nil:
		s.doubt("it cannot be described: %v", err)
	case live.GetDetached() || live.GetTopic() != s.target.Configured.GetTopic():
		s.doubt("it is no longer attached to %s", s.target.Configured.GetTopic())
	case handover.Replaced(live, s.entry):
		s.doubt("it lacks the cutover's label %s=%s, so it may have been deleted and made again", handover.LabelKey, s.entry.Label)
	default:
		if err := v.findProgress(ctx, live); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.Basis == FromCutover {
		v.fallBack()
	}
	if err := d.checkLogs(ctx, s, options); err != nil || len(s.Refusals) > 0 {
		return err
	}
	return v.countOverlap(ctx)
}

// findProgress starts from what the bridge has published, and lowers that to each record that was not consumed.
// The order of the steps matters: whatever moves between two places must be seen in at least one.
func (v *survey) findProgress(ctx context.Context, live *pubsubpb.Subscription) error {
	if err := v.findPublished(ctx); err != nil {
		return err
	}
	if err := v.readBridgeLetters(ctx); err != nil {
		v.doubt("the bridge's dead letters cannot be read (--leave-dead-letters does without): %v", err)
	}
	found, err := v.readUnacked(ctx, live)
	if err != nil {
		v.doubt("%v", err)
	} else if err := v.readForwarded(ctx); err != nil {
		v.doubt("what its dead-letter policy forwarded cannot be read (--leave-dead-letters does without): %v", err)
	}
	if err := v.locateStrays(ctx); err != nil {
		return err
	}
	if err := v.findUnpublished(ctx); err != nil {
		return err
	}
	for _, p := range v.Partitions {
		slices.Sort(p.unconsumed)
		// What lies below the cutover offset was consumed from Kafka.
		if first, _ := slices.BinarySearch(p.unconsumed, p.Cutover); first < len(p.unconsumed) {
			p.Offset = min(p.Offset, p.unconsumed[first])
		}
	}
	v.pushing = live.GetPushConfig().GetPushEndpoint() != "" || live.GetBigqueryConfig() != nil || live.GetCloudStorageConfig() != nil
	v.moving = v.pushing || found.shrank
	if found.shrank && !v.pushing {
		v.warn("a subscriber is still acking. Stop it: whatever it takes from now on is processed twice, on top of the overlap")
	}
	if v.Basis == FromCutover {
		return nil
	}
	v.checkInbound(ctx, found)
	return v.checkExpiry(ctx, live, found)
}

// checkInbound warns of acked messages that the overlap leaves out, because Kafka does not have them yet.
func (v *survey) checkInbound(ctx context.Context, found backlog) {
	for _, t := range v.topics {
		for _, link := range t.Inbound {
			oldest, err := scratch.AckedBefore(ctx, v.desk.client.Pool, pubsub.ProjectOf(v.Name), scratchOwner, link.Subscription)
			if err != nil {
				v.warn("the overlap leaves out any acked message that route %s has yet to write to Kafka: %v", link.Route.Name, err)
			} else if oldest.Before(found.began.Add(-bridgePatience)) {
				v.warn("route %s is behind in writing to Kafka. The acked messages that it has yet to write come on top of the overlap", link.Route.Name)
			}
		}
	}
}

func (v *survey) readUnacked(ctx context.Context, live *pubsubpb.Subscription) (backlog, error) {
	// The scratch subscription has no filter, so that it gets the very message that the snapshot's expiry time names.
	matches := func(map[string]string) bool { return true }
	if live.GetFilter() != "" {
		v.blurred = true
		if parsed, err := filter.Parse(live.GetFilter()); err == nil {
			matches = parsed
		}
	}
	return v.desk.readBacklog(ctx, live, v.options, func(message *pubsubpb.PubsubMessage) bool {
		if !matches(message.GetAttributes()) {
			return false
		}
		if id := v.identify(message); !v.noteUnconsumed(id) {
			v.strays.addID(id, message.GetPublishTime().AsTime())
		}
		return true
	})
}

// identify needs only one topic's identifier, since they all share the Pub/Sub topic.
func (v *survey) identify(message *pubsubpb.PubsubMessage) string {
	return v.topics[0].identifier.Message(message)
}

// noteUnconsumed reports whether the ID tells the record's place in one of the subscription's topics.
func (v *survey) noteUnconsumed(id string) bool {
	for _, t := range v.topics {
		if partition, offset, bornHere := t.identifier.Position(id); bornHere {
			t.noteUnconsumed(partition, offset)
			return true
		}
	}
	return false
}

func (v *survey) fallBack() {
	for _, p := range v.Partitions {
		p.Offset = p.Cutover
	}
	if !v.progress.FromCuttingOver && !slices.ContainsFunc(v.target.Sources, handover.Source.Receives) {
		v.warn("messages that were published straight to Pub/Sub are not in Kafka, and may have gone unnoticed. They stay in the subscription")
	}
}

// countOverlap reads Kafka, because offsets also go to transactions' markers and to aborted and compacted records.
func (v *survey) countOverlap(ctx context.Context) error {
	for _, t := range v.topics {
		if v.Basis == FromCutover || v.moving || t.unknown {
			for _, p := range t.partitions {
				p.assumeAllConsumed()
			}
			continue
		}
		err := v.scan(ctx, t, func(p *Partition) handover.Range { return handover.Range{From: p.Offset, To: p.End} },
			func(p *Partition, record handover.Record) {
				_, unconsumed := slices.BinarySearch(p.unconsumed, record.Offset)
				switch {
				case record.Offset < p.Committed: // a Kafka consumer has been here since the cutover
					p.Most++
				case unconsumed:
				case v.blurred || record.Droppable || record.Offset >= p.published && record.Origin != handover.FromPubSub:
					p.Most++
				default:
					p.Most++
					p.Least++
				}
			})
		if err != nil {
			return fmt.Errorf("count the overlap: %w", err)
		}
	}
	return nil
}

func (p *Partition) assumeAllConsumed() { p.Overlap = Overlap{Most: max(0, p.End-p.Offset)} }

func rfc3339(t time.Time) string { return t.UTC().Format(time.RFC3339) }
