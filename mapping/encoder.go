package mapping

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

// ErrTooLarge reports a record that no publish request can hold.
var ErrTooLarge = errors.New("with its attributes it is over Pub/Sub's limit of 10,000,000 bytes a request")

// EncoderConfig describes one Kafka topic on its way to one Pub/Sub topic.
type EncoderConfig struct {
	ClusterID  string
	KafkaTopic string
	TopicID    [16]byte
	// Generations are by partition. Most topics have none.
	Generations map[int32]Generations
	// PubSubTopic is the full name, projects/P/topics/T.
	PubSubTopic string
	Ordering    Ordering
	Lanes       int
	// OmitMetadata leaves out the four kafka.* attributes. The timestamp travels as ferry_timestamp.
	OmitMetadata bool
	// OmitHeaders drops the records' headers.
	OmitHeaders bool
	// Resend adds ferry_resend to every message.
	Resend bool
	// BrokerTime says that the broker chose the timestamps, for records that do not come straight from a fetch.
	BrokerTime bool
}

// An Encoder turns Kafka records into Pub/Sub messages. It is safe for concurrent use.
type Encoder struct {
	config              EncoderConfig
	topic               []byte
	source, destination []byte
	maxMessage          int
	// idPrefix starts an identity, unless the record is in one of the generations, which have their own.
	idPrefix           []byte
	generationPrefixes map[[16]byte][]byte
}

// NewEncoder returns the encoder for config.
func NewEncoder(config EncoderConfig) *Encoder {
	source := kafkaDigest(config.ClusterID, config.KafkaTopic)
	idPrefix := func(id [16]byte) []byte {
		origin := source // brokers before 2.8 have no topic IDs
		if id != [16]byte{} {
			origin = digest(string(id[:]))
		}
		return slices.Concat([]byte("k."), origin, []byte("."))
	}
	generationPrefixes := map[[16]byte][]byte{}
	for _, generations := range config.Generations {
		for _, g := range generations {
			generationPrefixes[g.ID] = idPrefix(g.ID)
		}
	}
	config.Lanes = max(config.Lanes, 1)
	const messageFraming = 5
	return &Encoder{
		config:      config,
		topic:       []byte(config.KafkaTopic),
		source:      source,
		destination: digest(config.PubSubTopic),
		maxMessage:  rawproto.MaxPublishBytes - len(rawproto.AppendBytes(nil, 1, []byte(config.PubSubTopic))) - messageFraming,
		idPrefix:    idPrefix(config.TopicID), generationPrefixes: generationPrefixes,
	}
}

// TopicIDAt returns the ID that stands for the topic in the identity of the record at an offset.
func (e *Encoder) TopicIDAt(partition int32, offset int64) [16]byte {
	generations := e.config.Generations[partition]
	if i := generations.indexOf(offset); i >= 0 {
		return generations[i].ID
	}
	return e.config.TopicID
}

// AppendID appends the ferry_id of the record that was born at an offset.
func (e *Encoder) AppendID(dst []byte, partition int32, offset int64) []byte {
	prefix := e.idPrefix
	if len(e.generationPrefixes) > 0 {
		if own, ok := e.generationPrefixes[e.TopicIDAt(partition, offset)]; ok {
			prefix = own
		}
	}
	dst = strconv.AppendInt(append(dst, prefix...), int64(partition), 10)
	return strconv.AppendInt(append(dst, '.'), offset, 10)
}

// Append appends the record to dst as an encoded google.pubsub.v1.PubsubMessage, and returns the
// part of the result that is its ordering key. The error is ErrEcho, ErrTooLarge or ErrTooManyHeaders.
func (e *Encoder) Append(dst []byte, r *kgo.Record) (out, orderingKey []byte, err error) {
	return e.AppendUnframed(dst, r, r.Value, nil)
}

// AppendUnframed is Append for a value that has been taken out of a schema registry's framing.
// Data stands for the value, and framing, unless it is nil, travels as ferry_schema.
func (e *Encoder) AppendUnframed(dst []byte, r *kgo.Record, data, framing []byte) (out, orderingKey []byte, err error) {
	headers, m, sealed := e.unseal(r)
	var scratch [128]byte
	if !sealed {
		headers, m = r.Headers, marker{id: e.AppendID(scratch[:0], r.Partition, r.Offset), path: e.source}
	} else if m.visited(e.destination) {
		return dst, nil, ErrEcho
	}
	if len(data) > e.maxMessage {
		return dst, nil, ErrTooLarge
	}

	w := messageWriter{buf: dst, sum: checksum(xxhash.Sum64(data))}
	if len(data) > 0 {
		w.buf = rawproto.AppendBytes(w.buf, fieldData, data)
	}
	w.attribute(nameID, m.id)
	slots := maxAttributes - 2
	if m.resend || e.config.Resend {
		w.attribute(nameResend, flagSet)
		slots--
	}
	if r.Value == nil {
		w.attribute(nameTombstone, flagSet)
		slots--
	}
	if framing != nil {
		w.attribute(nameSchema, framing)
		slots--
	}
	if err := e.writeKeyAndHeaders(&w, r, headers, m.bornInPubSub(), slots); err != nil {
		return dst, nil, err
	}
	w.attribute(nameVia, appendVia(scratch[:0], m.path, e.destination, w.sum))

	key := e.orderingKey(scratch[:0], r, headers, m)
	if len(key) > 0 {
		w.buf = rawproto.AppendBytes(w.buf, fieldOrderingKey, key)
	}
	if len(w.buf)-len(dst) > e.maxMessage {
		return dst, nil, ErrTooLarge
	}
	return w.buf, w.buf[len(w.buf)-len(key):], nil
}

// IsEcho reports whether Append would return ErrEcho.
func (e *Encoder) IsEcho(r *kgo.Record) bool {
	_, m, sealed := e.unseal(r)
	return sealed && m.visited(e.destination)
}

// unseal accepts a marker only if its last hop is the encoder's Kafka topic. Any other was copied there.
func (e *Encoder) unseal(r *kgo.Record) (headers []kgo.RecordHeader, m marker, ok bool) {
	headers, m, ok = unseal(r, e.config.BrokerTime || r.Attrs.TimestampType() == 1)
	return headers, m, ok && bytes.HasSuffix(m.path, e.source)
}

func (e *Encoder) writeKeyAndHeaders(w *messageWriter, r *kgo.Record, headers []kgo.RecordHeader, bornInPubSub bool, slots int) error {
	if e.config.OmitHeaders {
		headers = nil
	}
	// A message born in Pub/Sub gets its own attributes back, even those named like the connector's.
	bare := bornInPubSub && slices.ContainsFunc(headers, func(h kgo.RecordHeader) bool { return isConnectorName(h.Key) })
	var extra []byte
	if r.Key != nil {
		if !bare && isText(r.Key, maxAttributeValue) {
			w.attribute(nameKey, r.Key)
			slots--
		} else {
			extra = rawproto.AppendBytes(extra, extraKey, r.Key)
		}
	}
	var number [20]byte
	switch {
	case bare:
		extra = rawproto.AppendVarint(extra, extraTimestamp, uint64(millisOf(r)))
	case e.config.OmitMetadata:
		w.attribute(nameOwnTime, strconv.AppendInt(number[:0], millisOf(r), 10))
		slots--
	default:
		w.attribute(nameTopic, e.topic)
		w.attribute(namePartition, strconv.AppendInt(number[:0], int64(r.Partition), 10))
		w.attribute(nameOffset, strconv.AppendInt(number[:0], r.Offset, 10))
		w.attribute(nameTimestamp, strconv.AppendInt(number[:0], millisOf(r), 10))
		slots -= 4
	}
	return w.writeHeaders(headers, extra, bare, slots)
}

func (w *messageWriter) writeHeaders(headers []kgo.RecordHeader, extra []byte, bare bool, slots int) error {
	if extra != nil || len(headers) > slots || !allPlain(headers) {
		return w.packHeaders(headers, extra, bare, slots)
	}
	for _, h := range headers {
		w.attribute(h.Key, h.Value)
	}
	return nil
}

func (e *Encoder) orderingKey(scratch []byte, r *kgo.Record, headers []kgo.RecordHeader, m marker) []byte {
	switch e.config.Ordering {
	case OrderNone:
		return nil
	case OrderByPartitionNumber:
		return strconv.AppendInt(scratch, int64(r.Partition), 10)
	case OrderByPartition, OrderByLanes:
		key := strconv.AppendInt(append(append(scratch, e.topic...), '/'), int64(r.Partition), 10)
		if e.config.Ordering == OrderByPartition {
			return key
		}
		// The hash must differ from every partitioner's. Otherwise the keys of one partition would fall into only a few lanes.
		return strconv.AppendUint(append(key, '/'), xxhash.Sum64(r.Key)%uint64(e.config.Lanes), 10)
	}
	key := r.Key
	if n := len(headers); m.bornInPubSub() && n > 0 && headers[n-1].Key == nameOrderingKey {
		key = headers[n-1].Value
	}
	if key == nil || len(key) > 0 && isText(key, maxOrderingKey) {
		return key
	}
	sum := sha256.Sum256(key)
	return base64URL.AppendEncode(append(scratch, ownPrefix...), sum[:16])
}

// Record is the inverse of Append: it returns the key, value, headers and timestamp
// of the record that a message was made from, less any headers that were omitted. The record points into the message.
func (e *Encoder) Record(encoded []byte) (kgo.Record, error) {
	m, err := parseMessage(encoded, nil)
	if err != nil {
		return kgo.Record{}, err
	}
	r, mark, ok := restore(&m, e.destination)
	if !ok {
		return kgo.Record{}, errors.New("the message was not made by this encoder")
	}
	if earlier := len(mark.path) - 2*digestLen; earlier > 0 {
		mark.path = mark.path[:earlier]
		seal(&r, mark, e.source)
	}
	return r, nil
}
