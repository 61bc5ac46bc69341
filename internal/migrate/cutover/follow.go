package cutover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const (
	poll, reportEvery = 250 * time.Millisecond, 15 * time.Second
	// overtime is how long past the grace the last acks get.
	overtime = 1500 * time.Millisecond
	forever  = longestRetention
)

// until looks again and again, until done says so. keep is for how long the ledgers remember an acked message.
func (r *run) until(ctx context.Context, doing string, keep time.Duration, done func() (bool, error)) error {
	for {
		began, err := time.Now(), r.look(ctx)
		var acked, unconsumed int64
		for _, m := range r.followed {
			if m.follower != nil && m.follower.failed.Err() != nil {
				err = cmp.Or(err, m.follower.stop(), ctx.Err())
			} else if m.witness != nil && err == nil {
				_, err = m.witness.Silence()
			}
			if m.ledger != nil {
				m.ledger.count(began.Add(-keep))
			}
			acked, unconsumed = acked+m.Acked, unconsumed+m.Unconsumed
		}
		if err != nil {
			return err
		} else if finished, err := done(); finished || err != nil {
			return err
		}
		if (doing != r.doing && !r.ready) || time.Since(r.reportedAt) > reportEvery {
			r.doing, r.reportedAt = doing, time.Now()
			if r.ready {
				doing = "waiting for the consumers to stop"
			}
			r.Progress.Step("%s (%s acked, %s unconsumed)", doing, units.Count(acked, "message"), units.Count(unconsumed, "record"))
		}
		if !retry.Sleep(ctx, min(poll, r.Quiet)) {
			return ctx.Err()
		}
	}
}

// ackBulk starts the followers, and waits until nothing more comes that the group had consumed before.
func (r *run) ackBulk(ctx context.Context) error {
	for _, m := range r.followed {
		m.ledger.bulkAt = time.Now()
		m.follower = r.startFollower(ctx, m)
	}
	return r.until(ctx, "acking what the group has consumed", r.Quiet, func() (bool, error) {
		return !slices.ContainsFunc(r.followed, func(m *move) bool { return time.Since(m.tally.bulkAt) < r.Quiet }), nil
	})
}

// witness gives what is left in each subscription to an unordered scratch one, and reads that from then on.
// The follower cannot see all of it: a server may keep back a key's later messages while one is held.
func (r *run) witness(ctx context.Context) error {
	if err := each(r.followed, r.startWitness)(ctx); err != nil {
		return err
	}
	r.followed = slices.DeleteFunc(slices.Clone(r.followed), func(m *move) bool { return m.witness == nil })
	return r.until(ctx, "looking for the unconsumed records in Pub/Sub", forever, func() (bool, error) {
		for _, m := range r.followed {
			end := scratch.End{Fence: m.began, SeekDelay: r.Settle, Quiet: r.Quiet, Slack: r.Slack}
			if r.DryRun {
				end.Fence = time.Time{}
			}
			if state, err := m.witness.State(ctx, end); state != scratch.Drained {
				return false, err
			}
			if m.tally.oldest.After(m.inTransit.Add(r.Margin)) {
				return false, cmp.Or[error](m.widen(), refuse("let the bridge copy them, and the group consume them in Kafka",
					"the bridge's subscription holds messages that have not reached Kafka, and that are older than all that %s can get", m.short()))
			}
		}
		return true, nil
	})
}

func (r *run) startWitness(ctx context.Context, m *move) (err error) {
	if r.DryRun && m.retention == 0 {
		m.notef("its topic retains nothing, so only the cutover itself can tell whether records are missing")
		return nil
	}
	m.scratch, err = scratch.Create(ctx, r.client.PubSub, r.scratchOptions(m))
	if err != nil {
		return err
	}
	to := pubsub.Position{Time: m.from}
	if r.DryRun {
		err = r.listConsumed(ctx, m)
	} else {
		to.Snapshot, err = r.takeSnapshot(ctx, m)
	}
	if err == nil {
		err = m.scratch.Seek(ctx, to)
	}
	if ledger, sight := m.ledger, m.ledger.sighter(); err == nil {
		m.witness = m.scratch.Start(ctx, func(message *pubsubpb.PubsubMessage) (bool, error) {
			ledger.see(sight(message), nil)
			return message.GetPublishTime().AsTime().Before(m.began), nil // Live traffic must not keep the read going.
		})
	}
	return err
}

// widen has the next attempt go back as far as it can. It returns nil if this one has.
func (m *move) widen() error {
	if m.wide || m.retention == 0 || m.SeekTime.Equal(m.beginning()) {
		return nil
	}
	m.wide = true
	return fmt.Errorf("%w: %s lacks older messages that the group needs, so it gets all that the topic retains", errAgain, m.short())
}

// follow keeps up with the group until it has been still for the grace.
func (r *run) follow(ctx context.Context) error {
	for {
		active := r.activeAt
		err := r.catchUp(ctx)
		if err == nil {
			err = r.until(ctx, "catching up with the group", r.Patience, func() (bool, error) {
				return r.activeAt != active || time.Since(active) >= r.Grace, nil
			})
		}
		if err != nil || r.activeAt == active {
			return err
		}
	}
}

// catchUp waits until, as of now, every record that the group needs has been seen, and all that it has consumed is acked.
// If that takes less than the grace, the consumers may be stopped.
func (r *run) catchUp(ctx context.Context) error {
	began, active := time.Now(), r.activeAt
	if err := r.awaitBridge(ctx); err != nil {
		return err
	}
	least, since, stalled := int64(-1), time.Now(), false
	err := r.until(ctx, "catching up with the group", r.Patience, func() (bool, error) {
		var unseen, pending int64
		for _, m := range r.followed {
			unseen += m.tally.unseen
			if !r.DryRun {
				pending += m.tally.pending
			}
		}
		if least < 0 || unseen+pending < least {
			least, since = unseen+pending, time.Now()
		}
		// Once the operator has been told to stop the consumers, the pause counts for more than the last repeats.
		late := r.ready && (r.activeAt != active || unseen == 0 && time.Since(active) > r.Grace+overtime)
		stalled = time.Since(since) > r.Patience
		if stalled {
			return true, r.giveUp()
		}
		return unseen+pending == 0 || late, nil
	})
	if err == nil && !r.ready && !r.DryRun && len(r.members) > 0 && (stalled || time.Since(began) < r.Grace) {
		r.ready, r.reportedAt = true, time.Now()
		if r.Ready != nil {
			r.Ready(r.report())
		}
	}
	return err
}

// giveUp counts the needed records that have not come as missing, if so many are accepted.
func (r *run) giveUp() error {
	var missing int64
	var where []string
	for _, m := range r.followed {
		if m.tally.short && !r.ready {
			if err := m.widen(); err != nil {
				return err
			}
		}
		if at := m.tally.example; m.tally.unseen > 0 {
			where = append(where, fmt.Sprintf("%d for %s, such as offset %d of %s", m.tally.unseen, m.short(), at.offset, at.partition.where))
		}
		m.Missing += m.tally.unseen
		missing += m.Missing
		m.ledger.writeOff()
	}
	if missing <= r.AcceptMissing {
		return nil
	}
	return refuse(fmt.Sprintf("let the group consume them in Kafka, redrive them if they are dead letters, or give them up with --accept-missing %d", missing),
		"group %s still needs records that are not in Pub/Sub and will not arrive: %s", r.Group, strings.Join(where, ", and "))
}

// end stops an attempt's readers. Whatever that leaves behind lapses or expires by itself.
func (m *move) end(ctx context.Context) {
	if m.follower != nil {
		_ = m.follower.stop()
	}
	if m.witness != nil {
		m.witness.Stop()
	}
	if m.scratch != nil {
		_ = m.scratch.Delete(ctx)
	}
	m.ledger, m.follower, m.witness, m.scratch = nil, nil, nil, nil
}
