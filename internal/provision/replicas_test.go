package provision

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/store/state"
)

// defaultReplicas stands in for default.replication.factor, which kfake ignores.
func (r *rig) defaultReplicas(replicas int16) {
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

func (r *rig) minInSync(admin *Admin, topic string) string {
	described, err := kadm.NewClient(admin.kafka).DescribeTopicConfigs(r.t.Context(), topic)
	check(r.t, err)
	for _, setting := range described[0].Configs {
		if setting.Key == "min.insync.replicas" {
			return setting.MaybeValue()
		}
	}
	return ""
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
			r := newRig(t, kfake.NumBrokers(c.brokers))
			r.defaultReplicas(int16(c.brokersDefault))
			admin := r.admin(fmt.Sprintf("%s\nkafka: {brokers: [%q], replication_factor: %d}", ordersRoute, r.KafkaBrokers()[0], c.configured))
			r.converge(admin)

			// skip and dlq redrive make a missing state topic themselves.
			settings := admin.cfg.Kafka
			settings.StateTopic = "made-by-skip"
			store, err := state.Open(admin.dialer, settings)
			check(t, err)
			defer store.Close()
			check(t, store.Create(t.Context()))

			topics, err := admin.metadata(t.Context(), nil)
			check(t, err)
			wantEqual(t, "topics", len(topics), 4)
			for name, topic := range topics {
				wantEqual(t, "replicas of "+name, len(topic.Partitions[0].Replicas), c.want)
				wantEqual(t, "two must confirm a write to "+name, r.minInSync(admin, name) == "2", c.want >= 3)
			}
		})
	}
}
