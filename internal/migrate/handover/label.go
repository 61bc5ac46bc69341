package handover

import (
	"context"
	"fmt"
	"maps"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/topicferry/topicferry/internal/store/state"
)

// LabelKey marks the subscription that a cutover has positioned. Pub/Sub tells no creation time,
// and a subscription that was deleted and made again looks like one that has acked everything.
const LabelKey = "topicferry-cutover"

// Label sets that label, and keeps the subscription's others.
func (c *Client) Label(ctx context.Context, target Target, value string) error {
	live, err := c.Subscriptions.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: target.Name()})
	if err == nil && live.GetLabels()[LabelKey] != value {
		labels := map[string]string{}
		maps.Copy(labels, live.GetLabels())
		labels[LabelKey] = value
		_, err = c.Subscriptions.UpdateSubscription(ctx, &pubsubpb.UpdateSubscriptionRequest{
			Subscription: &pubsubpb.Subscription{Name: target.Name(), Labels: labels}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"labels"}},
		})
	}
	if err != nil {
		return fmt.Errorf("label %s: %w", target.Name(), err)
	}
	return nil
}

// Replaced reports whether a subscription lacks the label that the entry's cutover gave it.
func Replaced(live *pubsubpb.Subscription, entry state.Handover) bool {
	return entry.Label != "" && live.GetLabels()[LabelKey] != entry.Label
}
