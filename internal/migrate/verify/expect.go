package verify

import (
	"slices"
	"strings"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/mapping"
)

// shaperOf returns the bridge's own decoder for a route that reshapes records or reads event times, and otherwise nil.
// Those settings imitate other programs, and a second imitation would prove little.
func shaperOf(link config.Link) *mapping.Decoder {
	decoding := link.DecoderConfig("")
	if !decoding.Shape.Reshapes() && decoding.TimestampAttribute == "" && !decoding.LiteEventTime {
		return nil
	}
	decoding.KafkaTopic = "" // so that nothing is an echo
	return mapping.NewDecoder(decoding)
}

// expect returns the record that a leg should make of a message, short of any schema's framing.
// The argument restored is what readMessage made of the message.
func (leg *leg) expect(m *pubsubpb.PubsubMessage, restored content, mark marker) content {
	route, c := leg.link.Route, restored
	if !mark.intact && mark.written == nil {
		if leg.unwrapped {
			m = lowered(m)
		}
		c = adopt(m, route)
	}
	if c.note != "" && !route.Schema.Enabled() {
		c.headers = append(slices.Clip(c.headers), kgo.RecordHeader{Key: nameSchema, Value: []byte(c.note)})
	}
	if leg.shaper == nil {
		return c
	}
	encoded, _ := proto.Marshal(m) // it has just been unmarshalled
	decoded, _ := leg.shaper.Decode(encoded)
	r := &decoded.Record
	if !route.Kafka.Shape().Reshapes() {
		c.millis = r.Timestamp.UnixMilli()
		return c
	}
	marker := 2
	if mark.resent {
		marker++
	}
	return content{key: r.Key, value: r.Value, headers: r.Headers[:len(r.Headers)-marker], millis: r.Timestamp.UnixMilli()}
}

// lowered returns the message with its attribute names in lower case, as they are after a push over HTTP.
func lowered(m *pubsubpb.PubsubMessage) *pubsubpb.PubsubMessage {
	attributes := make(map[string]string, len(m.GetAttributes()))
	for name, value := range m.GetAttributes() {
		attributes[strings.ToLower(name)] = value
	}
	return &pubsubpb.PubsubMessage{
		Data: m.GetData(), Attributes: attributes, OrderingKey: m.GetOrderingKey(), MessageId: m.GetMessageId(), PublishTime: m.GetPublishTime(),
	}
}

// compared leaves out the headers that a leg does not promise to carry. HTTP and proxies add and
// drop some of an unwrapped message's, and only a marker could show that they did not.
func (p *pairing) compared(c content, leg *leg, id string) content {
	if leg.direction == config.ToPubSub && leg.link.Route.PubSub.OmitHeaders || leg.unwrapped && strings.HasPrefix(id, "p."+p.hop+".") {
		c.headers = nil
	}
	return c
}

// voidedID returns the ID of a marker that was written to a topic, and has reached Kafka as ordinary headers.
func voidedID(c content, topic string) (id string) {
	var path string
	for _, h := range c.headers {
		switch h.Key {
		case nameID:
			id = string(h.Value)
		case nameVia:
			path, _, _ = splitVia(string(h.Value), topic)
		}
	}
	if path == "" {
		return ""
	}
	return id
}
