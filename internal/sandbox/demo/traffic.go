package demo

import (
	"context"
	"errors"
	"fmt"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/topicferry/topicferry/internal/sandbox"
)

const (
	// PerSide is how many orders are written to each side.
	PerSide   = 1000
	customers = 20
)

// An Order is a record as an application on either side sees it.
type Order struct {
	Key string `json:"key"`
	// Value is empty for a tombstone.
	Value     string `json:"value"`
	Tombstone bool   `json:"tombstone,omitempty"`
	// App is a header in Kafka, and an attribute in Pub/Sub.
	App string `json:"app"`
}

// orders ends with a tombstone. Both apps use the same keys, so order must hold across the producer's move.
func orders(app string) []Order {
	all := make([]Order, PerSide)
	for i := range all {
		all[i] = Order{Key: fmt.Sprintf("customer-%02d", i%customers), Value: fmt.Sprintf(`{"order":%d,"cents":%d}`, i+1, 499+i*37%9000), App: app}
	}
	all[PerSide-1].Value, all[PerSide-1].Tombstone = "", true
	return all
}

// clients are an application's: they share nothing with the bridge.
type clients struct {
	brokers kgo.Opt
	kafka   *kgo.Client
	admin   *kadm.Client
	pubsub  *grpc.ClientConn
}

func (s *Servers) connect() (*clients, error) {
	pubsub, err := grpc.NewClient(s.PubSubAddr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	brokers := kgo.SeedBrokers(s.KafkaBrokers()...)
	kafka, err := kgo.NewClient(brokers, kgo.DefaultProduceTopic(Topic))
	if err != nil {
		_ = pubsub.Close() // it has not connected yet
		return nil, err
	}
	return &clients{brokers: brokers, kafka: kafka, admin: kadm.NewClient(kafka), pubsub: pubsub}, nil
}

func (c *clients) close() {
	c.kafka.Close()
	_ = c.pubsub.Close() // fails only when closed twice
}

func (c *clients) produce(ctx context.Context, orders []Order) error {
	var records []*kgo.Record
	for _, o := range orders {
		r := &kgo.Record{Key: []byte(o.Key), Headers: []kgo.RecordHeader{{Key: "app", Value: []byte(o.App)}}}
		if !o.Tombstone {
			r.Value = []byte(o.Value)
		}
		records = append(records, r)
	}
	return c.kafka.ProduceSync(ctx, records...).FirstErr()
}

func (c *clients) publish(ctx context.Context, orders []Order) error {
	for _, o := range orders {
		m := &pubsubpb.PubsubMessage{OrderingKey: o.Key, Data: []byte(o.Value), Attributes: map[string]string{"app": o.App}}
		if o.Tombstone {
			m.Attributes["ferry_tombstone"] = "1"
		}
		request := &pubsubpb.PublishRequest{Topic: sandbox.TopicName(Topic), Messages: []*pubsubpb.PubsubMessage{m}}
		if _, err := pubsubpb.NewPublisherClient(c.pubsub).Publish(ctx, request); err != nil {
			return err
		}
	}
	return nil
}

// join starts a member of a group, which stays in it until it is closed.
func (c *clients) join(group string) (*kgo.Client, error) {
	return kgo.NewClient(c.brokers, kgo.ConsumerGroup(group), kgo.ConsumeTopics(Topic), kgo.DisableAutoCommit())
}

// catchUp joins a group, consumes all that it has not read, and leaves.
func (c *clients) catchUp(ctx context.Context, group string) ([]Order, error) {
	count, err := c.unread(ctx, group)
	if err != nil {
		return nil, err
	}
	member, err := c.join(group)
	if err != nil {
		return nil, err
	}
	defer member.Close()
	return consume(ctx, member, count)
}

// consume reads and commits so many records.
func consume(ctx context.Context, member *kgo.Client, count int) (seen []Order, err error) {
	for len(seen) < count {
		fetches := member.PollRecords(ctx, count-len(seen))
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("read Kafka: %w", err)
		}
		for r := range fetches.RecordsAll() {
			o := Order{Key: string(r.Key), Value: string(r.Value), Tombstone: r.Value == nil}
			for _, h := range r.Headers {
				if h.Key == "app" {
					o.App = string(h.Value)
				}
			}
			seen = append(seen, o)
		}
	}
	return seen, member.CommitUncommittedOffsets(ctx)
}

// unread counts the records from a group's offsets on.
func (c *clients) unread(ctx context.Context, group string) (count int, err error) {
	committed, err := c.admin.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return 0, err
	}
	ends, err := c.admin.ListEndOffsets(ctx, Topic)
	for partition, end := range ends[Topic] {
		count += int(end.Offset - max(committed[Topic][partition].At, 0))
	}
	return count, err
}

// pull returns and acks some of what a subscription has.
func (c *clients) pull(ctx context.Context, subscription string) (seen []Order, err error) {
	client, name := pubsubpb.NewSubscriberClient(c.pubsub), sandbox.SubscriptionName(subscription)
	response, err := client.Pull(ctx, &pubsubpb.PullRequest{Subscription: name, MaxMessages: 1000})
	if len(response.GetReceivedMessages()) == 0 {
		return nil, err
	}
	ack := &pubsubpb.AcknowledgeRequest{Subscription: name}
	for _, received := range response.GetReceivedMessages() {
		m := received.GetMessage()
		seen = append(seen, Order{Key: m.GetOrderingKey(), Value: string(m.GetData()), Tombstone: m.GetAttributes()["ferry_tombstone"] == "1", App: m.GetAttributes()["app"]})
		ack.AckIds = append(ack.AckIds, received.GetAckId())
	}
	_, err = client.Acknowledge(ctx, ack)
	return seen, err
}
