package scratch

import (
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestASnapshotStandsInForATime(t *testing.T) {
	r := rig.New(t)
	r.PubSub.HoldKeys()
	r.PubSubTopic("orders", func(topic *pubsubpb.Topic) { topic.MessageRetentionDuration = durationpb.New(time.Hour) })
	r.Subscription("billing", "orders")
	for i, key := range "ababab" {
		r.Publish("orders", &pubsubpb.PubsubMessage{OrderingKey: string(key), Data: []byte{"012345"[i]}})
		r.PubSub.AdvanceClock(time.Second)
	}
	r.Drain("billing")
	s, err := Create(t.Context(), r.Conn, Options{Project: sandbox.Project, Topic: sandbox.TopicName("orders"), Owner: "test", Ordered: true})
	rig.Must(t, err)
	rig.Must(t, s.Seek(t.Context(), pubsub.Position{Time: time.Unix(1, 0)})) // the emulator starts it so

	standIn, err := s.SnapshotFrom(t.Context(), r.Published("orders")[3].GetPublishTime().AsTime())
	rig.Must(t, err)
	rig.Must(t, pubsub.Seek(t.Context(), r.Subscriptions, sandbox.SubscriptionName("billing"), standIn))
	rig.Must(t, s.Delete(t.Context()))
	byKey := map[string]string{}
	for _, m := range r.Drain("billing") {
		byKey[m.GetOrderingKey()] += string(m.GetData())
	}
	rig.Equal(t, "the messages of each key", byKey["a"]+" "+byKey["b"], "4 35")
	left, err := pubsub.ListSnapshots(t.Context(), r.Subscriptions, sandbox.Project)
	rig.Must(t, err)
	rig.Equal(t, "snapshots left", len(left), 0)
}
