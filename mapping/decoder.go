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
	// Unwrapped says that messages come as bare HTTP requests, whose headers may differ from one delivery to the next.
	Unwrapped bool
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
	// ChosenPartition is the one that a producer named through a client library, or nil.
	ChosenPartition *int32
	// Stamp is the schema's encoding, if Pub/Sub has noted one on a library's message. Any other's record has it as a header.
	Stamp []byte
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
	var w written
	var isWritten bool
	var stamp []byte
	if !bridged {
		w, isWritten = readWritten(&m, d.source)
		mark = marker{id: d.identify(&m, w, isWritten), path: d.source}
	}
	switch {
	case d.reshapes:
		partition := int32(-1)
		if bridged {
			partition = r.Partition
		}
		key := d.key(&m)
		if isWritten {
			key = d.writtenKey(&m, w)
		}
		r = d.reshape(&m, key, bridged || isWritten)
		r.Partition = partition
	case isWritten:
		r = d.fromWritten(&m, w)
		stamp, _ = m.attribute(StampName)
	case !bridged:
		r = d.fromPublished(&m)
	}
	r.Topic = d.config.KafkaTopic
	if mark.visited(d.destination) {
		err = ErrEcho
	} else {
		seal(&r, mark, d.destination)
	}
	return Decoded{Record: r, MessageID: m.id, OrderingKey: m.orderingKey, PublishTime: m.publishTime, ChosenPartition: w.partition, Stamp: stamp}, err
}

// identify returns the ferry_id of a message born in Pub/Sub.
func (d *Decoder) identify(m *message, w written, isWritten bool) []byte {
	if !isWritten || d.config.Unwrapped {
		return slices.Concat(d.idPrefix, m.id)
	}
	return w.appendID(append(make([]byte, 0, len(d.idPrefix)+nonceLen+1+checksumLen), d.idPrefix...), m)
}

// fromPublished translates any other message born in Pub/Sub.
func (d *Decoder) fromPublished(m *message) kgo.Record {
	r := kgo.Record{Key: d.key(m), Value: m.data, Partition: -1, Timestamp: d.timestamp(m)}
	r.Headers = make([]kgo.RecordHeader, 0, len(m.attributes)+1+markerHeaders)
	for _, a := range m.attributes {
		name := string(a.name)
		if name == nameTombstone && len(m.data) == 0 && bytes.Equal(a.value, flagSet) {
			r.Value = nil
			continue
		}
		if name == nameGoogleTrace {
			if _, taken := m.attribute(nameTrace); !taken {
				name = nameTrace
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
	found := unpack(m, x)
	r = found.Record
	if found.timestamp != nil {
		millis, err := strconv.ParseInt(string(found.timestamp), 10, 64)
		if err != nil {
			return r, mark, false
		}
		r.Timestamp = time.UnixMilli(millis)
	}
	r.Headers, ok = x.merge(r.Headers)
	if found.framing != nil {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: nameSchema, Value: found.framing})
	}
	return r, mark, ok
}

// unpacked is what a message's attributes say of its record. The headers are only the plain ones, sorted by name.
type unpacked struct {
	kgo.Record
	framing, timestamp []byte
}

func unpack(m *message, x extra) (u unpacked) {
	u.Record = kgo.Record{Key: x.key, Value: m.data, Partition: -1, Timestamp: time.UnixMilli(x.timestamp)}
	for _, a := range m.attributes {
		switch name := a.name; {
		case string(name) == nameTombstone && len(m.data) == 0:
			u.Value = nil
		case string(name) == nameSchema:
			u.framing = a.value
		case string(name) == nameOwnTime:
			u.timestamp = a.value
		case bytes.HasPrefix(name, []byte(ownPrefix)) || isGoogleAttribute(name):
		case x.bare || !isConnectorName(string(name)):
			if u.Headers == nil {
				u.Headers = make([]kgo.RecordHeader, 0, max(len(m.attributes)-7, 1)+markerHeaders)
			}
			u.Headers = append(u.Headers, kgo.RecordHeader{Key: string(name), Value: a.value})
		case string(name) == nameKey:
			u.Key = a.value
		case string(name) == namePartition:
			if partition, err := strconv.ParseInt(string(a.value), 10, 32); err == nil {
				u.Partition = int32(partition)
			}
		case string(name) == nameTimestamp:
			u.timestamp = a.value
		}
	}
	sortByName(u.Headers)
	return u
}

func readMarker(m *message, resource []byte) (mark marker, ok bool) {
	value, _ := m.attribute(nameVia)
	v, ok := parseVia(value)
	if !ok || !bytes.HasSuffix(v.path, resource) {
		return mark, false
	}
	mark.path = v.path
	mark.id, _ = m.attribute(nameID)
	_, mark.resend = m.attribute(nameResend)
	return mark, mark.id != nil && v.matches(messageChecksum(m))
}

func messageChecksum(m *message) checksum {
	sum := checksum(xxhash.Sum64(m.data))
	for _, a := range m.attributes {
		if string(a.name) != nameVia && !isGoogleAttribute(a.name) { // the service adds those
			sum.add(string(a.name), a.value)
		}
	}
	return sum
}

func isGoogleAttribute(name []byte) bool { return isGoogleName(string(name[:min(len(name), 4)])) }

func sortByName(headers []kgo.RecordHeader) {
	slices.SortFunc(headers, func(a, b kgo.RecordHeader) int { return strings.Compare(a.Key, b.Key) })
}
