package handover

import (
	"cmp"
	"context"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
)

// OnEmulator reports whether Pub/Sub is Google's emulator.
func (c Client) OnEmulator(ctx context.Context) (bool, error) {
	return pubsub.IsEmulator(ctx, pubsubpb.NewSchemaServiceClient(c.PubSub), c.Config.PubSub.Project)
}

// checkEmulated stands in for the trial on Google's emulator, which ignores filters, and so would push real messages.
func (c Client) checkEmulated(ctx context.Context, target Target) error {
	topic, err := c.Topics.GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: target.Configured.GetTopic()})
	refusal := func(why string) error {
		return problem.New(problem.Refused, "Google's emulator cannot cut %s over, as it %s", pubsub.ShortName(target.Name()), why).
			WithCure("change that for the rehearsal, or use topicferry sandbox")
	}
	switch {
	case err != nil:
		return err
	case target.Configured.GetBigqueryConfig() != nil || target.Configured.GetCloudStorageConfig() != nil:
		return refusal("cannot switch an export on")
	case topic.GetMessageRetentionDuration() == nil:
		return refusal("does not show what a subscription holds unless the topic has retention")
	}
	return nil
}

// restoreEmulatedOrder undoes what giving messages back does on Google's emulator, which puts them behind their keys'
// later ones. A seek to the subscription's own snapshot sorts them again, and takes effect at once there.
func (c Client) restoreEmulatedOrder(ctx context.Context, target Target) error {
	if emulator, err := c.OnEmulator(ctx); !emulator || !target.Configured.GetEnableMessageOrdering() {
		return err
	}
	id, _ := scratch.Claim("cutover", time.Now())
	request := &pubsubpb.CreateSnapshotRequest{Name: "projects/" + c.Config.PubSub.Project + "/snapshots/" + id, Subscription: target.Name()}
	_, _, err := pubsub.TakeSnapshot(ctx, c.Subscriptions, request)
	if err == nil {
		err = pubsub.Seek(ctx, c.Subscriptions, target.Name(), pubsub.Position{Snapshot: request.GetName()})
	}
	return cmp.Or(err, pubsub.DeleteSnapshot(ctx, c.Subscriptions, request.GetName()))
}
