package rollback

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// timestampSlack allows for a topic whose broker sets the timestamps.
const timestampSlack = time.Minute

// A search has the unconsumed messages that were not born in the group's Kafka topics, and so must be looked for there.
// A key is a message's ID. A forwarded message has lost that, and goes by its record's timestamp in milliseconds.
type search map[any]*wanted

type wanted struct {
	published time.Time
	found     bool
	// sharesID says that another message can have its ID, and written that a library made it.
	sharesID, written bool
}

// add keeps the oldest of the messages that share an ID, so that the search begins before all their copies.
func (s search) add(id string, message *pubsubpb.PubsubMessage, published time.Time) {
	if one := s[id]; one != nil {
		published = handover.Earlier(one.published, published)
	}
	_, written := message.GetAttributes()["ferry_record"]
	s[id] = &wanted{published: published, written: written, sharesID: written || id == message.GetAttributes()["ferry_id"]}
}

// mayBeAcked reports whether a copy that is about to be matched shows a twin: another message of a wanted one's ID,
// which the subscriber may have acked. A library's message gives its own copy its publish time, so an only copy can show that.
func (s search) mayBeAcked(record handover.Record) bool {
	one := s[record.ID]
	return one != nil && (one.sharesID && one.found || one.written && record.Timestamp.UnixMilli() != one.published.UnixMilli())
}

// missing counts those not found yet, and gives the publish time of the oldest.
func (s search) missing() (count int, oldest time.Time) {
	for _, one := range s {
		if !one.found {
			count++
			oldest = handover.Earlier(oldest, one.published)
		}
	}
	return count, oldest
}

// match notes every copy of a wanted message as unconsumed.
func (s search) match(p *Partition, record handover.Record) {
	if one := s[record.ID]; one != nil {
		one.found, p.unconsumed = true, append(p.unconsumed, record.Offset)
	}
	// Its neighbours of the same millisecond match too, so this lowers the offset and leaves the overlap alone.
	if one := s[record.Timestamp.UnixMilli()]; one != nil && record.Origin == handover.FromPubSub {
		one.found = true
		if record.Offset >= p.Cutover {
			p.Offset = min(p.Offset, record.Offset)
		}
	}
}

// locateInKafka finds the wanted messages, waits for those that the bridge is yet to write, and refuses if any stays missing.
func (m *measurement) locateInKafka(ctx context.Context) error {
	count, oldest := m.search.missing()
	if count == 0 {
		return nil
	}
	// A message born in Pub/Sub mostly has its publish time as timestamp, so the older part of a log is a last resort.
	recent, next := map[*Partition]int64{}, map[*Partition]int64{}
	for _, t := range m.topics {
		offsets, err := m.offsetsSince(ctx, t, oldest.Add(-timestampSlack))
		if err != nil {
			return err
		}
		for i, p := range t.partitions {
			if !t.KeepsEventTimes() {
				recent[p], next[p] = offsets[i], offsets[i]
			}
		}
	}
	look := func(within func(*Partition) (from, to int64)) error {
		for _, t := range m.topics {
			if err := m.scan(ctx, t, within, func(p *Partition, record handover.Record) {
				next[p] = max(next[p], record.Offset+1)
				if m.search.mayBeAcked(record) {
					m.maybeAcked[digestOf(record.ID)] = true
				}
				m.search.match(p, record)
			}); err != nil {
				return err
			}
		}
		count, oldest = m.search.missing()
		return nil
	}
	arriving := slices.ContainsFunc(m.topics, func(t *topic) bool { return len(t.Inbound) > 0 })
	await := func(deadline time.Time) error {
		for tries := 1; ; tries++ {
			err := look(func(p *Partition) (from, to int64) { return next[p], math.MaxInt64 })
			if err != nil || count == 0 || !arriving || time.Now().After(deadline) {
				return err
			}
			retry.Sleep(ctx, polling.Delay(tries))
		}
	}

	began := time.Now()
	if err := await(began.Add(min(bridgeWait, m.options.Timeout))); err != nil || count == 0 {
		return err
	}
	if err := look(func(p *Partition) (from, to int64) { return 0, recent[p] }); err != nil || count == 0 {
		return err
	}
	if arriving {
		m.options.Progress.Step("Waiting for the bridge to write %s to Kafka", units.Count(count, "unacked message"))
		if err := await(began.Add(m.options.Timeout)); err != nil || count == 0 {
			return err
		}
	}
	m.refuseUnlocated(count, oldest, arriving)
	return nil
}

func (m *measurement) refuseUnlocated(count int, oldest time.Time, arriving bool) {
	cause := fmt.Sprintf("Kafka lacks %s of %s, the oldest published at %s", units.Count(count, "unacked message"), pubsub.ShortName(m.Name), rfc3339(oldest))
	if arriving {
		m.refuseLoss(fmt.Sprintf("%s, after waiting %s", cause, m.options.Timeout),
			"See with topicferry status and topicferry dlq list whether the bridge is stopped, behind or has refused them. "+
				"If Kafka's retention or compaction has removed them, let the subscriber consume them first.")
		return
	}
	m.refuseLoss(fmt.Sprintf("%s, and route %s copies nothing to Kafka", cause, m.target.Links[0].Route.Name),
		fmt.Sprintf("Let the subscriber consume them. Or give the route direction: both and a pubsub.subscription, run topicferry apply, "+
			"seek that subscription back (gcloud pubsub subscriptions seek NAME --time=%s) and restart the bridge.", rfc3339(oldest.Add(-timestampSlack))))
}
