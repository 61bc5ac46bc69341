package rollback

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// timestampSlack allows for a topic whose broker sets the timestamps.
const timestampSlack = time.Minute

// strays are unconsumed messages that were not born in the group's Kafka topics, and so must be looked for there.
type strays struct {
	byID map[string]*stray
	// byTime is for forwarded messages, which have lost their ID. Its keys are their records' timestamps, in milliseconds.
	byTime map[int64]*stray
}

type stray struct {
	published time.Time
	found     bool
}

func newStrays() strays { return strays{byID: map[string]*stray{}, byTime: map[int64]*stray{}} }

func (s strays) addID(id string, published time.Time) { s.byID[id] = &stray{published: published} }

func (s strays) addTime(timestamp, published time.Time) {
	s.byTime[timestamp.UnixMilli()] = &stray{published: published}
}

// missing counts those not found yet, and gives the publish time of the oldest.
func (s strays) missing() (count int, oldest time.Time) {
	note := func(one *stray) {
		if !one.found {
			count++
			lower(&oldest, one.published)
		}
	}
	for _, one := range s.byID {
		note(one)
	}
	for _, one := range s.byTime {
		note(one)
	}
	return count, oldest
}

// match notes every copy of a stray as unconsumed.
func (s strays) match(p *Partition, record handover.Record) {
	if one := s.byID[record.ID]; one != nil {
		one.found, p.unconsumed = true, append(p.unconsumed, record.Offset)
	}
	// Its neighbours of the same millisecond match too, so this lowers the offset and leaves the overlap alone.
	if one := s.byTime[record.Timestamp.UnixMilli()]; one != nil && record.Origin == handover.FromPubSub {
		one.found = true
		if record.Offset >= p.Cutover {
			p.Offset = min(p.Offset, record.Offset)
		}
	}
}

// locateStrays finds them in Kafka, waits for those that the bridge is yet to write, and refuses if any stays missing.
func (v *survey) locateStrays(ctx context.Context) error {
	count, oldest := v.strays.missing()
	if count == 0 {
		return nil
	}
	// A message born in Pub/Sub mostly has its publish time as timestamp, so the older part of a log is a last resort.
	recent, next := map[*Partition]int64{}, map[*Partition]int64{}
	for _, t := range v.topics {
		offsets, err := v.offsetsSince(ctx, t, oldest.Add(-timestampSlack))
		if err != nil {
			return err
		}
		for i, p := range t.partitions {
			if !t.KeepsEventTimes() {
				recent[p], next[p] = offsets[i], offsets[i]
			}
		}
	}
	search := func(within func(*Partition) handover.Range) error {
		for _, t := range v.topics {
			if err := v.scan(ctx, t, within, func(p *Partition, record handover.Record) {
				next[p] = max(next[p], record.Offset+1)
				v.strays.match(p, record)
			}); err != nil {
				return err
			}
		}
		count, oldest = v.strays.missing()
		return nil
	}
	arriving := slices.ContainsFunc(v.topics, func(t *topic) bool { return len(t.Inbound) > 0 })
	await := func(deadline time.Time) error {
		for tries := 1; ; tries++ {
			err := search(func(p *Partition) handover.Range { return handover.Range{From: next[p], To: math.MaxInt64} })
			if err != nil || count == 0 || !arriving || time.Now().After(deadline) {
				return err
			}
			retry.Sleep(ctx, polling.Delay(tries))
		}
	}

	began := time.Now()
	if err := await(began.Add(min(bridgePatience, v.options.Timeout))); err != nil || count == 0 {
		return err
	}
	if err := search(func(p *Partition) handover.Range { return handover.Range{To: recent[p]} }); err != nil || count == 0 {
		return err
	}
	if arriving {
		v.options.Progress.Step("Waiting for the bridge to write %s to Kafka", units.Count(count, "unacked message"))
		if err := await(began.Add(v.options.Timeout)); err != nil || count == 0 {
			return err
		}
	}
	v.refuseStrays(count, oldest, arriving)
	return nil
}

func (v *survey) refuseStrays(count int, oldest time.Time, arriving bool) {
	cause := fmt.Sprintf("Kafka lacks %s of %s, the oldest published at %s", units.Count(count, "unacked message"), pubsub.ShortName(v.Name), rfc3339(oldest))
	if arriving {
		v.lacks(v.options, fmt.Sprintf("%s, after waiting %s", cause, v.options.Timeout),
			"See with topicferry status and topicferry dlq list whether the bridge is stopped, behind or has refused them. "+
				"If Kafka's retention or compaction has removed them, let the subscriber consume them first.")
		return
	}
	v.lacks(v.options, fmt.Sprintf("%s, and route %s copies nothing to Kafka", cause, v.target.Sources[0].Route.Name),
		fmt.Sprintf("Let the subscriber consume them. Or give the route direction: both and a pubsub.subscription, run topicferry apply, "+
			"seek that subscription back (gcloud pubsub subscriptions seek NAME --time=%s) and restart the bridge.", rfc3339(oldest.Add(-timestampSlack))))
}
