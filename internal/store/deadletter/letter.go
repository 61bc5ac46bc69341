// Package deadletter writes and reads the records that a destination refused.
package deadletter

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
)

// Reason is the kind of fault that made a dead letter.
type Reason string

// The reasons.
const (
	TooLarge       Reason = "too-large"
	TooManyHeaders Reason = "too-many-headers"
	Schema         Reason = "schema"
	Refused        Reason = "refused"
	// Undecodable is for a value that does not decode under its registry's schema.
	Undecodable Reason = "undecodable"
	// Forwarded is for what Pub/Sub's own dead-letter policy gave up on. The bridge never writes it.
	Forwarded Reason = "forwarded"
)

// Letter is a refused record, whole, with its description.
type Letter struct {
	// Direction is to-pubsub or to-kafka.
	Direction config.Direction
	Source    Source
	// Destination is the Kafka topic, or the full name of the Pub/Sub topic, that refused the record.
	Destination string
	Reason      Reason
	// Detail is the refusal in words. Writing bounds it.
	Detail   string
	Attempts int
	Time     time.Time

	// Key, Value, Headers and Timestamp are the Kafka record: towards Pub/Sub as it was read,
	// towards Kafka as it would have been written.
	Key       []byte
	Value     []byte
	Headers   []kgo.RecordHeader
	Timestamp time.Time
}

// Source is where a letter was read: a Kafka position, or a message of a subscription.
type Source struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
	Offset    int64
	// BrokerTime is set if the broker, not the producer, chose the record's timestamp.
	BrokerTime bool

	Subscription string
	MessageID    string
	// OrderingKey, SourcePartition (-1 if born in Pub/Sub) and ChosenPartition (nil unless the producer named one) are
	// what a redrive needs to choose the same partition.
	OrderingKey     string
	SourcePartition int32
	ChosenPartition *int32
}

// Size is the bytes of the record's key, value and headers.
func (l *Letter) Size() int {
	size := len(l.Key) + len(l.Value)
	for _, h := range l.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// OrderKey is what the letter is ordered by: its key, or else its ordering key. With neither it is the letter's own ID.
func (l *Letter) OrderKey() string {
	switch {
	case l.Key != nil:
		return string(l.Key)
	case l.Source.OrderingKey != "":
		return l.Source.OrderingKey
	default:
		return l.ID()
	}
}
