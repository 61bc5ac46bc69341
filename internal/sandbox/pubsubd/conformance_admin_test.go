package pubsubd_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/api/iterator"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const day = 24 * time.Hour

func mask(paths ...string) *fieldmaskpb.FieldMask { return &fieldmaskpb.FieldMask{Paths: paths} }

func TestConformanceNames(t *testing.T) {
	r := conformanceService(t)
	topic := r.newTopic()
	for _, id := range []string{"ab", "_orders", "1orders", "google", "GOOGle", "a b c", "a/b/c", strings.Repeat("a", 256)} {
		_, err := r.topics.CreateTopic(r.ctx, &pubsubpb.Topic{Name: r.project + "/topics/" + id})
		wantCode(t, "topic "+id, err, codes.InvalidArgument)
		_, err = r.subs.CreateSubscription(r.ctx, &pubsubpb.Subscription{Name: r.project + "/subscriptions/" + id, Topic: topic})
		wantCode(t, "subscription "+id, err, codes.InvalidArgument)
	}
	for _, id := range []string{"a-_.~+%9", strings.Repeat("Z", 255)} {
		_, err := r.topics.GetTopic(r.ctx, &pubsubpb.GetTopicRequest{Topic: r.project + "/topics/" + id})
		wantCode(t, "topic "+id, err, codes.NotFound)
	}
}

func TestConformanceTopicLifecycle(t *testing.T) {
	r := conformanceService(t)
	topic, subscription := r.newPair()
	_, err := r.topics.CreateTopic(r.ctx, &pubsubpb.Topic{Name: topic})
	wantCode(t, "second create", err, codes.AlreadyExists)

	retain := func(retention time.Duration) error {
		_, err := r.topics.UpdateTopic(r.ctx, &pubsubpb.UpdateTopicRequest{
			Topic:      &pubsubpb.Topic{Name: topic, MessageRetentionDuration: durationpb.New(retention)},
			UpdateMask: mask("message_retention_duration"),
		})
		return err
	}
	rig.Must(t, retain(31*day))
	wantCode(t, "32 days", retain(32*day), codes.InvalidArgument)
	wantCode(t, "9 minutes", retain(9*time.Minute), codes.InvalidArgument)
	got, err := r.topics.GetTopic(r.ctx, &pubsubpb.GetTopicRequest{Topic: topic})
	rig.Must(t, err)
	rig.Equal(t, "retention", got.GetMessageRetentionDuration().AsDuration(), 31*day)

	rig.Must(t, r.topics.DeleteTopic(r.ctx, &pubsubpb.DeleteTopicRequest{Topic: topic}))
	_, err = r.topics.CreateTopic(r.ctx, &pubsubpb.Topic{Name: topic})
	rig.Must(t, err)
	r.eventually("the subscription is orphaned", func() bool {
		orphan, err := r.subs.GetSubscription(r.ctx, &pubsubpb.GetSubscriptionRequest{Subscription: subscription})
		rig.Must(t, err)
		return orphan.GetTopic() == "_deleted-topic_"
	})
	r.publish(topic, "", "for the new topic")
	r.wantNothingToPull(subscription)
}

func TestConformanceSubscriptionSettings(t *testing.T) {
	r := conformanceService(t)
	topic := r.newTopic()
	created, err := r.trySubscription(&pubsubpb.Subscription{
		Topic: topic, RetryPolicy: &pubsubpb.RetryPolicy{}, DeadLetterPolicy: &pubsubpb.DeadLetterPolicy{DeadLetterTopic: r.newTopic()},
	})
	rig.Must(t, err)
	rig.Equal(t, "ack deadline", created.GetAckDeadlineSeconds(), 10)
	rig.Equal(t, "retention", created.GetMessageRetentionDuration().AsDuration(), 7*day)
	rig.Equal(t, "ttl", created.GetExpirationPolicy().GetTtl().AsDuration(), 31*day)
	rig.Equal(t, "attempts", created.GetDeadLetterPolicy().GetMaxDeliveryAttempts(), 5)
	rig.Equal(t, "minimum backoff", created.GetRetryPolicy().GetMinimumBackoff().AsDuration(), 10*time.Second)

	for name, config := range map[string]*pubsubpb.Subscription{
		"long deadline":       {AckDeadlineSeconds: 601},
		"short deadline":      {AckDeadlineSeconds: 9},
		"short retention":     {MessageRetentionDuration: durationpb.New(time.Minute)},
		"ttl below retention": {ExpirationPolicy: &pubsubpb.ExpirationPolicy{Ttl: durationpb.New(2 * day)}},
		"few attempts":        {DeadLetterPolicy: &pubsubpb.DeadLetterPolicy{DeadLetterTopic: topic, MaxDeliveryAttempts: 4}},
		"long backoff":        {RetryPolicy: &pubsubpb.RetryPolicy{MaximumBackoff: durationpb.New(time.Hour)}},
	} {
		config.Topic = topic
		_, err := r.trySubscription(config)
		wantCode(t, name, err, codes.InvalidArgument)
	}
	_, err = r.trySubscription(&pubsubpb.Subscription{Topic: r.newName("topics")})
	wantCode(t, "missing topic", err, codes.NotFound)

	change := &pubsubpb.Subscription{Name: created.GetName(), AckDeadlineSeconds: 30}
	updated, err := r.subs.UpdateSubscription(r.ctx, &pubsubpb.UpdateSubscriptionRequest{
		Subscription: change, UpdateMask: mask("ack_deadline_seconds", "retry_policy"),
	})
	rig.Must(t, err)
	rig.Equal(t, "new deadline", updated.GetAckDeadlineSeconds(), 30)
	rig.Equal(t, "cleared policy", updated.GetRetryPolicy(), nil)
	rig.Equal(t, "untouched policy", updated.GetDeadLetterPolicy().GetMaxDeliveryAttempts(), 5)
	for _, field := range []string{"topic", "enable_message_ordering", "filter", "no_such_field"} {
		_, err := r.subs.UpdateSubscription(r.ctx, &pubsubpb.UpdateSubscriptionRequest{Subscription: change, UpdateMask: mask(field)})
		wantCode(t, "updating "+field, err, codes.InvalidArgument)
	}
}

func collect[Item any](t *testing.T, next func() (Item, error)) (items []Item) {
	t.Helper()
	for {
		item, err := next()
		if errors.Is(err, iterator.Done) {
			return items
		}
		rig.Must(t, err)
		items = append(items, item)
	}
}

func TestConformanceListsArePaged(t *testing.T) {
	r := conformanceService(t)
	topics := []string{r.newTopic(), r.newTopic(), r.newTopic()}
	var subscriptions []string
	for range 3 {
		subscriptions = append(subscriptions, r.newSubscription(&pubsubpb.Subscription{Topic: topics[0]}))
	}
	r.newSubscription(&pubsubpb.Subscription{Topic: topics[1]})

	attached := collect(t, r.topics.ListTopicSubscriptions(r.ctx, &pubsubpb.ListTopicSubscriptionsRequest{Topic: topics[0], PageSize: 2}).Next)
	if !slices.Equal(slices.Sorted(slices.Values(attached)), slices.Sorted(slices.Values(subscriptions))) {
		t.Errorf("the topic has %v, want %v", attached, subscriptions)
	}
	listed := map[string]int{}
	for _, topic := range collect(t, r.topics.ListTopics(r.ctx, &pubsubpb.ListTopicsRequest{Project: r.project, PageSize: 2}).Next) {
		listed[topic.GetName()]++
	}
	for _, sub := range collect(t, r.subs.ListSubscriptions(r.ctx, &pubsubpb.ListSubscriptionsRequest{Project: r.project, PageSize: 2}).Next) {
		listed[sub.GetName()]++
	}
	for _, name := range slices.Concat(topics, subscriptions) {
		rig.Equal(t, "listings of "+name, listed[name], 1)
	}
}
