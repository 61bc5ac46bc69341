package handover

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/mapping"
)

// Origin says how a Kafka record relates to its link's Pub/Sub topic.
type Origin int

// The origins of a record.
const (
	// BornHere was produced to this Kafka topic. Its ID holds its partition and offset.
	BornHere Origin = iota
	// BornElsewhere was written by another route, and has not been in the Pub/Sub topic before.
	BornElsewhere
	// FromPubSub was in the Pub/Sub topic first, so the bridge does not publish it. Kafka may hold several copies.
	FromPubSub
)

// A Record is a Kafka record without its content.
type Record struct {
	Partition int32
	Offset    int64
	// ID is its ferry_id. It is empty if Pub/Sub cannot hold the record.
	ID     string
	Origin Origin
	// Timestamp is the publish time of a message that was born in Pub/Sub, unless its link KeepsEventTimes.
	Timestamp time.Time
	// Droppable is a tombstone that the route leaves out if the Pub/Sub topic's schema refuses it.
	Droppable bool
}

// An Identifier tells which message is which record, by the bridge's own mapping, so that a marker
// which an application copied does not count. It is not safe for concurrent use.
type Identifier struct {
	schema  config.RouteSchema
	encoder *mapping.Encoder
	decoder *mapping.Decoder
	buffer  []byte
}

// NewIdentifier returns the identifier of a link.
func NewIdentifier(link Link) *Identifier {
	return &Identifier{
		schema:  link.Route.Schema,
		encoder: mapping.NewEncoder(link.Encoding()),
		// With no Kafka topic nothing is an echo, so every decoded record ends in its ID and its marker.
		decoder: mapping.NewDecoder(mapping.DecoderConfig{PubSubTopic: link.PubSubTopic, Unwrapped: link.Unwrapped()}),
	}
}

// Identify describes a record that was fetched from the link's Kafka topic.
func (i *Identifier) Identify(r *kgo.Record) Record {
	record := Record{Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp}
	data := r.Value
	if i.schema.Enabled() {
		data = nil // its size in Pub/Sub is another, and its ID does not depend on it
	}
	encoded, _, err := i.encoder.AppendUnframed(i.buffer[:0], r, data, nil)
	switch {
	case errors.Is(err, mapping.ErrEcho):
		record.ID, record.Origin = sealedID(r), FromPubSub
	case err == nil:
		i.buffer, record.ID = encoded, i.idOf(encoded)
		record.Droppable = r.Value == nil && i.schema.Tombstones == config.TombstonesDrop
		if _, _, bornHere := i.Position(record.ID); !bornHere {
			record.Origin = BornElsewhere
		}
	}
	return record
}

// Attributes returns those of a record's message, as far as Kafka tells them. It leaves out what a schema adds.
func (i *Identifier) Attributes(r *kgo.Record) map[string]string {
	var message pubsubpb.PubsubMessage
	if encoded, _, err := i.encoder.AppendUnframed(nil, r, []byte{0}, nil); err == nil && proto.Unmarshal(encoded, &message) == nil {
		return message.GetAttributes()
	}
	attributes := map[string]string{} // The record came from Pub/Sub, where its headers were attributes.
	for _, header := range r.Headers {
		attributes[header.Key] = string(header.Value)
	}
	return attributes
}

// Message returns the ID of a message in the link's Pub/Sub topic, which is the ID of its record in Kafka.
func (i *Identifier) Message(message *pubsubpb.PubsubMessage) string {
	encoded, err := proto.MarshalOptions{}.MarshalAppend(i.buffer[:0], message)
	if err != nil {
		return ""
	}
	i.buffer = encoded
	return i.idOf(encoded)
}

// Position reports where a record lies, if its ID says that it was born in the link's topic.
// That is not so if the log was cut back, and the offset has since been given to another record.
func (i *Identifier) Position(id string) (partition int32, offset int64, bornHere bool) {
	fields := strings.SplitN(id, ".", 4)
	if len(fields) < 4 {
		return 0, 0, false
	}
	// A field that is no number gives another ID below.
	number, _ := strconv.ParseUint(fields[2], 10, 31)
	at, _ := strconv.ParseUint(fields[3], 10, 63)
	var own [64]byte
	return int32(number), int64(at), id == string(i.encoder.AppendID(own[:0], int32(number), int64(at)))
}

func (i *Identifier) idOf(encoded []byte) string {
	decoded, err := i.decoder.Decode(encoded)
	if err != nil {
		return ""
	}
	return sealedID(&decoded.Record)
}

// sealedID returns the ID of a record whose last two headers are known to be its ID and an intact marker.
func sealedID(r *kgo.Record) string { return string(r.Headers[len(r.Headers)-2].Value) }

// Unwrapped reports whether the bridge may know a library's message by its message ID, and not by its nonce.
func (l Link) Unwrapped() bool {
	return slices.ContainsFunc(l.Inbound, func(link config.Link) bool { return link.Route.Unwrapped() })
}

// KeepsEventTimes reports whether a message's record may take its timestamp from an attribute,
// which then says nothing of when it was published.
func (l Link) KeepsEventTimes() bool {
	return slices.ContainsFunc(l.Inbound, func(link config.Link) bool {
		return link.Route.Kafka.TimestampAttribute != "" || link.Route.Kafka.LiteEventTime
	})
}

// TimestampOf returns the timestamp that the first inbound link gives a message's record, or zero if it makes none.
func (l Link) TimestampOf(message *pubsubpb.PubsubMessage) time.Time {
	encoded, err := proto.Marshal(message)
	if err != nil {
		return time.Time{}
	}
	decoding := l.Inbound[0].DecoderConfig(l.ClusterID)
	decoding.PubSubTopic = l.PubSubTopic
	decoded, _ := mapping.NewDecoder(decoding).Decode(encoded)
	return decoded.Record.Timestamp
}

// Earlier returns the earlier of two times, and takes the zero time for none.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
