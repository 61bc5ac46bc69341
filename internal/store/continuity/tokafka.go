package continuity

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/store/state"
)

const lookupTimeout = 5 * time.Second

func (r *Review) toKafka(ctx context.Context, l Link, known *knowledge) error {
	if l.PubSubTopic == "" {
		found, err := r.memory.subscription(ctx, l.Subscription)
		if err != nil {
			return &LookupError{Subscription: l.Subscription, Err: err}
		}
		l.PubSubTopic = found.GetTopic()
	}
	prefix, now := l.entryName()+"/", state.LinkEntry{Placement: placement(l.Route.Kafka)}
	then, _, err := state.Links.Get(r.memory.State, prefix+l.Subscription)
	if err != nil || then == now {
		return err
	}
	r.links[prefix+l.Subscription] = now
	if then == (state.LinkEntry{}) {
		then, err = r.replaceSubscriptions(ctx, l, prefix, known)
		if err != nil {
			return err
		}
	}
	if then.Placement != "" && l.inEffect(then.Placement) != l.inEffect(now.Placement) {
		r.Changes = append(r.Changes, l.change("the placement of records", then.Placement, now.Placement, Held,
			"keys would move to other partitions, where their new records can overtake their old ones",
			"Put the old settings back. Or stop the bridge, let the topic's consumers catch up, and then"))
	}
	return nil
}

// replaceSubscriptions treats a new subscription as replacing any between the same topics that the config
// has dropped. It returns what the last of those was.
func (r *Review) replaceSubscriptions(ctx context.Context, l Link, prefix string, known *knowledge) (last state.LinkEntry, err error) {
	siblings, err := known.entries().Below(prefix)
	for _, old := range slices.Sorted(maps.Keys(siblings)) {
		if siblings[old] == (state.LinkEntry{}) || known.reads(old, l.KafkaTopic) {
			continue
		}
		last, r.links[prefix+old] = siblings[old], state.LinkEntry{}
		if r.memory.mayHaveBacklog(ctx, old, l.PubSubTopic) {
			r.Changes = append(r.Changes, l.change("pubsub.subscription", old, l.Subscription, Held,
				"what the old one still holds would never reach Kafka",
				"Put the old name back. Or create the new subscription, let the bridge empty the old one with the old config, and then, "+
					"accepting that messages in both come twice,"))
		}
	}
	return last, err
}

func (m Memory) subscription(ctx context.Context, name string) (*pubsubpb.Subscription, error) {
	ctx, cancel := context.WithTimeout(pubsub.Routed(ctx, "subscription", name), lookupTimeout)
	defer cancel()
	return m.Subscriptions.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: name})
}

// mayHaveBacklog is false only if the subscription is known not to exist, or to be another topic's, as after a typo.
func (m Memory) mayHaveBacklog(ctx context.Context, subscription, topic string) bool {
	found, err := m.subscription(ctx, subscription)
	if err != nil {
		return status.Code(err) != codes.NotFound
	}
	return found.GetTopic() == pubsub.DeletedTopic || pubsub.MayBeOneResource(found.GetTopic(), topic)
}

// A LookupError reports a link that names no Pub/Sub topic, and whose subscription could not tell it.
type LookupError struct {
	Subscription string
	Err          error
}

func (e *LookupError) Error() string {
	return fmt.Sprintf("find the topic of %s: %v", e.Subscription, e.Err)
}

func (e *LookupError) Unwrap() error { return e.Err }

// reads reports whether the config copies a subscription to a Kafka topic.
func (k *knowledge) reads(subscription, kafkaTopic string) bool {
	return slices.ContainsFunc(k.links()[kafkaTopic], func(l config.Link) bool { return l.Refused == nil && l.Subscription == subscription })
}

// inEffect drops a limit that the topic's partitions do not exceed.
func (l Link) inEffect(placement string) string {
	unlimited, limit, _ := strings.Cut(placement, " within ")
	if n, err := strconv.Atoi(limit); err == nil && n >= int(l.Partitions) {
		return unlimited
	}
	return placement
}

// placement is stored, so its spelling must not change.
func placement(k config.RouteKafka) string {
	text := fmt.Sprintf("%s by %s", k.Partitioner, k.PartitionBy)
	if k.PartitionLimit > 0 {
		text += fmt.Sprintf(" within %d", k.PartitionLimit)
	}
	return text
}
