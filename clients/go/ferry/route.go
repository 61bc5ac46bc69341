// Package ferry lets an application on Google's Pub/Sub client read and write the records of a topic that topicferry
// moves from Kafka.
//
// A [Route] turns any message into a [Record], and a key, value and headers into a message. A [Filter] drops repeats.
// Both are made from the values that `topicferry handoff` prints.
package ferry

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// version starts the values of `topicferry handoff`, and the attributes that this package reads and writes.
const version = "1"

// A Route is one topic's settings. It is safe for concurrent use.
type Route struct {
	topic, endpoint, digest string

	ordering, kafkaTopic string
	partitions, lanes    int
	// partitioner is nil if producers choose their partitions themselves.
	partitioner func(key []byte, partitions int) int

	key, keyAttribute, timestampAttribute string
}

// ParseRoute reads the value FERRY_ROUTE of `topicferry handoff`.
func ParseRoute(text string) (*Route, error) {
	r, err := parseRoute(text)
	if err != nil {
		return nil, fmt.Errorf("ferry: the route %w; copy it whole from topicferry handoff, and use a library of the same release", err)
	}
	return r, nil
}

func parseRoute(text string) (*Route, error) {
	words, err := splitValues(text)
	if err != nil {
		return nil, err
	}
	r := new(Route)
	for _, word := range words {
		if !r.set(word) {
			return nil, fmt.Errorf("has %q, which this library does not know", word)
		}
	}
	switch {
	case r.topic == "":
		return nil, errors.New("lacks topic")
	case r.ordering == "":
		return nil, errors.New("lacks ordering")
	case r.namesPartition() && (r.kafkaTopic == "" || r.partitions == 0):
		return nil, errors.New("lacks kafka_topic or partitions")
	case r.ordering == "lanes" && r.lanes == 0:
		return nil, errors.New("lacks lanes")
	}
	r.digest = digest(r.topic, 6)
	return r, nil
}

func splitValues(text string) ([]string, error) {
	words := strings.Fields(text)
	if len(words) == 0 || words[0] != version {
		return nil, errors.New("does not start with " + version)
	}
	return words[1:], nil
}

func (r *Route) set(word string) (known bool) {
	name, escaped, _ := strings.Cut(word, "=")
	value, err := url.QueryUnescape(escaped)
	if err != nil || value == "" {
		return false
	}
	count, _ := strconv.ParseUint(value, 10, 31)
	isCount := count > 0 && count <= maxPartition
	switch name {
	case "topic":
		r.topic = value
	case "endpoint":
		r.endpoint = value
	case "ordering":
		r.ordering = value
		return r.namesPartition() || value == "key" || value == "none"
	case "kafka_topic":
		r.kafkaTopic = value
	case "partitions":
		r.partitions = int(count)
		return isCount
	case "lanes":
		r.lanes = int(count)
		return isCount
	case "partitioner":
		r.partitioner = partitioners[value]
		return r.partitioner != nil
	case "key":
		r.key = value
		return value == "none" || value == "ordering_key_or_empty"
	case "key_attribute":
		r.keyAttribute = value
	case "timestamp_attribute":
		r.timestampAttribute = value
	default:
		return false
	}
	return true
}

// Topic returns the Pub/Sub topic's full name.
func (r *Route) Topic() string { return r.topic }

// Endpoint returns the address at which to publish, since Pub/Sub keeps order only within a region.
// It is empty if the bridge uses the client's default.
func (r *Route) Endpoint() string { return r.endpoint }

func (r *Route) namesPartition() bool {
	return slices.Contains([]string{"lanes", "partition", "partition-number"}, r.ordering)
}
