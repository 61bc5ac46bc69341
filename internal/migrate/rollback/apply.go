package rollback

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/store/state"
)

// ErrDeliveryStillOn reports a rollback that has set the offsets, but could not switch a subscription's delivery off.
var ErrDeliveryStillOn = errors.New("the offsets are set and the group may start, but push, export or a dead-letter policy may still be on")

// Apply carries out a plan, and brings it up to date with what was done. After any failure, a new plan finishes the job.
func (d *Desk) Apply(ctx context.Context, plan *Plan) error {
	if err := plan.Refused(); err != nil || !plan.Needed() {
		return err
	}
	if err := d.checkUnchanged(ctx, plan); err != nil {
		return err
	}
	run := rand.Text()
	if err := d.store(ctx, plan, run, nil, state.RollingBack); err != nil {
		return err
	}
	// An outage of Pub/Sub is a reason to go back, so it must not keep the offsets from being set.
	stillOn := d.switchOff(ctx, plan)
	if err := d.measureAgain(ctx, plan); err != nil {
		return err
	}
	if err := d.commit(ctx, plan, run); err != nil {
		return err
	}
	for _, s := range plan.pending() {
		s.progress.OffsetsSet = true
	}
	if err := d.client.CheckRun(ctx, plan.targets(), run); err != nil {
		return err
	}
	if err := d.store(ctx, plan, run, stillOn, state.OnKafka); err != nil {
		return err
	}
	for _, err := range stillOn {
		return fmt.Errorf("%w: %w", ErrDeliveryStillOn, err)
	}
	return nil
}

// checkUnchanged guards against whatever happened while the plan was made and shown.
func (d *Desk) checkUnchanged(ctx context.Context, plan *Plan) error {
	if plan.setsOffsets() {
		if refusals, err := d.refuseMembers(ctx, plan.Group); err != nil || len(refusals) > 0 {
			plan.Refusals = refusals
			return errors.Join(err, plan.Refused())
		}
	}
	entries, err := d.client.Read(ctx, plan.targets())
	if err != nil {
		return err
	}
	for _, s := range plan.pending() {
		if now := entries[s.Name]; now.Phase != s.entry.Phase || now.Run != s.entry.Run || !now.Time.Equal(s.entry.Time) {
			return fmt.Errorf("%w %s", handover.ErrTakenOver, s.Name)
		}
	}
	return nil
}

func (p *Plan) targets() []handover.Target {
	var targets []handover.Target
	for _, s := range p.pending() {
		targets = append(targets, s.target)
	}
	return targets
}

// store writes the phase. Subscriptions with a failure stay rolling back.
func (d *Desk) store(ctx context.Context, plan *Plan, run string, failures map[string]error, phase state.Phase) error {
	entries := map[string]state.Handover{}
	for _, s := range plan.pending() {
		entry := s.entry
		entry.Phase, entry.Time, entry.Run, entry.Rollback = phase, time.Now().UTC(), run, new(s.progress)
		if failures[s.Name] != nil {
			entry.Phase = state.RollingBack
		}
		entries[s.Name] = entry
	}
	return d.client.Write(ctx, entries)
}

// switchOff returns its failures by subscription.
func (d *Desk) switchOff(ctx context.Context, plan *Plan) map[string]error {
	failures := map[string]error{}
	var last error
	for _, s := range plan.pending() {
		if !handover.IsOutage(last) { // every further call would wait as long
			switching, cancel := context.WithTimeout(ctx, adminTimeout)
			last = d.client.SwitchOff(switching, s.target)
			cancel()
		}
		if last != nil && status.Code(last) != codes.NotFound {
			failures[s.Name] = last
		}
	}
	return failures
}

// measureAgain takes in what was pushed or exported until it was switched off. The first offsets stay safe, so they stand if this is less sure.
func (d *Desk) measureAgain(ctx context.Context, plan *Plan) error {
	for _, s := range plan.pending() {
		if !s.pushing {
			continue
		}
		again := newSubscription(s.target, s.entry)
		again.progress = s.progress
		if err := d.measure(ctx, again, plan.options); err != nil {
			return err
		}
		if again.Basis == FromProgress && len(again.Refusals) == 0 {
			*s = *again
		}
	}
	return nil
}

// commit sets all offsets in one request, which Kafka refuses if the group has a member by then.
func (d *Desk) commit(ctx context.Context, plan *Plan, run string) error {
	var offsets kadm.Offsets
	for _, s := range plan.pending() {
		if s.Basis == Unchanged {
			continue
		}
		if err := d.checkLogs(ctx, s, plan.options); err != nil {
			return err
		}
		for _, p := range s.Partitions {
			offsets.Add(kadm.Offset{Topic: p.Topic, Partition: p.Number, At: p.Offset, LeaderEpoch: -1})
		}
	}
	if err := plan.Refused(); err != nil || len(offsets) == 0 {
		return err
	}
	if err := d.client.CheckRun(ctx, plan.targets(), run); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	err := d.client.Admin.CommitAllOffsets(ctx, plan.Group, offsets)
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress) {
		plan.Refusals = append(plan.Refusals, Refusal{Cause: "a consumer has joined group " + plan.Group, Cure: "Stop it, and repeat the rollback."})
		return plan.Refused()
	} else if err != nil {
		return fmt.Errorf("set the offsets of group %s: %w", plan.Group, err)
	}
	return nil
}
