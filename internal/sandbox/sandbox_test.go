package sandbox_test

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestKafkaClientProduces(t *testing.T) {
	r := rig.New(t)
	rig.Must(t, r.CreateKafkaTopic("orders", 3))
	r.Produce(&kgo.Record{Topic: "orders", Value: []byte("x")})
	rig.Equal(t, "partitions", len(r.Kafka.PartitionInfos("orders")), 3)
}

func TestGoogleClientLibraryKeepsOrder(t *testing.T) {
	box := rig.New(t)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Timeout)
	defer cancel()
	rig.Must(t, box.CreatePubSubTopic("orders"))
	rig.Must(t, box.CreateSubscription("billing", "orders"))
	client, err := pubsub.NewClient(ctx, sandbox.Project)
	rig.Must(t, err)
	defer client.Close()

	publisher := client.Publisher("orders")
	publisher.EnableMessageOrdering = true
	publisher.PublishSettings.EnableCompression = true
	var sent []string
	for i := range 2500 {
		sent = append(sent, strconv.Itoa(i))
		publisher.Publish(ctx, &pubsub.Message{Data: []byte(sent[i]), OrderingKey: "k"})
	}
	publisher.Stop()

	receiving, stop := context.WithCancel(ctx)
	defer stop()
	var got []string // callbacks of one key run one at a time
	rig.Must(t, client.Subscriber("billing").Receive(receiving, func(_ context.Context, message *pubsub.Message) {
		got = append(got, string(message.Data))
		message.Ack()
		if len(got) == len(sent) {
			stop()
		}
	}))
	if !slices.Equal(got, sent) {
		t.Errorf("received %d of %d messages, or not in order", len(got), len(sent))
	}
	if backlog := box.PubSub.Backlog(sandbox.SubscriptionName("billing")); backlog != 0 {
		t.Errorf("%d messages are left", backlog)
	}
	if violations := box.PubSub.Violations(); len(violations) > 0 {
		t.Errorf("violations: %v", violations)
	}
}
