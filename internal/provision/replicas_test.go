package provision

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

// defaultReplicas stands in for default.replication.factor, which kfake ignores.
func (r *fixture) defaultReplicas(replicas int16) {
	r.Kafka.ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		topics := request.(*kmsg.CreateTopicsRequest).Topics
		for i := range topics {
			if topics[i].ReplicationFactor == -1 {
				topics[i].ReplicationFactor = replicas
			}
		}
		return nil, nil, false
	})
}

func (r *fixture) minInSync(admin *Admin, topic string) string {
	settings := kafka.TopicSettings(r.t.Context(), admin.env.Kafka, topic, kafka.MinInSync)
	rig.Must(r.t, settings.Err)
	return settings.Values[kafka.MinInSync]
}

func TestEveryKafkaTopicThatWeMakeIsReplicated(t *testing.T) {
	for _, c := range []struct{ brokers, brokersDefault, configured, want int }{
		{brokers: 1, brokersDefault: 1, want: 1},
		{brokers: 2, brokersDefault: 1, want: 2},
		{brokers: 5, brokersDefault: 1, want: 3},
		{brokers: 5, brokersDefault: 4, want: 4},
		{brokers: 5, brokersDefault: 4, configured: 2, want: 2},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			r := newFixture(t, kfake.NumBrokers(c.brokers))
			r.defaultReplicas(int16(c.brokersDefault))
			admin := r.admin(fmt.Sprintf("%s\nkafka: {brokers: [%q], replication_factor: %d}", ordersRoute, r.KafkaBrokers()[0], c.configured))
			r.converge(admin)

			// skip and dlq redrive make a missing state topic themselves.
			settings := admin.env.Config.Kafka
			settings.StateTopic = "made-by-skip"
			store, err := state.Open(admin.env.Dialer, settings)
			rig.Must(t, err)
			defer store.Close()
			rig.Must(t, store.Create(t.Context()))

			listed, err := kafka.ListTopics(t.Context(), admin.env.Kafka)
			rig.Must(t, err)
			rig.Equal(t, "topics", len(listed.Topics), 4)
			for name, topic := range listed.Topics {
				rig.Equal(t, "replicas of "+name, topic.Partitions[0].Replicas, c.want)
				rig.Equal(t, "two must confirm a write to "+name, r.minInSync(admin, name) == "2", c.want >= 3)
			}
		})
	}
}
