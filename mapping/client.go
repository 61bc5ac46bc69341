package mapping

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// valuesVersion starts the texts that the client libraries are given. docs/reference/libraries.md defines them.
const valuesVersion = "1"

// A ClientRoute is what a client library must know of a route in order to read and write its records.
type ClientRoute struct {
	// PubSubTopic is the full name, projects/P/topics/T.
	PubSubTopic string
	// Endpoint is empty for Google's global one.
	Endpoint string
	Ordering Ordering

	// These four count only where the ordering key names a partition.
	KafkaTopic string
	Partitions int
	// Partitioner is empty if producers choose their partitions in a way of their own.
	Partitioner Partitioner
	Lanes       int

	// These three are for messages that no library wrote.
	Key                KeySource
	KeyAttribute       string
	TimestampAttribute string
}

// String is the text that the libraries parse.
func (c ClientRoute) String() string {
	words := []string{valuesVersion}
	add := func(name, value string) {
		if value != "" {
			words = append(words, name+"="+readable.Replace(url.QueryEscape(value)))
		}
	}
	add("topic", c.PubSubTopic)
	add("endpoint", c.Endpoint)
	add("ordering", string(c.Ordering))
	if c.Ordering.NamesPartition() {
		add("kafka_topic", c.KafkaTopic)
		add("partitions", strconv.Itoa(c.Partitions))
		add("partitioner", string(c.Partitioner.OfKeys()))
	}
	if c.Ordering == OrderByLanes {
		add("lanes", strconv.Itoa(max(c.Lanes, 1)))
	}
	switch key := cmp.Or(c.Key, KeyFromOrderingKey); key {
	case KeyFromOrderingKey:
	case KeyFromAttribute:
		add("key_attribute", c.KeyAttribute)
	default:
		add("key", string(key))
	}
	add("timestamp_attribute", c.TimestampAttribute)
	return strings.Join(words, " ")
}

var readable = strings.NewReplacer("%2F", "/", "%3A", ":")

// Consumed is what a group had consumed in Kafka when it was cut over, by ferry_id.
type Consumed struct {
	// Below has the first offset that was not consumed, by the start of an ID: k.DIGEST.PARTITION.
	Below map[string]int64
	// IDs are those of consumed records that no offset covers, such as the ones born in Pub/Sub.
	IDs []string
}

// String is the text that the libraries parse.
func (c Consumed) String() string {
	words := []string{valuesVersion}
	for _, partition := range slices.Sorted(maps.Keys(c.Below)) {
		words = append(words, partition+"="+strconv.FormatInt(c.Below[partition], 10))
	}
	return strings.Join(append(words, slices.Sorted(slices.Values(c.IDs))...), " ")
}

// AddBelow enters a partition's records before an offset in the Below of a Consumed. Each generation ends where the next
// begins, since the records that it had from there on are not the ones that Kafka has now.
func (e *Encoder) AddBelow(below map[string]int64, partition int32, next int64) {
	add := func(end int64) {
		if end > 0 {
			last := string(e.AppendID(nil, partition, end-1))
			below[last[:strings.LastIndexByte(last, '.')]] = end
		}
	}
	for _, generation := range e.config.Generations[partition] {
		add(min(generation.From, next))
	}
	add(next)
}
