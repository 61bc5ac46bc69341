package deadletter

import (
	"maps"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// forwardPrefix starts the attributes that Pub/Sub's dead-letter policy adds.
const forwardPrefix = "CloudPubSubDeadLetterSource"

// A Forward is a message that a subscription's dead-letter policy gave up on.
type Forward struct {
	// Original is the message as it was published, except that it has the copy's ID.
	Original *pubsubpb.PubsubMessage
	// Published is zero if Pub/Sub did not say. Original then has the copy's publish time.
	Published time.Time
	// Subscription is a short or a full name, and Project an ID, a number or empty.
	Subscription, Project string
	Attempts              int
	Detail                string
}

// ReadForward reports false for a message that no dead-letter policy forwarded.
func ReadForward(m *pubsubpb.PubsubMessage) (Forward, bool) {
	added := func(name string) string { return m.GetAttributes()[forwardPrefix+name] }
	f := Forward{Subscription: added("Subscription"), Project: added("SubscriptionProject"), Detail: added("DeliveryErrorMessage")}
	if f.Subscription == "" {
		return Forward{}, false
	}
	f.Original = &pubsubpb.PubsubMessage{
		Data: m.GetData(), Attributes: maps.Clone(m.GetAttributes()), OrderingKey: m.GetOrderingKey(),
		MessageId: m.GetMessageId(), PublishTime: m.GetPublishTime(),
	}
	maps.DeleteFunc(f.Original.Attributes, func(name, _ string) bool { return strings.HasPrefix(name, forwardPrefix) })
	if published, err := time.Parse(time.RFC3339Nano, added("TopicPublishTime")); err == nil {
		f.Published, f.Original.PublishTime = published, timestamppb.New(published)
	}
	if attempts, err := strconv.ParseInt(added("DeliveryCount"), 10, 32); err == nil {
		f.Attempts = int(attempts)
	}
	return f, true
}
