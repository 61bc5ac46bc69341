package rollback

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// ErrDeliveryStillOn reports a rollback that has set the offsets, but could not switch a subscription's delivery off.
var ErrDeliveryStillOn = errors.New("the offsets are set and the group may start, but push, export or a dead-letter policy may still be on")

// Apply carries out a plan, and brings it up to date with what was done. After any failure, a new plan finishes the job.
func (p *Plan) Apply(ctx context.Context) error {
	if err := p.Refused(); err != nil || !p.Needed() {
		return err
	}
	if p.run.options.DryRun {
		return errors.New("the plan of a dry run cannot be applied")
	}
	if err := p.checkUnchanged(ctx); err != nil {
		return err
	}
	name := handover.NewRunName()
	if err := p.store(ctx, name, nil, state.RollingBack); err != nil {
		return err
	}
	// An outage of Pub/Sub is a reason to go back, so it must not keep the offsets from being set.
	stillOn := p.switchOff(ctx)
	if err := p.measureAgain(ctx); err != nil {
		return err
	}
	if err := p.commit(ctx); err != nil {
		return err
	}
	for _, s := range p.pending() {
		s.progress.OffsetsSet = true
	}
	if err := p.run.client.CheckRun(ctx, p.entries()); err != nil {
		return err
	}
	if err := p.store(ctx, name, stillOn, state.OnKafka); err != nil {
		return err
	}
	for _, err := range stillOn { // Any one of the failures stands for all.
		return fmt.Errorf("%w: %w", ErrDeliveryStillOn, err)
	}
	return nil
}

// checkUnchanged guards against whatever happened while the plan was made and shown.
func (p *Plan) checkUnchanged(ctx context.Context) error {
	if p.SetsOffsets() {
		if err := p.refuseMembers(ctx); err != nil || len(p.Refusals) > 0 {
			return errors.Join(err, p.Refused())
		}
	}
	return p.run.client.CheckUnchanged(ctx, p.entries())
}

// entries are those of the pending subscriptions, as this run last read or wrote them.
func (p *Plan) entries() handover.Entries {
	entries := handover.Entries{}
	for _, s := range p.pending() {
		entries[s.Name] = s.entry
	}
	return entries
}

// store writes the phase. Subscriptions with a failure stay rolling back.
func (p *Plan) store(ctx context.Context, runName string, failures map[string]error, phase state.Phase) error {
	for _, s := range p.pending() {
		s.entry.Phase, s.entry.Time, s.entry.Run, s.entry.Rollback = phase, time.Now().UTC(), runName, new(s.progress)
		if failures[s.Name] != nil {
			s.entry.Phase = state.RollingBack
		}
		s.entry.Positioned, s.entry.Consumed = s.entry.Positioned && s.entry.Phase != state.OnKafka, nil
	}
	return p.run.client.Write(ctx, p.entries())
}

// switchOff returns its failures by subscription.
func (p *Plan) switchOff(ctx context.Context) map[string]error {
	failures := map[string]error{}
	var last error
	for _, s := range p.pending() {
		if !retry.Transient(last) { // In an outage, every further call would wait as long.
			switching, cancel := context.WithTimeout(ctx, retry.CallTimeout)
			last = p.run.client.SwitchOff(switching, s.target)
			cancel()
		}
		if last != nil && status.Code(last) != codes.NotFound {
			failures[s.Name] = last
		}
	}
	return failures
}

// measureAgain takes in what was pushed or exported until it was switched off.
// The first offsets stay safe, so they stand if the second measurement is less sure.
func (p *Plan) measureAgain(ctx context.Context) error {
	for _, s := range p.pending() {
		if !s.pushing {
			continue
		}
		again := p.run.newSubscription(s.target, s.entry)
		again.Phase, again.progress = s.Phase, s.progress
		if err := again.measure(ctx); err != nil {
			return err
		}
		if again.Doubt == nil && len(again.Refusals) == 0 {
			*s = *again
		}
	}
	return nil
}

// commit sets all offsets in one request, which Kafka refuses if the group has a member by then.
func (p *Plan) commit(ctx context.Context) error {
	var offsets kadm.Offsets
	for _, s := range p.pending() {
		if s.Basis == Unchanged {
			continue
		}
		if err := s.checkLogs(ctx); err != nil {
			return err
		}
		for _, partition := range s.Partitions {
			offsets.Add(kadm.Offset{Topic: partition.Topic, Partition: partition.Number, At: partition.Offset, LeaderEpoch: -1})
		}
	}
	if err := p.Refused(); err != nil || len(offsets) == 0 {
		return err
	}
	if err := p.run.client.CheckRun(ctx, p.entries()); err != nil {
		return err
	}
	// Said now, since a repeat of a run that dies at its end finds nothing to count.
	p.run.options.Progress.Step("Setting the offsets, with which group %s gets at most %s again", p.Group, units.Count(p.Overlap().Most, "acked record"))
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	err := p.run.client.Admin.CommitAllOffsets(ctx, p.Group, offsets)
	if kafka.HasMembers(err) {
		p.Refusals = append(p.Refusals, &problem.Problem{
			Cause: "a consumer has joined group " + p.Group, Cure: "Stop it, and repeat the rollback.",
		})
		return p.Refused()
	} else if err != nil {
		return fmt.Errorf("set the offsets of group %s: %w", p.Group, err)
	}
	return nil
}

// Outcome is how far a rollback has come.
type Outcome string

// The outcomes. All but the last are values in the JSON output.
const (
	OutcomePlanned    Outcome = "planned"
	OutcomeDone       Outcome = "done"
	OutcomeOffsetsSet Outcome = "offsets-set"
	OutcomeUnchanged  Outcome = "unchanged"
	OutcomeRefused    Outcome = "refused"
	OutcomeUnsure     Outcome = "unsure"
	OutcomeUnfinished Outcome = "unfinished"
)

// Outcome is that of a plan which has not been applied. The error is its refusal, if any.
func (p *Plan) Outcome() (Outcome, error) {
	switch err := p.Refused(); {
	case errors.Is(err, ErrUnsure):
		return OutcomeUnsure, err
	case err != nil:
		return OutcomeRefused, err
	case !p.Needed():
		return OutcomeUnchanged, nil
	default:
		return OutcomePlanned, nil
	}
}

// Finish applies the plan. Its error tells the operator what is left to do.
func (p *Plan) Finish(ctx context.Context) (Outcome, error) {
	switch err := p.Apply(ctx); {
	case err == nil:
		return OutcomeDone, nil
	case errors.Is(err, ErrRefused), errors.Is(err, ErrUnsure):
		return p.Outcome()
	case errors.Is(err, ErrDeliveryStillOn):
		return OutcomeOffsetsSet, env.Task{Leaves: "Repeat the rollback to finish. That leaves the offsets alone."}.Failure(ctx, err)
	case errors.Is(err, handover.ErrTakenOver):
		return OutcomeUnfinished, fmt.Errorf("%w; see topicferry status before you repeat this one", err)
	default:
		return OutcomeUnfinished, env.Task{Leaves: "The rollback has not finished. Repeat it before you start the group."}.Failure(ctx, err)
	}
}
