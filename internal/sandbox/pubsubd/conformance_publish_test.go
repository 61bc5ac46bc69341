package pubsubd_test

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func withAttribute(key, value string) []*pubsubpb.PubsubMessage {
	return []*pubsubpb.PubsubMessage{{Attributes: map[string]string{key: value}}}
}

func withAttributes(count int) []*pubsubpb.PubsubMessage {
	attributes := map[string]string{}
	for i := range count {
		attributes["a"+strconv.Itoa(i)] = ""
	}
	return []*pubsubpb.PubsubMessage{{Attributes: attributes}}
}

// ofRequestSize returns one message that makes a request to topic exactly that large.
func ofRequestSize(topic string, size int) []*pubsubpb.PubsubMessage {
	message := &pubsubpb.PubsubMessage{Data: make([]byte, size)}
	request := &pubsubpb.PublishRequest{Topic: topic, Messages: []*pubsubpb.PubsubMessage{message}}
	message.Data = message.GetData()[proto.Size(request)-size:]
	return request.GetMessages()
}

// withBinaryKey goes round the client's own UTF-8 check.
func withBinaryKey() []*pubsubpb.PubsubMessage {
	message := &pubsubpb.PubsubMessage{Data: []byte("x")}
	message.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, 5, protowire.BytesType), "\xff"))
	return []*pubsubpb.PubsubMessage{message}
}

func TestConformancePublishLimits(t *testing.T) {
	r := conformanceService(t)
	topic := r.newTopic()
	refused := 0
	for _, c := range []struct {
		name     string
		messages []*pubsubpb.PubsubMessage
		want     codes.Code
	}{
		{"largest request", ofRequestSize(topic, 10_000_000), codes.OK},
		{"one byte more", ofRequestSize(topic, 10_000_001), codes.InvalidArgument},
		{"no message", nil, codes.InvalidArgument},
		{"1000 messages", messages("", slices.Repeat([]string{"x"}, 1000)...), codes.OK},
		{"1001 messages", messages("", slices.Repeat([]string{"x"}, 1001)...), codes.InvalidArgument},
		{"100 attributes", withAttributes(100), codes.OK},
		{"101 attributes", withAttributes(101), codes.InvalidArgument},
		{"longest attribute", withAttribute(strings.Repeat("é", 128), strings.Repeat("é", 512)), codes.OK},
		{"long attribute key", withAttribute(strings.Repeat("é", 128)+"x", ""), codes.InvalidArgument},
		{"long attribute value", withAttribute("a", strings.Repeat("é", 512)+"x"), codes.InvalidArgument},
		{"empty attribute key", withAttribute("", "x"), codes.InvalidArgument},
		{"goog prefix", withAttribute("gOOg-x", "x"), codes.InvalidArgument},
		{"googclient prefix", withAttribute("googclient_deliveryattempt", "1"), codes.InvalidArgument},
		{"empty message", messages("", ""), codes.InvalidArgument},
		{"only an ordering key", messages("k", ""), codes.InvalidArgument},
		{"longest ordering key", messages(strings.Repeat("k", 1024), "x"), codes.OK},
		{"long ordering key", messages(strings.Repeat("k", 1025), "x"), codes.InvalidArgument},
		{"binary ordering key", withBinaryKey(), codes.InvalidArgument},
		{"two keys", append(messages("a", "x"), messages("b", "x")...), codes.FailedPrecondition},
		{"key and no key", append(messages("a", "x"), messages("", "x")...), codes.FailedPrecondition},
	} {
		_, err := r.topics.Publish(r.ctx, &pubsubpb.PublishRequest{Topic: topic, Messages: c.messages}, noRetry)
		wantCode(t, c.name, err, c.want)
		if c.want != codes.OK {
			refused++
		}
	}
	wantCode(t, "missing topic", r.tryPublish(r.newName("topics"), "", "x"), codes.NotFound)
	if r.server != nil {
		rig.Equal(t, "violations counted", r.server.ViolationCount(), refused)
		rig.Equal(t, "violations listed", len(r.server.Violations()), refused)
	}
}

func TestConformancePublishIsAllOrNothing(t *testing.T) {
	r := conformanceService(t)
	topic, subscription := r.newPair()
	wantCode(t, "publish", r.tryPublish(topic, "k", "good", ""), codes.InvalidArgument)
	r.publish(topic, "k", "later")
	wantData(t, r.pull(subscription, 1), "later")
}

func TestConformanceMessageArrivesWhole(t *testing.T) {
	r := conformanceService(t)
	topic, subscription := r.newPair()
	sent := &pubsubpb.PubsubMessage{
		Data: []byte{0, 0xff}, OrderingKey: "k", Attributes: map[string]string{"é": "", "b": "c"}, MessageId: "forged",
	}
	response, err := r.topics.Publish(r.ctx, &pubsubpb.PublishRequest{Topic: topic, Messages: []*pubsubpb.PubsubMessage{sent}},
		gax.WithGRPCOptions(grpc.UseCompressor("gzip")))
	rig.Must(t, err)
	received := r.pull(subscription, 1)[0]
	got := received.GetMessage()
	rig.Equal(t, "data", string(got.GetData()), string(sent.GetData()))
	rig.Equal(t, "ordering key", got.GetOrderingKey(), "k")
	rig.Equal(t, "same attributes", maps.Equal(got.GetAttributes(), sent.GetAttributes()), true)
	rig.Equal(t, "ID", got.GetMessageId(), response.GetMessageIds()[0])
	rig.Equal(t, "has a publish time", got.GetPublishTime().GetSeconds() > 0, true)
	rig.Equal(t, "attempt without a dead-letter policy", received.GetDeliveryAttempt(), 0)
}

func TestConformanceSubscriptionGetsOnlyLaterMessages(t *testing.T) {
	r := conformanceService(t)
	topic := r.newTopic()
	r.publish(topic, "k", "before")
	first := r.newSubscription(&pubsubpb.Subscription{Topic: topic, EnableMessageOrdering: true})
	second := r.newSubscription(&pubsubpb.Subscription{Topic: topic, EnableMessageOrdering: true})
	r.publish(topic, "k", "after")
	for _, subscription := range []string{first, second} {
		received := r.pull(subscription, 1)
		wantData(t, received, "after")
		r.ack(subscription, received...)
	}
}
