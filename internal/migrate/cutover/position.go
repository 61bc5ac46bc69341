package cutover

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/repair/redrive"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const (
	scratchOwner = "cutover"
	// longestRetention is a little over the most that Pub/Sub allows.
	longestRetention = 32 * 24 * time.Hour
	// lookBack is how many consumed offsets of a partition are read whatever the clocks say.
	lookBack = 10_000
)

// beginning is before every message that Pub/Sub has.
func (m *move) beginning() time.Time { return m.began.Add(-longestRetention) }

func (m *move) reachBack(to time.Time) {
	m.from = handover.Earlier(m.from, handover.Later(to, m.beginning()))
}

// findTransit goes back for the messages that are unconsumed although Kafka lacks them.
// Dead letters are read second, as a message may go there from the bridge's subscription meanwhile.
func (r *run) findTransit(ctx context.Context, m *move) error {
	m.from, m.inTransit, m.letters, m.refused, m.Missing = m.began, m.began, nil, nil, 0
	for _, t := range m.topics {
		for i := 0; i < len(t.Inbound) && !r.DryRun; i++ { // A dry run takes no snapshot of a backlog.
			r.Progress.Step("looking at %s through one snapshot; %s", pubsub.ShortName(t.Inbound[i].Subscription), pubsub.SnapshotRate)
			oldest, err := scratch.AckedBefore(ctx, r.client.PubSub, r.client.Config.PubSub.Project, scratchOwner, t.Inbound[i].Subscription)
			if err != nil {
				return err
			}
			m.inTransit = handover.Earlier(m.inTransit, handover.Later(oldest, m.beginning()))
		}
	}
	m.reachBack(m.inTransit)
	return nil
}

// readLetters goes back for what was refused on its way to Kafka. Letters towards Pub/Sub only explain what is missing.
func (r *run) readLetters(ctx context.Context, m *move) error {
	for _, t := range m.topics {
		query := redrive.Query{Wait: r.Quiet, Routes: []string{t.Route.Name}}
		for _, link := range t.Inbound {
			query.Routes = append(query.Routes, link.Route.Name)
		}
		letters, err := redrive.Describe(ctx, r.client.Env, query)
		if err != nil && len(t.Inbound) > 0 {
			m.reachBack(time.Time{})
			m.notef("all that Pub/Sub holds is read, since the dead letters of route %s cannot be: %v", t.Route.Name, err)
		}
		t.discards, err = r.client.Discards(t.Link)
		if err != nil {
			m.notef("no discard is honoured: %v", err)
		} else if count := t.discards.Messages(); count > 0 {
			m.notef("the subscriber may not get what was discarded on its way to the Kafka topic %s: %s", t.KafkaTopic, units.Count(count, "message"))
		}
		for _, letter := range letters {
			switch from := letter.Source; {
			case letter.Reason == deadletter.Forwarded && letter.Timestamp.IsZero(): // an echo, which Kafka has
			case letter.Direction == config.ToKafka && letter.Destination == t.KafkaTopic && t.KeepsEventTimes():
				m.reachBack(time.Time{})
			case letter.Direction == config.ToKafka && letter.Destination == t.KafkaTopic:
				m.reachBack(letter.Timestamp)
				m.refused = append(m.refused, letter.Timestamp)
			case from.Topic == t.KafkaTopic && from.TopicID == t.TopicID && int(from.Partition) < len(t.partitions):
				m.letters = append(m.letters, place{t.partitions[from.Partition], from.Offset})
			}
		}
	}
	return nil
}

// choose lists the unconsumed records, and decides how the subscription gets its position.
func (r *run) choose(ctx context.Context, m *move) error {
	m.ledger = newLedger(m, r.limit)
	if err := r.lookAtLogs(ctx, m, r.client.Groups()); err != nil {
		return err
	}
	m.ledger.count(time.Time{})
	old := m.from.Before(m.began.Add(-m.retention))
	for _, t := range m.topics {
		for _, p := range t.partitions {
			p.planned = p.scanned
			if p.first < p.Start { // Nothing in Kafka says what to look for, so nothing is sought past.
				old = true
				m.notef("Kafka has deleted offsets %d to %d of %s unconsumed; the subscriber gets those that Pub/Sub still has", p.first, p.Start-1, p.where)
			}
		}
	}
	m.from = m.from.Add(-r.Margin)
	if old || m.wide {
		m.from = m.beginning()
	}
	m.Method, m.SeekTime = SeekToTime, m.from
	if m.retention == 0 { // Nothing could bring back what a wrong guess had dropped.
		m.Method, m.SeekTime = KeepBacklog, time.Time{}
	}
	if name := m.entry.Snapshot; name != "" {
		earlier, err := r.client.Subscriptions.GetSnapshot(ctx, &pubsubpb.GetSnapshotRequest{Snapshot: name})
		if err != nil && status.Code(err) != codes.NotFound {
			return fmt.Errorf("describe %s: %w", name, err)
		} else if err == nil && (m.retention == 0 || old && pubsub.OldestIn(earlier).Before(m.began.Add(-m.retention))) {
			m.Method, m.SeekTime = SeekToSnapshot, time.Time{}
		}
	}
	if cost := pubsub.SnapshotCost(m.ledger.bytes); cost != "" {
		m.notef("%s; it holds the unconsumed records, so let the group catch up first to pay less", cost)
	}
	return nil
}

// seek drops the bulk, and brings back what is needed and was acked, or published before the subscription existed.
func (r *run) seek(ctx context.Context, m *move) (err error) {
	m.entry.Label, err = r.client.Label(ctx, m.target, m.entry.Label)
	if err := cmp.Or(err, r.client.SwitchOff(ctx, m.target)); err != nil {
		return err
	}
	if m.Method == SeekToTime {
		err = pubsub.Seek(ctx, r.client.Subscriptions, m.Name, pubsub.Position{Time: m.SeekTime})
		if status.Code(err) != codes.Unimplemented { // as Google's emulator answers for an ordered subscription
			return err
		}
		m.Method, m.SeekTime, m.wide = SeekToSnapshot, time.Time{}, true
	}
	if m.Method == SeekToSnapshot && m.entry.Snapshot != "" {
		err = pubsub.Seek(ctx, r.client.Subscriptions, m.Name, pubsub.Position{Snapshot: m.entry.Snapshot})
		if status.Code(err) != codes.NotFound {
			return err
		}
	}
	m.Method = KeepBacklog
	return nil
}

// settle waits for all the seeks together. Even with none, an interrupted run's may be on its way.
func (r *run) settle(ctx context.Context) error {
	settled := time.Now().Add(r.Settle)
	if err := each(r.followed, r.listConsumed)(ctx); err != nil {
		return err
	}
	return r.until(ctx, fmt.Sprintf("waiting %s for the seek", r.Settle), longestRetention, func() (bool, error) { return time.Now().After(settled), nil })
}

// listConsumed reads the consumed records that may be in the subscription, for those whose IDs do not say where they lie.
func (r *run) listConsumed(ctx context.Context, m *move) error {
	since := cmp.Or(m.SeekTime, m.beginning()).Add(-r.Margin)
	for _, t := range m.topics {
		extents, err := r.client.Extents(ctx, t.Link, since)
		if err != nil {
			return err
		}
		ranges := map[int32]logrange.Range{}
		for number, p := range t.partitions {
			// A backfilled record's timestamp is older than its message, so the bridge's checkpoints count too.
			first := min(p.first-lookBack, extents[number].Firsts[0].Offset, p.checkpoints.FirstSince(since))
			if t.KeepsEventTimes() {
				first = 0
			}
			ranges[int32(number)] = logrange.Range{From: max(first, extents[number].Start), To: min(p.first, p.StableEnd)}
		}
		if err := r.scan(ctx, m, t, ranges); err != nil {
			return err
		}
	}
	return nil
}
