package pubsubd_test

import (
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestConformanceFilters(t *testing.T) {
	r := conformanceService(t)
	topic := r.newTopic()
	for _, bad := range []string{`attributes.a = 1`, `attributes:a AND attributes:b OR attributes:c`, `attributes.kafka.topic = "a"`} {
		_, err := r.trySubscription(&pubsubpb.Subscription{Topic: topic, Filter: bad})
		wantCode(t, bad, err, codes.InvalidArgument)
	}
	subscription := r.newSubscription(&pubsubpb.Subscription{Topic: topic, Filter: `attributes."kafka.topic" != "a"`, EnableMessageOrdering: true})
	batch := messages("k", "a", "b", "without")
	batch[0].Attributes, batch[1].Attributes = map[string]string{"kafka.topic": "a"}, map[string]string{"kafka.topic": "b"}
	_, err := r.topics.Publish(r.ctx, &pubsubpb.PublishRequest{Topic: topic, Messages: batch})
	rig.Must(t, err)
	wantData(t, r.pull(subscription, 2), "b", "without")
}

func TestConformanceExactlyOnceRefusesALateAck(t *testing.T) {
	r := conformanceService(t)
	topic := r.newTopic()
	created, err := r.trySubscription(&pubsubpb.Subscription{Topic: topic, EnableExactlyOnceDelivery: true})
	rig.Must(t, err)
	rig.Equal(t, "ack deadline", created.GetAckDeadlineSeconds(), 60)
	subscription := created.GetName()
	r.publish(topic, "", "a")
	first := r.pull(subscription, 1)
	r.nack(subscription, first...)
	second := r.pull(subscription, 1)

	err = r.subs.Acknowledge(r.ctx, &pubsubpb.AcknowledgeRequest{Subscription: subscription, AckIds: ackIDsOf(first)})
	wantCode(t, "late ack", err, codes.InvalidArgument)
	verdict := ""
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			verdict = info.GetMetadata()[first[0].GetAckId()]
		}
	}
	rig.Equal(t, "verdict", verdict, "PERMANENT_FAILURE_INVALID_ACK_ID")
	r.ack(subscription, second...)
	r.ack(subscription, second...)
}

func TestDeliverySettingsAreChecked(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic := r.newTopic()
	push := &pubsubpb.PushConfig{PushEndpoint: "https://127.0.0.1/"}
	for name, config := range map[string]*pubsubpb.Subscription{
		"plain HTTP":         {PushConfig: &pubsubpb.PushConfig{PushEndpoint: "http://127.0.0.1/"}},
		"two deliveries":     {PushConfig: push, BigqueryConfig: &pubsubpb.BigQueryConfig{Table: "a.b.c"}},
		"exactly-once push":  {PushConfig: push, EnableExactlyOnceDelivery: true},
		"short table name":   {BigqueryConfig: &pubsubpb.BigQueryConfig{Table: "c"}},
		"two schemas":        {BigqueryConfig: &pubsubpb.BigQueryConfig{Table: "a.b.c", UseTopicSchema: true, UseTableSchema: true}},
		"bucket URL":         {CloudStorageConfig: &pubsubpb.CloudStorageConfig{Bucket: "gs://abc"}},
		"file past deadline": {CloudStorageConfig: &pubsubpb.CloudStorageConfig{Bucket: "abc", MaxDuration: durationpb.New(2 * time.Minute)}, AckDeadlineSeconds: 60},
		"tiny files":         {CloudStorageConfig: &pubsubpb.CloudStorageConfig{Bucket: "abc", MaxBytes: 10}},
	} {
		config.Topic = topic
		_, err := r.trySubscription(config)
		wantCode(t, name, err, codes.InvalidArgument)
	}
}

func TestOnlyPullSubscriptionsCanBePulled(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	for field, config := range map[string]*pubsubpb.Subscription{
		"push_config":          {PushConfig: &pubsubpb.PushConfig{PushEndpoint: "https://127.0.0.1/"}},
		"bigquery_config":      {BigqueryConfig: &pubsubpb.BigQueryConfig{Table: "a.b.c"}},
		"cloud_storage_config": {CloudStorageConfig: &pubsubpb.CloudStorageConfig{Bucket: "abc"}},
	} {
		config.Topic = r.newTopic()
		subscription := r.newSubscription(config)
		r.publish(config.GetTopic(), "", "kept")
		_, err := r.subs.Pull(r.ctx, &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: 1})
		wantCode(t, field, err, codes.FailedPrecondition)
		_, err = r.subs.UpdateSubscription(r.ctx, &pubsubpb.UpdateSubscriptionRequest{
			Subscription: &pubsubpb.Subscription{Name: subscription}, UpdateMask: mask(field),
		})
		rig.Must(t, err)
		wantData(t, r.pull(subscription, 1), "kept")
	}
}

func TestSwitchingToPushEndsStreams(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	_, subscription := r.newPair()
	r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription})
	r.eventually("the stream is open", func() bool { return r.server.OpenStreams(subscription) == 1 })
	rig.Must(t, r.subs.ModifyPushConfig(r.ctx, &pubsubpb.ModifyPushConfigRequest{
		Subscription: subscription, PushConfig: &pubsubpb.PushConfig{PushEndpoint: "https://127.0.0.1/"},
	}))
	r.eventually("the stream has ended", func() bool { return r.server.OpenStreams(subscription) == 0 })
}

func TestAdminQuotaSparesTheDataPath(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{AdminQuota: 2})
	topic, subscription := r.newPair()
	get := func() error {
		_, err := pubsubpb.NewPublisherClient(r.conn).GetTopic(r.ctx, &pubsubpb.GetTopicRequest{Topic: topic})
		return err
	}
	wantCode(t, "third call", get(), codes.ResourceExhausted)
	if got := r.server.AdminStats(); got != (pubsubd.AdminStats{Answered: 2, BusiestMinute: 2, Refused: 1}) {
		t.Errorf("%+v", got)
	}
	r.publish(topic, "", "a")
	r.ack(subscription, r.pull(subscription, 1)...)
	r.server.AdvanceClock(time.Minute)
	rig.Must(t, get())
	r.server.AdvanceClock(time.Minute) // for the clean-up
}
