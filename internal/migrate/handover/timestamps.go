package handover

import (
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/mapping"
)

// KeepsEventTimes reports whether a message's record may take its timestamp from an attribute,
// which then says nothing of when it was published.
func (s Source) KeepsEventTimes() bool {
	return slices.ContainsFunc(s.Inbound, func(link config.Link) bool {
		return link.Route.Kafka.TimestampAttribute != "" || link.Route.Kafka.LiteEventTime
	})
}

// TimestampOf returns the timestamp that the first inbound link gives a message's record, or zero if it makes none.
func (s Source) TimestampOf(message *pubsubpb.PubsubMessage) time.Time {
	encoded, err := proto.Marshal(message)
	if err != nil {
		return time.Time{}
	}
	decoding := s.Inbound[0].DecoderConfig(s.ClusterID)
	decoding.PubSubTopic = s.PubSubTopic
	decoded, _ := mapping.NewDecoder(decoding).Decode(encoded)
	return decoded.Record.Timestamp
}
