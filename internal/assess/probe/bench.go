package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	owner = "probe"
	// atOnce is how many resources are made or deleted side by side.
	atOnce = 10
)

// A bench makes and removes the probe's resources. Every ID begins with that of its topic.
type bench struct {
	project, id, topic string
	labels             map[string]string
	ledger             *ledger
	// The clients wait for new resources just as those of cutover and rollback do.
	topics        pubsubpb.PublisherClient
	subscriptions pubsubpb.SubscriberClient
	serial        atomic.Int64
}

func newBench(conn grpc.ClientConnInterface, project string) *bench {
	b := &bench{project: project, ledger: &ledger{ClientConnInterface: conn}}
	b.id, b.labels = scratch.Claim(owner, time.Now().Add(longest))
	b.topic = "projects/" + project + "/topics/" + b.id
	patient := retry.Conn(b.ledger)
	b.topics, b.subscriptions = pubsubpb.NewPublisherClient(patient), pubsubpb.NewSubscriberClient(patient)
	return b
}

// beside returns a bench for a second topic, whose resources this one removes too.
func (b *bench) beside(suffix string) *bench {
	return &bench{
		project: b.project, id: b.id + suffix, topic: b.topic + suffix,
		labels: b.labels, ledger: b.ledger, topics: b.topics, subscriptions: b.subscriptions,
	}
}

func (b *bench) newName(collection string) string {
	return fmt.Sprintf("projects/%s/%s/%s-%d", b.project, collection, b.id, b.serial.Add(1))
}

// created allows for a create that has met its own first try.
func created(what string, err error) error {
	if err == nil || status.Code(err) == codes.AlreadyExists {
		return nil
	}
	return fmt.Errorf("create a %s: %w", what, err)
}

// subscribe makes a subscription with some settings, and returns its name.
func (b *bench) subscribe(ctx context.Context, sub *pubsubpb.Subscription) (string, error) {
	sub.Name, sub.Topic, sub.Labels = b.newName("subscriptions"), b.topic, b.labels
	sub.MessageRetentionDuration = durationpb.New(time.Hour)
	sub.ExpirationPolicy = &pubsubpb.ExpirationPolicy{Ttl: durationpb.New(24 * time.Hour)}
	_, err := b.subscriptions.CreateSubscription(ctx, sub)
	return sub.GetName(), created("subscription", err)
}

func ordered() *pubsubpb.Subscription { return &pubsubpb.Subscription{EnableMessageOrdering: true} }

func (b *bench) snapshot(ctx context.Context, subscription string) (*pubsubpb.Snapshot, error) {
	request := &pubsubpb.CreateSnapshotRequest{Name: b.newName("snapshots"), Subscription: subscription, Labels: b.labels}
	snapshot, _, err := pubsub.TakeSnapshot(ctx, b.subscriptions, request)
	return snapshot, err
}

// publish sends one request, with a message for each text. It is not repeated, since a copy would spoil a count.
func (b *bench) publish(ctx context.Context, key string, texts ...string) error {
	messages := lists.Map(texts, func(text string) *pubsubpb.PubsubMessage {
		return &pubsubpb.PubsubMessage{Data: []byte(text), OrderingKey: key}
	})
	_, err := b.topics.Publish(pubsub.Routed(ctx, "topic", b.topic), &pubsubpb.PublishRequest{Topic: b.topic, Messages: messages})
	if err != nil {
		return fmt.Errorf("publish: %w", err)
	}
	return nil
}

// each runs work for the numbers below count, so many at once, until one fails.
func each(ctx context.Context, count, most int, work func(ctx context.Context, i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(most)
	for i := 0; i < count && running.Err() == nil; i++ {
		group.Go(func() error { return work(running, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// removeReaders deletes the subscriptions and snapshots, even if ctx has ended. No other call may be under way.
func (b *bench) removeReaders(ctx context.Context) {
	b.removeThose(ctx, func(r resource) bool { return !r.isTopic() && r.failure == nil })
}

// removeAll returns what is left. The topics go last, since the next probe finds the rest by them.
func (b *bench) removeAll(ctx context.Context) []resource {
	b.removeThose(ctx, func(r resource) bool { return !r.isTopic() })
	if !slices.ContainsFunc(b.ledger.made, func(r resource) bool { return !r.isTopic() }) {
		b.removeThose(ctx, func(resource) bool { return true })
	}
	for i := range b.ledger.made {
		left := &b.ledger.made[i]
		left.failure = cmp.Or(left.failure, errors.New("the next probe finds the other leftovers by it"))
	}
	return b.ledger.made
}

func (b *bench) removeThose(ctx context.Context, chosen func(resource) bool) {
	made := b.ledger.made
	gone := make([]bool, len(made))
	_ = each(context.WithoutCancel(ctx), len(made), atOnce, func(ctx context.Context, i int) error { // Each failure is kept with its resource.
		if chosen(made[i]) {
			made[i].failure = b.remove(ctx, made[i])
			gone[i] = made[i].failure == nil
		}
		return nil
	})
	b.ledger.made = nil
	for i, r := range made {
		if !gone[i] {
			b.ledger.made = append(b.ledger.made, r)
		}
	}
}

func (b *bench) remove(ctx context.Context, r resource) error {
	switch {
	case r.isTopic():
		return pubsub.DeleteTopic(ctx, b.topics, r.name)
	case strings.Contains(r.name, "/snapshots/"):
		return pubsub.DeleteSnapshot(ctx, b.subscriptions, r.name)
	default:
		return pubsub.DeleteSubscription(ctx, b.subscriptions, r.name)
	}
}

// sweep removes what killed probes have left. A topic does not expire.
func (b *bench) sweep(ctx context.Context) error {
	topics, err := pubsub.List(func(token string) ([]*pubsubpb.Topic, string, error) {
		page, err := b.topics.ListTopics(ctx, &pubsubpb.ListTopicsRequest{Project: "projects/" + b.project, PageSize: pubsub.PageSize, PageToken: token})
		return page.GetTopics(), page.GetNextPageToken(), err
	})
	for _, topic := range topics {
		if scratch.Abandoned(owner, topic) {
			err = cmp.Or(err, b.sweepTopic(ctx, topic.GetName()))
		}
	}
	return err
}

func (b *bench) sweepTopic(ctx context.Context, topic string) error {
	subscriptions, err := pubsub.List(func(token string) ([]string, string, error) {
		page, err := b.topics.ListTopicSubscriptions(ctx, &pubsubpb.ListTopicSubscriptionsRequest{Topic: topic, PageSize: pubsub.PageSize, PageToken: token})
		return page.GetSubscriptions(), page.GetNextPageToken(), err
	})
	if err != nil {
		return err
	}
	snapshots, err := pubsub.ListSnapshots(ctx, b.subscriptions, b.project)
	if err != nil {
		return err
	}
	names := lists.Filter(slices.Concat(subscriptions, lists.Map(snapshots, (*pubsubpb.Snapshot).GetName)), func(name string) bool {
		return strings.HasPrefix(pubsub.ShortName(name), pubsub.ShortName(topic)+"-")
	})
	err = each(ctx, len(names), atOnce, func(ctx context.Context, i int) error { return b.remove(ctx, resource{name: names[i]}) })
	if err != nil {
		return err
	}
	return b.remove(ctx, resource{name: topic})
}
