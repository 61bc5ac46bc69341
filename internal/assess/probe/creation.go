package probe

import (
	"context"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/assess/doctor"
	"github.com/topicferry/topicferry/internal/pubsub"
)

// makeTopic gives it no retention, so each subscription holds only what is published after it was made.
func (p *probe) makeTopic(ctx context.Context) error {
	_, err := p.topics.CreateTopic(ctx, &pubsubpb.Topic{Name: p.topic, Labels: p.labels})
	if err := created("topic", err); err != nil {
		return err
	}
	return p.publish(ctx, "", "first")
}

// newResources makes subscriptions in waves, and uses each at once.
func (p *probe) newResources(ctx context.Context) error {
	const fix = "Expect cutover, rollback and verify to fail at their start here. Probe again later, and tell Google's support if it lasts."
	var refusals int
	var slowest time.Duration
	p.ledger.takeRefusals(time.Now()) // those of the topic
	for done := 0; done < p.Subscriptions; done += atOnce {
		p.Progress.Report(p.doing, int64(done), int64(p.Subscriptions))
		began := time.Now()
		err := each(ctx, min(atOnce, p.Subscriptions-done), atOnce, p.useAtOnce)
		count, last := p.ledger.takeRefusals(began)
		refusals, slowest = refusals+count, max(slowest, last)
		if code := status.Code(err); ctx.Err() == nil && (code == codes.NotFound || code == codes.FailedPrecondition) && last > p.Propagation {
			break
		} else if err != nil {
			return err
		}
	}
	p.noteTime("new_resource", slowest, p.Propagation, "the longest that a new subscription or snapshot was refused")
	p.noteCount("new_resource_refusals", refusals, "calls refused meanwhile")
	if slowest > p.Propagation {
		p.find(doctor.Fail, fix, "a new subscription was still refused after %s, and the commands wait %s", brief(slowest), p.Propagation)
	}
	return nil
}

// useAtOnce varies which use comes first, since that one meets the delay.
func (p *probe) useAtOnce(ctx context.Context, trial int) error {
	name, err := p.subscribe(ctx, &pubsubpb.Subscription{})
	if err != nil {
		return err
	}
	uses := []func() error{
		func() error {
			snapshot, err := p.snapshot(ctx, name)
			if err != nil {
				return err
			}
			return pubsub.Seek(ctx, p.subscriptions, name, pubsub.Position{Snapshot: snapshot.GetName()})
		},
		func() error {
			return pubsub.Seek(ctx, p.subscriptions, name, pubsub.Position{Time: time.Now().Add(-time.Hour)})
		},
		func() error {
			r := p.open(ctx, name)
			defer r.close()
			if err := p.publish(ctx, "", "new"); err != nil {
				return err
			}
			return r.read(p.seekPatience(), 0, func(response) (bool, error) { return true, nil })
		},
	}
	first := trial % len(uses)
	for _, use := range slices.Concat(uses[first:], uses[:first]) {
		if err := use(); err != nil {
			return err
		}
	}
	return nil
}
