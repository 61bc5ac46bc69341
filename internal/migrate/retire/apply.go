package retire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const (
	// secondLook bounds the checks that are made while the links are stopped.
	secondLook = 3 * time.Minute
	// lapseMargin lies between our own deadline and the entries' lapse, for clocks that differ.
	lapseMargin = time.Minute
	stopMargin  = 20 * time.Second
	poll        = 200 * time.Millisecond

	repeat = "The routes are retired. Repeat the command to finish."
)

// Apply carries out a plan that has no objections, and updates it to what was done. If the second look has
// objections, the plan has those, the links run again, and the error is its Refusal. It can be repeated after any failure.
func (c *Client) Apply(ctx context.Context, p *Plan) error {
	if err := cmp.Or(p.Refusal(), p.checkEdits()); err != nil {
		return err
	}
	final, err := c.stop(ctx, p)
	if err != nil {
		return err
	}
	task := env.Task{Rights: rights, Leaves: repeat}
	if p.edits != nil {
		if err := p.edits.Write(); err != nil {
			return task.Failure(ctx, problem.Wrap(problem.Refused, err))
		}
	}
	p.narrowTo(final)
	for _, item := range p.Remove {
		err := ctx.Err()
		if err == nil {
			err = c.delete(ctx, item)
		}
		if err != nil {
			return task.Failure(ctx, err)
		}
	}
	p.Applied = true
	return nil
}

// narrowTo removes nothing that the plan did not show, and nothing that has since got a reason to stay.
func (p *Plan) narrowTo(final *survey) {
	shown := p.Remove
	p.Remove, p.Stays = []Item{}, final.stays
	unshown := false
	for _, item := range final.remove {
		switch {
		case item.Kind == Entries && !unshown, item.Kind != Entries && slices.ContainsFunc(shown, func(one Item) bool { return one.covers(item) }):
			p.Remove = append(p.Remove, item)
		default: // The entries wait too, since they may be the receipts of letters that stay.
			unshown = true
			p.Stays = append(p.Stays, Item{Kind: item.Kind, Name: item.Name, Reason: "something has changed since the plan; repeat retire"})
		}
	}
}

// stop ends the links for good, and returns a survey from when no bridge ran them.
func (c *Client) stop(ctx context.Context, p *Plan) (*survey, error) {
	k := c.Config.Kafka
	// A bridge notices, drains and leaves. One that has crashed stays a member for its session.
	wait := cmp.Or(p.options.stopWait, k.RefreshInterval+c.Config.DrainTimeout+k.SessionTimeout+stopMargin)
	now := time.Now().UTC()
	claim := state.Retirement{Time: now, Until: now.Add(wait + secondLook + lapseMargin)}
	bounded, cancel := context.WithTimeout(ctx, wait+secondLook)
	defer cancel()

	claimed, err := c.claim(bounded, p.survey.unproven, claim)
	var final *survey
	if err == nil {
		final, err = c.lookAgain(bounded, p, wait)
	}
	if err == nil {
		err = p.Refusal()
	}
	if err == nil {
		err = c.confirm(bounded, claimed, claim)
	}
	if err == nil {
		return final, nil
	}
	leaves := repeat
	if len(p.survey.unproven) > 0 {
		leaves = c.withdraw(ctx, claimed, claim)
	}
	if len(p.Objections) > 0 {
		return nil, fmt.Errorf("%w\n%s", err, leaves)
	}
	return nil, env.Task{Rights: rights, Leaves: leaves}.Failure(ctx, err)
}

// claim writes the entries that stop the links, and returns their names. It never replaces one that is Done.
func (c *Client) claim(ctx context.Context, links []config.Link, claim state.Retirement) (names []string, err error) {
	if _, err := c.readState(ctx); err != nil {
		return nil, err
	}
	entries := map[string]state.Retirement{}
	for _, name := range lists.Map(links, state.LinkName) {
		stored, _, err := state.Retirements.Get(c.State, name)
		if err != nil {
			return nil, err
		} else if !stored.Done {
			entries[name] = claim
		}
	}
	if len(entries) == 0 {
		return nil, nil
	}
	return slices.Collect(maps.Keys(entries)), state.Retirements.PutCreating(ctx, c.State, entries)
}

// lookAgain waits for the bridge to stop, and puts any new objections in the plan.
func (c *Client) lookAgain(ctx context.Context, p *Plan, wait time.Duration) (*survey, error) {
	first := p.survey
	if err := c.awaitUnread(ctx, p, wait); err != nil {
		return nil, err
	}
	final, err := c.survey(ctx, p.options)
	switch {
	case err != nil:
		return nil, err
	case !slices.Equal(lists.Map(final.chosen, state.LinkName), lists.Map(first.chosen, state.LinkName)),
		slices.ContainsFunc(final.unproven, func(link config.Link) bool { return !slices.Contains(first.unproven, link) }):
		return nil, problem.New(problem.Refused, "the routes' topics have changed since the plan was made").WithCure("repeat the command")
	case len(final.busy) > 0:
		return nil, stillRunning(final.busy, 0)
	}
	// The period begins where it began at the first look, so that a write since then counts however short it is.
	objections := final.objections(ctx, p.options.QuietPeriod+time.Since(first.began))
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if len(objections) > 0 {
		p.Objections = objections
		p.Remove, p.Stays, p.Files, p.Diff, p.Last = []Item{}, []Item{}, []string{}, "", false
	}
	return final, nil
}

// awaitUnread waits until no bridge reads the chosen topics. Other routes can go on in the same groups.
func (c *Client) awaitUnread(ctx context.Context, p *Plan, wait time.Duration) error {
	groups := sortedKeys(p.survey.runIn)
	deadline := time.Now().Add(wait)
	for round := 0; len(groups) > 0; round++ {
		described := kafka.DescribeGroups(ctx, c.Kafka, groups...)
		groups = lists.Filter(groups, func(name string) bool {
			// A replica that has dropped its last topic is about to leave, and only then can the group be deleted.
			leaving := len(described[name].Members) > 0 && !readsAny(described[name]) && slices.ContainsFunc(p.Remove, Item{Kind: Group, Name: name}.is)
			return described[name].Err != nil || leaving || mayRead(described[name], p.survey.runIn[name])
		})
		switch {
		case len(groups) == 0:
			return nil
		case time.Now().After(deadline) && described[groups[0]].Err != nil, kafka.Forbidden(described[groups[0]].Err):
			return fmt.Errorf("describe group %s: %w", groups[0], described[groups[0]].Err)
		case time.Now().After(deadline):
			return stillRunning(groups, wait)
		case round == 0 && p.options.Notify != nil:
			p.options.Notify("Waiting up to " + units.Span(wait) + " for the bridge to stop these routes.")
		}
		if !retry.Sleep(ctx, poll) {
			return ctx.Err()
		}
	}
	return nil
}

func stillRunning(groups []string, waited time.Duration) error {
	after := ""
	if waited > 0 {
		after = " after " + units.Span(waited)
	}
	return problem.New(problem.Refused, "a bridge still runs these routes in group %s%s", units.Few(groups, 3), after).
		WithCure("it must be of this version, and have READ on the state topic; or stop it, and repeat the command")
}

// stillOurs returns those of the entries that no other run has replaced.
func (c *Client) stillOurs(ctx context.Context, names []string, claim state.Retirement) ([]string, error) {
	_, err := c.readState(ctx)
	return lists.Filter(names, func(name string) bool {
		stored, _, _ := state.Retirements.Get(c.State, name) // one that cannot be read is not ours
		return !stored.Done && stored.Time.Equal(claim.Time)
	}), err
}

// confirm makes the entries Done, from when there is no way back.
func (c *Client) confirm(ctx context.Context, names []string, claim state.Retirement) error {
	ours, err := c.stillOurs(ctx, names, claim)
	switch {
	case err != nil:
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case len(ours) < len(names):
		return problem.New(problem.Refused, "another topicferry retire has taken these routes over").WithCure("let that one finish")
	case time.Now().Round(0).After(claim.Until.Add(-lapseMargin)): // by the wall clock, which a suspended machine does not stop
		return problem.New(problem.Unreachable, "the checks took so long that the bridge may have started again")
	}
	entries := map[string]state.Retirement{}
	for _, name := range names {
		entries[name] = state.Retirement{Time: time.Now().UTC(), Done: true}
	}
	// An interrupt waits for the answer, or the write could land after the withdrawal.
	ctx, cancel := pubsub.Uninterrupted(ctx)
	defer cancel()
	return state.Retirements.Put(ctx, c.State, entries)
}

// withdraw lets the links run again, even after an interrupt, and returns what that leaves.
func (c *Client) withdraw(ctx context.Context, names []string, claim state.Retirement) string {
	ctx, cancel := pubsub.Uninterrupted(ctx)
	defer cancel()
	ours, err := c.stillOurs(ctx, names, claim)
	if err == nil {
		err = state.Retirements.Delete(ctx, c.State, ours...)
	}
	switch {
	case err != nil:
		return "Unless they are retired, the routes run again by " + claim.Until.Format(time.RFC3339) + ". See topicferry status."
	case len(ours) < len(names):
		return "This run has removed nothing. See topicferry status."
	default:
		return "The routes are as they were, and a bridge that had stopped them goes on."
	}
}

// delete takes it as a success if the item is gone already.
func (c *Client) delete(ctx context.Context, item Item) (err error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	switch item.Kind {
	case Subscription:
		return pubsub.DeleteSubscription(ctx, c.Subscriptions, item.Name)
	case Snapshot:
		return pubsub.DeleteSnapshot(ctx, c.Subscriptions, item.Name)
	case PubSubTopic:
		return pubsub.DeleteTopic(ctx, c.Topics, item.Name)
	case Entries:
		return anyTable(state.Kind(item.Name)).Delete(ctx, c.State, item.entries...)
	case Group:
		_, err = c.Admin.DeleteGroup(ctx, item.Name)
	case Offsets:
		return c.deleteOffsets(ctx, item)
	case KafkaTopic:
		_, err = c.Admin.DeleteTopic(ctx, item.Name)
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("delete the %s %s: %w", item.Kind, item.Name, err)
	}
	return nil
}

// deleteOffsets is safe beside running routes: Kafka refuses it for a topic that any member subscribes to.
func (c *Client) deleteOffsets(ctx context.Context, item Item) error {
	answers, err := c.Admin.DeleteOffsets(ctx, item.Name, item.partitions)
	answers.EachError(func(_ string, _ int32, refusal error) {
		if !errors.Is(refusal, kerr.UnknownTopicOrPartition) { // Kafka deletes a topic's offsets with it
			err = cmp.Or(err, refusal)
		}
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return fmt.Errorf("delete the routes' offsets in group %s: %w", item.Name, err)
	}
	return nil
}
