package main

import (
	"context"
	"flag"
	"fmt"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

var synchronous = flag.Bool("pull", false, "receive with Pull calls instead of a stream")

// pullers hold as many messages as the streaming baseline may.
const pullers = maxReceiving / 1000

// pullToKafka keeps a key's order, since Pub/Sub gives out its next messages only once the last are acked.
func pullToKafka(ctx context.Context, client *pubsub.Client, producer *kgo.Client, subscription string) error {
	group, ctx := errgroup.WithContext(ctx)
	for range pullers {
		group.Go(func() (err error) {
			for err == nil {
				err = pullOnce(ctx, client, producer, subscription)
			}
			return err
		})
	}
	return group.Wait()
}

func pullOnce(ctx context.Context, client *pubsub.Client, producer *kgo.Client, subscription string) error {
	response, err := client.SubscriptionAdminClient.Pull(ctx, &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: 1000})
	received := response.GetReceivedMessages()
	if len(received) == 0 {
		return err
	}
	records, ackIDs := make([]*kgo.Record, len(received)), make([]string, len(received))
	for i, one := range received {
		m := one.GetMessage()
		records[i], ackIDs[i] = record(&pubsub.Message{
			ID: m.GetMessageId(), Data: m.GetData(), Attributes: m.GetAttributes(), OrderingKey: m.GetOrderingKey(), PublishTime: m.GetPublishTime().AsTime(),
		}), one.GetAckId()
	}
	if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("produce: %w", err)
	}
	return client.SubscriptionAdminClient.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: subscription, AckIds: ackIDs})
}
