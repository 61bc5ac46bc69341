package pubsubd_test

import (
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func numbers(from, count int) []string {
	made := make([]string, count)
	for i := range made {
		made[i] = strconv.Itoa(from + i)
	}
	return made
}

func TestListensOnLoopback(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	rig.Equal(t, "loopback", netip.MustParseAddrPort(r.server.Addr()).Addr().IsLoopback(), true)
}

func TestMissingFeaturesAreRefused(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, _ := r.newPair()
	_, err := r.trySubscription(&pubsubpb.Subscription{Topic: topic, Detached: true})
	wantCode(t, "detached", err, codes.Unimplemented)
	_, err = r.topics.UpdateTopic(r.ctx, &pubsubpb.UpdateTopicRequest{
		Topic: &pubsubpb.Topic{Name: topic, IngestionDataSourceSettings: &pubsubpb.IngestionDataSourceSettings{}}, UpdateMask: mask("ingestion_data_source_settings"),
	})
	wantCode(t, "import", err, codes.Unimplemented)
}

func TestTransformsAreStored(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	rig.Must(t, r.server.SetTransforms(topic, pubsubd.Transform(true), pubsubd.Transform(false)))
	rig.Must(t, r.server.SetTransforms(subscription, pubsubd.Transform(true)))
	onTopic, err := r.topics.GetTopic(r.ctx, &pubsubpb.GetTopicRequest{Topic: topic})
	rig.Must(t, err)
	rig.Equal(t, "the topic's transforms", len(onTopic.GetMessageTransforms()), 2)
	onSubscription, err := pubsubpb.NewSubscriberClient(r.conn).GetSubscription(r.ctx, &pubsubpb.GetSubscriptionRequest{Subscription: subscription})
	rig.Must(t, err)
	rig.Equal(t, "the subscription's transforms", len(onSubscription.GetMessageTransforms()), 1)
	wantCode(t, "no type", r.server.SetTransforms(topic, &pubsubpb.MessageTransform{}), codes.InvalidArgument)
	wantCode(t, "six", r.server.SetTransforms(subscription, slices.Repeat(onTopic.GetMessageTransforms(), 3)...), codes.InvalidArgument)
}

func TestHundredStreamsAConnection(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	var last *testStream
	for range 100 {
		last = r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription})
	}
	r.eventually("all are open", func() bool { return r.server.OpenStreams(subscription) == 100 })
	ctx, cancel := context.WithTimeout(r.ctx, r.quietTime)
	defer cancel()
	_, err := pubsubpb.NewPublisherClient(r.conn).GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: topic})
	wantCode(t, "call 101", err, codes.DeadlineExceeded)
	last.kill()
	r.publish(topic, "", "x")
}

func TestKeyRate(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{LimitKeyRate: true})
	topic := r.newTopic()
	big := strings.Repeat("x", 9_000_000)
	r.publish(topic, "hot", big)
	wantCode(t, "the hot key", r.tryPublish(topic, "hot", "x"), codes.ResourceExhausted)
	r.publish(topic, "cold", "x")
	r.publish(topic, "", big)
	r.publish(topic, "", "x")
	r.letPass(9 * time.Second)
	r.publish(topic, "hot", "x")
	rig.Equal(t, "stats", r.server.TopicStats(topic), pubsubd.TopicStats{Requests: 6, Throttled: 1, Messages: 5, Discarded: 5})
}

func TestOrderNeedsAKeyAndAnOrderedSubscription(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	sent := numbers(100, 200)
	for _, key := range []string{"", "k"} {
		topic := r.newTopic()
		subscription := r.newSubscription(&pubsubpb.Subscription{Topic: topic, EnableMessageOrdering: key == ""})
		r.publish(topic, key, sent...)
		got := dataOf(r.pull(subscription, len(sent)))
		rig.Equal(t, "in order", slices.Equal(got, sent), false)
		rig.Equal(t, "complete", slices.Equal(slices.Sorted(slices.Values(got)), sent), true)
	}
}

func TestLaterAcksWaitAndRewoundLeasesSettleNothing(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	r.publish(topic, "k", "1", "2", "3")
	received := r.pull(subscription, 3)
	rig.Equal(t, "ack ID length", len(received[0].GetAckId()), 190)
	r.ack(subscription, received[2])
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 3)
	r.nack(subscription, received[0])
	r.wantNothingToPull(subscription) // 2 is still out
	r.ack(subscription, received[1])
	again := r.pull(subscription, 3)
	wantData(t, again, "1", "2", "3")
	r.ack(subscription, again[2], again[1], again[0])
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 0)
}

func TestRetentionAndExpiry(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic := r.newName("topics")
	rig.Must(t, r.server.CreateTopic(&pubsubpb.Topic{Name: topic, MessageRetentionDuration: durationpb.New(2 * time.Hour)}))
	subscription := r.newSubscription(&pubsubpb.Subscription{
		Topic: topic, EnableMessageOrdering: true, MessageRetentionDuration: durationpb.New(time.Hour),
	})
	immortal := r.newSubscription(&pubsubpb.Subscription{Topic: topic, ExpirationPolicy: &pubsubpb.ExpirationPolicy{}})
	r.publish(topic, "k", "old", "old")
	r.pull(subscription, 1)
	r.publish(topic, "", "old")
	r.letPass(90 * time.Minute)
	r.publish(topic, "k", "new")
	rig.Equal(t, "backlog within the topic's retention", r.server.Backlog(subscription), 4)
	r.letPass(time.Hour)
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 1)
	rig.Equal(t, "retained", r.server.TopicStats(topic).Retained, 1)
	wantData(t, r.pull(subscription, 1), "new")
	r.wantNothingToPull(subscription)

	r.letPass(32 * day)
	rig.Equal(t, "backlog of the expired subscription", r.server.Backlog(subscription), -1)
	rig.Equal(t, "backlog of the other", r.server.Backlog(immortal), 0)
}

func TestLabelsKeysAndRegionsMustHaveTheirForm(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, _ := r.newPair()
	for path, bad := range map[string]*pubsubpb.Topic{
		"labels":                 {Labels: map[string]string{"Team": "a"}},
		"kms_key_name":           {KmsKeyName: "key"},
		"message_storage_policy": {MessageStoragePolicy: &pubsubpb.MessageStoragePolicy{AllowedPersistenceRegions: []string{"us-east1-b"}}},
	} {
		bad.Name = topic
		_, err := r.topics.UpdateTopic(r.ctx, &pubsubpb.UpdateTopicRequest{Topic: bad, UpdateMask: mask(path)})
		wantCode(t, path, err, codes.InvalidArgument)
	}
	_, err := r.trySubscription(&pubsubpb.Subscription{Topic: topic, Labels: map[string]string{"team": "a b"}})
	wantCode(t, "a subscription's label", err, codes.InvalidArgument)
	_, err = r.trySubscription(&pubsubpb.Subscription{Topic: topic, Labels: map[string]string{"team": strings.Repeat("a", 64)}})
	wantCode(t, "a long label", err, codes.InvalidArgument)
}
