package mapping

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

// markerHeaders is the room that a decoded record keeps for what seal appends.
const markerHeaders = 2

var attributeScratch = sync.Pool{New: func() any { return new([16]attribute) }}

// DecoderConfig describes one Pub/Sub topic on its way to one Kafka topic.
type DecoderConfig struct {
	// PubSubTopic is the full name, projects/P/topics/T.
	PubSubTopic  string
	ClusterID    string
	KafkaTopic   string
	Key          KeySource
	KeyAttribute string
	// TimestampAttribute names an attribute that holds epoch milliseconds.
	TimestampAttribute string
	// LiteEventTime takes the timestamp from the attributes in which Pub/Sub Lite's clients put the event time.
	LiteEventTime bool
	Shape         Shape
}

// A Decoder turns Pub/Sub messages into Kafka records. It is safe for concurrent use.
type Decoder struct {
	config              DecoderConfig
	source, destination []byte
	idPrefix            []byte
	reshapes            bool
}

// Decoded is a message as a Kafka record. It points into the bytes that it was decoded from.
type Decoded struct {
	// Record has its topic, key, value, headers and timestamp set.
	// Its Partition is the one that it was read from in Kafka, or -1.
	Record      kgo.Record
	MessageID   []byte
	OrderingKey []byte
	PublishTime time.Time
}

// NewDecoder returns the decoder for config.
func NewDecoder(config DecoderConfig) *Decoder {
	source := digest(config.PubSubTopic)
	return &Decoder{
		config:      config,
		source:      source,
		destination: kafkaDigest(config.ClusterID, config.KafkaTopic),
		idPrefix:    slices.Concat([]byte("p."), source, []byte(".")),
		reshapes:    config.Shape.Reshapes(),
	}
}

// Decode translates an encoded google.pubsub.v1.PubsubMessage. Whatever its attributes say, the
// only errors are ErrEcho, which comes with the record, and bytes that are not protobuf.
func (d *Decoder) Decode(encoded []byte) (Decoded, error) {
	scratch := attributeScratch.Get().(*[16]attribute)
	defer func() {
		clear(scratch[:])
		attributeScratch.Put(scratch)
	}()
	m, err := parseMessage(encoded, scratch[:0])
	if err != nil {
		return Decoded{}, err
	}
	r, mark, bridged := restore(&m, d.source)
	if !bridged {
		mark = marker{id: slices.Concat(d.idPrefix, m.id), path: d.source}
	}
	switch {
	case d.reshapes:
		partition := int32(-1)
		if bridged {
			partition = r.Partition
		}
		r = d.reshape(&m, bridged)
		r.Partition = partition
	case !bridged:
		r = d.fromPublished(&m)
	}
	r.Topic = d.config.KafkaTopic
	if mark.visited(d.destination) {
		err = ErrEcho
	} else {
		seal(&r, mark, d.destination)
	}
	return Decoded{Record: r, MessageID: m.id, OrderingKey: m.orderingKey, PublishTime: m.publishTime}, err
}

// fromPublished translates a message born in Pub/Sub.
func (d *Decoder) fromPublished(m *message) kgo.Record {
	r := kgo.Record{Key: d.key(m), Value: m.data, Partition: -1, Timestamp: d.timestamp(m)}
	r.Headers = make([]kgo.RecordHeader, 0, len(m.attributes)+1+markerHeaders)
	for _, a := range m.attributes {
		name := string(a.name)
		if name == nameTombstone && len(m.data) == 0 && bytes.Equal(a.value, flagSet) {
			r.Value = nil
			continue
		}
		if name == "googclient_traceparent" {
			if _, taken := m.attribute("traceparent"); !taken {
				name = "traceparent"
			}
		}
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: a.value})
	}
	sortByName(r.Headers)
	noteOrderingKey(&r, m)
	return r
}

func (d *Decoder) key(m *message) []byte {
	switch source := d.config.Key; {
	case source == KeyNone:
		return nil
	case source == KeyFromAttribute:
		key, _ := m.attribute(d.config.KeyAttribute)
		return key
	case len(m.orderingKey) > 0:
		return m.orderingKey
	case source == KeyFromOrderingKeyOrEmpty:
		return []byte{}
	default:
		return nil
	}
}

// noteOrderingKey adds the ordering key as a header, unless it is the record's key.
func noteOrderingKey(r *kgo.Record, m *message) {
	if len(m.orderingKey) > 0 && !bytes.Equal(r.Key, m.orderingKey) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: nameOrderingKey, Value: m.orderingKey})
	}
}

// restore gives back the record that an Encoder wrote to resource.
// It reports false for any other message, including one that has changed since.
func restore(m *message, resource []byte) (r kgo.Record, mark marker, ok bool) {
	mark, ok = readMarker(m, resource)
	if !ok {
		return r, mark, false
	}
	x, ok := parseExtra(m)
	if !ok {
		return r, mark, false
	}
	r = kgo.Record{Key: x.key, Value: m.data, Partition: -1, Timestamp: time.UnixMilli(x.timestamp)}
	var plain []kgo.RecordHeader
	var framing, timestamp []byte
	for _, a := range m.attributes {
		switch name := a.name; {
		case string(name) == nameTombstone && len(m.data) == 0:
			r.Value = nil
		case string(name) == nameSchema:
			framing = a.value
		case string(name) == nameOwnTime:
			timestamp = a.value
		case bytes.HasPrefix(name, []byte(ownPrefix)) || isGoogleAttribute(name):
		case x.bare || !isConnectorName(string(name)):
			if plain == nil {
				plain = make([]kgo.RecordHeader, 0, max(len(m.attributes)-7, 1)+markerHeaders)
			}
			plain = append(plain, kgo.RecordHeader{Key: string(name), Value: a.value})
		case string(name) == nameKey:
			r.Key = a.value
		case string(name) == namePartition:
			if partition, err := strconv.ParseInt(string(a.value), 10, 32); err == nil {
				r.Partition = int32(partition)
			}
		case string(name) == nameTimestamp:
			timestamp = a.value
		}
	}
	if timestamp != nil {
		millis, err := strconv.ParseInt(string(timestamp), 10, 64)
		if err != nil {
			return r, mark, false
		}
		r.Timestamp = time.UnixMilli(millis)
	}
	sortByName(plain)
	r.Headers, ok = x.merge(plain)
	if framing != nil {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: nameSchema, Value: framing})
	}
	return r, mark, ok
}

func readMarker(m *message, resource []byte) (mark marker, ok bool) {
	value, _ := m.attribute(nameVia)
	v, ok := parseVia(value)
	if !ok || !bytes.HasSuffix(v.path, resource) {
		return mark, false
	}
	sum := checksum(xxhash.Sum64(m.data))
	for _, a := range m.attributes {
		switch {
		case string(a.name) == nameVia || isGoogleAttribute(a.name): // the service adds those
			continue
		case string(a.name) == nameID:
			mark.id = a.value
		case string(a.name) == nameResend:
			mark.resend = true
		}
		sum.add(string(a.name), a.value)
	}
	mark.path = v.path
	return mark, mark.id != nil && v.matches(sum)
}

func isGoogleAttribute(name []byte) bool { return isGoogleName(string(name[:min(len(name), 4)])) }

func sortByName(headers []kgo.RecordHeader) {
	slices.SortFunc(headers, func(a, b kgo.RecordHeader) int { return strings.Compare(a.Key, b.Key) })
}
