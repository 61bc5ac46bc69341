package ferry

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2"
)

// A Header is one of a record's. Names may repeat, and a nil Value is null.
type Header struct {
	Name  string
	Value []byte
}

// A Record is what a Kafka consumer would have got.
type Record struct {
	// Key and Value are nil if they are null. A null value is a tombstone.
	Key, Value []byte
	Headers    []Header
	// Timestamp is Kafka's, or the publish time of a record born in Pub/Sub.
	Timestamp time.Time
	// ID is the same on every copy of the record, and no other record has it.
	ID string
	// Resent says that an operator has sent the record again, so it may come after newer ones of its key.
	Resent bool
	// SchemaID is the registry's ID or GUID of the writer's schema, if the bridge took the value out of its framing.
	SchemaID string

	messageID, orderingKey string
}

const (
	// forwardedPrefix starts the attributes that a subscription's dead-letter policy adds.
	forwardedPrefix = "CloudPubSubDeadLetterSource"
	nameGoogleTrace = "googclient_traceparent"
	nameTrace       = "traceparent"
)

var (
	viaForm    = regexp.MustCompile(`^1\.(?:[\w-]{8})+([\w-]{8})\.([\w-]{11})$`)
	recordForm = regexp.MustCompile(`^1\.([\w-]{8})\.([\w-]{16})(?:\.\d{1,9})?$`)
	schemaForm = regexp.MustCompile(` (?:id|guid)=(\S+)`)
)

// Record reads any message of the route's topic, whoever published it. The record's value is the message's data.
func (r *Route) Record(m *pubsub.Message) Record {
	own := maps.Clone(m.Attributes)
	maps.DeleteFunc(own, func(name, _ string) bool { return strings.HasPrefix(name, forwardedPrefix) })
	record, ok := r.restore(m, own)
	if !ok && len(own) < len(m.Attributes) { // They may have been the record's headers.
		record, ok = r.restore(m, m.Attributes)
	}
	if !ok {
		record = r.adopt(m)
	}
	record.messageID, record.orderingKey = m.ID, m.OrderingKey
	return record
}

// restore gives back the record that the bridge or a library made a message of, if either did so for this topic.
func (r *Route) restore(m *pubsub.Message, attributes map[string]string) (Record, bool) {
	x, ok := readExtra(attributes)
	if !ok {
		return Record{}, false
	}
	record := Record{Key: x.key, Value: valueOf(m), Headers: x.merge(attributes)}
	if key, has := attributes[nameKey]; has && !x.bare {
		record.Key = []byte(key)
	}
	via, written := viaForm.FindStringSubmatch(attributes[nameVia]), recordForm.FindStringSubmatch(attributes[nameRecord])
	switch {
	case via != nil && via[1] == r.digest && attributes[nameID] != "" && via[2] == checksum(m.Data, attributes):
		record.ID, record.Timestamp = attributes[nameID], time.UnixMilli(x.timestampIn(attributes))
		_, record.Resent = attributes["ferry_resend"]
		if schema := schemaForm.FindStringSubmatch(attributes["ferry_schema"]); schema != nil {
			record.SchemaID = schema[1]
		}
	case written != nil && written[1] == r.digest:
		record.ID, record.Timestamp = "p."+r.digest+"."+written[2]+"."+checksum(m.Data, attributes), r.timestampOf(m)
		trace, traced := attributes[nameGoogleTrace]
		if traced && !slices.ContainsFunc(record.Headers, func(h Header) bool { return h.Name == nameTrace }) {
			record.Headers = append(record.Headers, Header{nameTrace, []byte(trace)})
		}
	default:
		return Record{}, false
	}
	return record, true
}

// adopt makes of any other message the record that the bridge would write to Kafka.
func (r *Route) adopt(m *pubsub.Message) Record {
	record := Record{Key: r.keyOf(m), Value: valueOf(m), Timestamp: r.timestampOf(m), ID: "p." + r.digest + "." + m.ID}
	_, traced := m.Attributes[nameTrace]
	for name, value := range m.Attributes {
		switch {
		case name == nameTombstone && record.Value == nil, name == "googclient_deliveryattempt":
			continue
		case name == nameGoogleTrace && !traced:
			name = nameTrace
		}
		record.Headers = append(record.Headers, Header{name, []byte(value)})
	}
	slices.SortFunc(record.Headers, byName)
	return record
}

func byName(a, b Header) int { return strings.Compare(a.Name, b.Name) }

func valueOf(m *pubsub.Message) []byte {
	switch {
	case len(m.Data) > 0:
		return m.Data
	case m.Attributes[nameTombstone] == "1":
		return nil
	default:
		return []byte{}
	}
}

func (r *Route) keyOf(m *pubsub.Message) []byte {
	key, has := m.OrderingKey, m.OrderingKey != "" || r.key == "ordering_key_or_empty"
	if r.keyAttribute != "" {
		key, has = m.Attributes[r.keyAttribute]
	}
	if !has || r.key == "none" {
		return nil
	}
	return []byte(key)
}

func (r *Route) timestampOf(m *pubsub.Message) time.Time {
	if millis, err := strconv.ParseInt(m.Attributes[r.timestampAttribute], 10, 64); err == nil && millis >= 0 {
		return time.UnixMilli(millis)
	}
	return time.UnixMilli(m.PublishTime.UnixMilli())
}

func (x extra) timestampIn(attributes map[string]string) int64 {
	for _, name := range []string{"ferry_timestamp", "kafka.timestamp"} {
		if millis, err := strconv.ParseInt(attributes[name], 10, 64); err == nil && !x.bare {
			return millis
		}
	}
	return x.timestamp
}

// merge puts the packed headers and the plain ones in their order. That is lost if attributes have been added since.
func (x extra) merge(attributes map[string]string) []Header {
	var plain []Header
	for name, value := range attributes {
		if !isReserved(name, x.bare) {
			plain = append(plain, Header{name, []byte(value)})
		}
	}
	slices.SortFunc(plain, byName)
	ranks := make([]byte, len(x.headers))
	for i := range plain {
		ranks = append(ranks, byte(i+1))
	}
	if !slices.Equal(slices.Sorted(slices.Values(x.order)), ranks) {
		return append(x.headers, plain...)
	}
	var headers []Header
	packed := x.headers
	for _, rank := range x.order {
		if rank == 0 {
			headers, packed = append(headers, packed[0]), packed[1:]
		} else {
			headers = append(headers, plain[rank-1])
		}
	}
	return headers
}
