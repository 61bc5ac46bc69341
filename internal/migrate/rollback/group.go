package rollback

import (
	"context"
	"fmt"
	"slices"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// refuseMembers comes before any change, since Kafka takes no offsets for a group that runs.
func (p *Plan) refuseMembers(ctx context.Context) error {
	members, err := p.run.client.Members(ctx, p.Group)
	if len(members) == 0 {
		return err
	}
	refusal := &problem.Problem{
		Cause: fmt.Sprintf("group %s has %s: %s", p.Group, units.Count(len(members), "live member"), units.Few(members, 3)),
		Cure:  "Stop its Kafka consumers. One that was killed stays a member until its session times out.",
	}
	if slices.ContainsFunc(p.Subscriptions, (*Subscription).CallsOff) {
		refusal.Cure += " To call off only the unfinished cutover, leave them running and name its routes with --route."
	}
	p.Refusals = []*problem.Problem{refusal}
	return err
}

// warnOfOwnState is for a job that keeps its offsets outside Kafka. Unless Kafka shows that the group joins, it may be one.
func (p *Plan) warnOfOwnState(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	if listed, _ := p.run.client.Listed(ctx, p.Group); listed.ProtocolType != "" {
		return
	}
	p.Warnings = append(p.Warnings, fmt.Sprintf("Kafka shows no consumer that has joined group %s. A Flink or Spark job restores its own state "+
		"and ignores these offsets, so from its last state on Kafka it repeats everything since the cutover. To use the offsets, start Flink "+
		"without its Kafka source's state and with OffsetsInitializer.committedOffsets(), or Spark with a new checkpoint location "+
		"and these offsets as startingOffsets", p.Group))
}

// checkCalledOff says what an unfinished cutover leaves behind. Its stored offsets may be stale, so they are never used.
func (p *Plan) checkCalledOff(ctx context.Context) error {
	if !slices.ContainsFunc(p.Subscriptions, (*Subscription).CallsOff) {
		return nil
	}
	commits, err := p.run.client.Commits(ctx, p.Group)
	if err != nil {
		return err
	}
	for _, s := range p.Subscriptions {
		if !s.CallsOff() {
			continue
		}
		if s.entry.Positioned {
			s.warn("delivery may have begun. Stop the subscriber: the group gets again whatever that has taken")
		}
		for _, link := range s.target.Links {
			if len(commits[link.KafkaTopic]) == 0 {
				s.warn("the group has no offsets for %s, so its consumers start where auto.offset.reset says", link.KafkaTopic)
			}
		}
	}
	return nil
}
