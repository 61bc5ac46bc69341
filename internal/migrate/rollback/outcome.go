package rollback

import (
	"context"
	"errors"
	"fmt"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/migrate/handover"
)

// Outcome is how far a rollback has come.
type Outcome string

// The outcomes. All but the last are values in the JSON output.
const (
	OutcomePlanned    Outcome = "planned"
	OutcomeDone       Outcome = "done"
	OutcomeOffsetsSet Outcome = "offsets-set"
	OutcomeUnchanged  Outcome = "unchanged"
	OutcomeRefused    Outcome = "refused"
	OutcomeUnfinished Outcome = "unfinished"
)

// Outcome is that of a plan which has not been applied. The error is its refusal, if any.
func (p *Plan) Outcome() (Outcome, error) {
	if err := p.Refused(); err != nil {
		return OutcomeRefused, err
	}
	if !p.Needed() {
		return OutcomeUnchanged, nil
	}
	return OutcomePlanned, nil
}

// Finish applies the plan. Its error tells the operator what is left to do.
func (p *Plan) Finish(ctx context.Context) (Outcome, error) {
	switch err := p.Apply(ctx); {
	case err == nil:
		return OutcomeDone, nil
	case errors.Is(err, ErrRefused):
		return OutcomeRefused, err
	case errors.Is(err, ErrDeliveryStillOn):
		return OutcomeOffsetsSet, env.Task{Leaves: "Repeat the rollback to finish. That leaves the offsets alone."}.Failure(ctx, err)
	case errors.Is(err, handover.ErrTakenOver):
		return OutcomeUnfinished, fmt.Errorf("%w; see topicferry status before you repeat this one", err)
	default:
		return OutcomeUnfinished, env.Task{Leaves: "The rollback has not finished. Repeat it before you start the group."}.Failure(ctx, err)
	}
}
