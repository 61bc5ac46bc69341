package cutover

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/state"
)

// apply carries out the plan, and reports whether it got as far as its first write.
func (r *run) apply(ctx context.Context, moves []*move) (changed bool, err error) {
	// The rehearsal and the operator have taken their time, so both checks are made again.
	if err := r.checkGroup(ctx, moves); err != nil {
		return false, err
	}
	if err := r.client.CheckUnchanged(ctx, entriesOf(moves...)); err != nil {
		return false, err
	}
	name, open := strings.ToLower(rand.Text()[:8]), unpositioned(moves)
	for _, m := range open {
		m.Snapshot = r.snapshotName(m, name)
		// An interrupted run's label is kept, since its call to set that label may still land.
		if !m.interrupted || m.entry.Label == "" {
			m.entry.Label = name
		}
	}
	if err := r.store(ctx, moves, state.CuttingOver, func(m *move) { m.entry.Run, m.entry.Positioned = name, m.Method == Finish }); err != nil {
		return true, err
	}
	if err := r.position(ctx, open); err != nil {
		return true, err
	}
	if err := r.checkGroup(ctx, moves); err != nil {
		return true, err
	}
	if err := r.checkRun(ctx, moves...); err != nil {
		return true, err
	}
	// Once delivery is on, a second seek would repeat what the subscriber has acked.
	if err := r.store(ctx, moves, state.CuttingOver, func(m *move) { m.entry.Positioned = true }); err != nil {
		return true, err
	}
	if err := each(ctx, moves, func(ctx context.Context, m *move) error { return r.client.SwitchOn(ctx, m.target) }); err != nil {
		return true, err
	}
	if err := r.checkRun(ctx, moves...); err != nil {
		return true, err
	}
	return true, r.store(ctx, moves, state.OnPubSub, func(m *move) { m.entry.Positioned, m.entry.Rollback = false, nil })
}

func (r *run) checkRun(ctx context.Context, moves ...*move) error {
	return r.client.CheckRun(ctx, entriesOf(moves...))
}

func (r *run) store(ctx context.Context, moves []*move, phase state.Phase, amend func(*move)) error {
	for _, m := range moves {
		amend(m)
		m.entry.Group, m.entry.Phase, m.entry.Time = r.Group, phase, time.Now().UTC()
		m.entry.Topics, m.entry.Snapshot, m.entry.Repeats = m.Topics, m.Snapshot, m.Repeats
	}
	if err := r.client.Write(ctx, entriesOf(moves...)); err != nil {
		return err
	}
	for _, m := range moves {
		m.Phase = phase
	}
	return nil
}

// snapshotName names the snapshot that can undo the cutover. An interrupted run's is kept, because only that
// shows the subscription untouched. So is an earlier cutover's, if this one seeks to it.
func (r *run) snapshotName(m *move, runName string) string {
	if m.entry.Snapshot != "" && (m.interrupted || m.Method == SeekToSnapshot) {
		return m.entry.Snapshot
	}
	const longestPart = 200
	parent, _, _ := strings.Cut(m.Name, "/subscriptions/")
	return fmt.Sprintf("%s/snapshots/topicferry-cutover-%.*s-%s", parent, longestPart, m.short(), runName)
}

// position makes all the seeks before it waits, so that they settle together.
func (r *run) position(ctx context.Context, moves []*move) error {
	if err := each(ctx, moves, r.prepare); err != nil {
		return err
	}
	var wait time.Duration
	for _, m := range moves {
		if m.Method != KeepBacklog || m.interrupted { // the interrupted run's seek may be on its way
			wait = max(wait, r.settleTime(m))
		}
	}
	if err := r.awaitSeek(ctx, wait); err != nil {
		return err
	}
	return each(ctx, moves, r.trim)
}

func (r *run) prepare(ctx context.Context, m *move) error {
	if err := r.checkRun(ctx, m); err != nil {
		return err
	}
	if err := r.client.Label(ctx, m.target, m.entry.Label); err != nil {
		return err
	}
	// A backlog that nobody has read for a week is too old for a snapshot, so that waits until after the seek.
	// Nothing is lost by that, as the topic has all that is needed.
	if _, err := r.takeSnapshot(ctx, m.Snapshot, m); pubsub.BacklogTooOld(err) {
		m.snapshotDue = true
	} else if err != nil {
		return err
	}
	if err := r.client.SwitchOff(ctx, m.target); err != nil {
		return err
	}
	return r.seek(ctx, m)
}

func (r *run) takeSnapshot(ctx context.Context, name string, m *move) (*pubsubpb.Snapshot, error) {
	snapshot, _, err := pubsub.TakeSnapshot(ctx, r.client.Subscriptions, &pubsubpb.CreateSnapshotRequest{Name: name, Subscription: m.Name})
	return snapshot, err
}

func (r *run) seek(ctx context.Context, m *move) error {
	if m.Method == KeepBacklog {
		return nil
	}
	to := pubsub.Position{Snapshot: m.rehearsal.snapshot, Time: m.SeekTime}
	return pubsub.Seek(ctx, r.client.Subscriptions, m.Name, to)
}

// settleTime is longer than the operator's figure if the rehearsal's seek came close to that.
func (r *run) settleTime(m *move) time.Duration { return max(r.Settle, m.rehearsal.seekTook*3/2) }

func (r *run) awaitSeek(ctx context.Context, wait time.Duration) error {
	if wait > 0 {
		r.Progress.Step("waiting %s for the seek to settle", wait.Round(time.Millisecond))
		retry.Sleep(ctx, wait)
	}
	return ctx.Err()
}

// trim acks what is consumed. If the first needed message does not show, the seek fell short, and it seeks further.
func (r *run) trim(ctx context.Context, m *move) error {
	if m.snapshotDue {
		if err := r.lateSnapshot(ctx, m); err != nil {
			return err
		}
	}
	further := []time.Time{m.SeekTime.Add(-10 * r.Margin), r.beginning()}
	for {
		r.Progress.Step("%s: acking %d messages that the group has consumed", m.short(), m.ToAck)
		gotFirst, err := r.ackConsumed(ctx, m)
		if err != nil || gotFirst {
			return err
		}
		if m.Method != SeekToTime || len(further) == 0 {
			return refuse("stop whatever else pulls from it", "%s does not deliver the first message that the group needs, which was published at %s",
				m.short(), m.rehearsal.firstExpected.UTC().Format(time.RFC3339))
		}
		m.SeekTime, further = further[0], further[1:]
		if err := r.checkRun(ctx, m); err != nil {
			return err
		}
		if err := r.seek(ctx, m); err != nil {
			return err
		}
		if err := r.awaitSeek(ctx, r.settleTime(m)); err != nil {
			return err
		}
	}
}

func (r *run) lateSnapshot(ctx context.Context, m *move) error {
	_, err := r.takeSnapshot(ctx, m.Snapshot, m)
	switch {
	case pubsub.BacklogTooOld(err):
		m.Snapshot = ""
		m.notef("there is no snapshot, as the backlog is too old for one")
	case err != nil:
		return err
	default:
		m.notef("the snapshot is from after the seek, as the backlog was too old for one before")
	}
	return nil
}
