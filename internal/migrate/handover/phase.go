package handover

import (
	"context"
	"fmt"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/store/state"
)

// ErrTakenOver reports that another cutover or rollback has begun on the same subscription.
var ErrTakenOver error = problem.New(problem.Refused, "another cutover or rollback has taken over")

// Read returns the targets' entries as the state topic has them now, by subscription.
// One without an entry is OnKafka. After a failed Write, only a new Client tells the truth.
func (c *Client) Read(ctx context.Context, targets []Target) (map[string]state.Handover, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := c.store.Sync(ctx); err != nil {
		return nil, err
	}
	entries := map[string]state.Handover{}
	for _, target := range targets {
		entry, found, err := state.Handovers.Get(c.store, target.Name())
		switch {
		case err != nil:
			return nil, err
		case !found:
			entry = state.Handover{Group: target.Group, Phase: state.OnKafka}
		case !slices.Contains([]state.Phase{state.OnKafka, state.CuttingOver, state.OnPubSub, state.RollingBack}, entry.Phase):
			return nil, fmt.Errorf("%s is in the phase %q, which only a newer topicferry knows", target.Name(), entry.Phase)
		}
		entries[target.Name()] = entry
	}
	return entries, nil
}

// Write stores entries by subscription.
func (c *Client) Write(ctx context.Context, entries map[string]state.Handover) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return state.Handovers.Put(ctx, c.store, entries)
}

// CheckRun returns ErrTakenOver unless run wrote the latest entry of every target. The later of two runs wins,
// so one that died holds no lock.
func (c *Client) CheckRun(ctx context.Context, targets []Target, run string) error {
	entries, err := c.Read(ctx, targets)
	if err != nil {
		return err
	}
	for _, target := range targets {
		if entries[target.Name()].Run != run {
			return fmt.Errorf("%w %s", ErrTakenOver, target.Name())
		}
	}
	return nil
}

// SwitchOn gives the subscription its configured delivery and dead-letter policy, unless neither it nor the configuration has any.
func (c *Client) SwitchOn(ctx context.Context, target Target) error {
	return c.setDelivery(ctx, target.Configured)
}

// SwitchOff makes the subscription a pulled one without a dead-letter policy, unless it is.
func (c *Client) SwitchOff(ctx context.Context, target Target) error {
	return c.setDelivery(ctx, &pubsubpb.Subscription{Name: target.Name()})
}

func (c *Client) setDelivery(ctx context.Context, want *pubsubpb.Subscription) error {
	have, err := c.Subscriptions.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: want.GetName()})
	if paths := slices.Concat(switchedOn(have), switchedOn(want)); err == nil && len(paths) > 0 {
		slices.Sort(paths)
		_, err = c.Subscriptions.UpdateSubscription(ctx, &pubsubpb.UpdateSubscriptionRequest{
			Subscription: want, UpdateMask: &fieldmaskpb.FieldMask{Paths: slices.Compact(paths)},
		})
	}
	if err != nil {
		return fmt.Errorf("set the delivery of %s: %w", want.GetName(), err)
	}
	return nil
}

// switchedOn returns the fields in use among those that follow the phase.
func switchedOn(sub *pubsubpb.Subscription) []string {
	var paths []string
	for path, value := range map[string]string{
		"push_config":          sub.GetPushConfig().GetPushEndpoint(),
		"bigquery_config":      sub.GetBigqueryConfig().GetTable(),
		"cloud_storage_config": sub.GetCloudStorageConfig().GetBucket(),
		"dead_letter_policy":   sub.GetDeadLetterPolicy().GetDeadLetterTopic(),
	} {
		if value != "" {
			paths = append(paths, path)
		}
	}
	return paths
}
