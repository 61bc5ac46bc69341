package deadletter

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

// Pub/Sub's limits.
const (
	maxRequest        = rawproto.MaxPublishBytes
	maxAttributes     = 100
	maxAttributeValue = 1024
)

const checksumBytes = 16

// minPartWithDescription is the smallest part that repeats the description,
// so that it tells what is missing if the rest is lost.
const minPartWithDescription = 4096

// record returns the Kafka form of a whole letter or a part. The last header counts those that
// are ours, so the record's own headers may have any names.
func (e envelope) record(topic string, now time.Time) *kgo.Record {
	format := kgo.RecordHeader{Key: nameFormat, Value: fmt.Appendf(nil, "%s.%d", version, len(e.description))}
	return &kgo.Record{
		Topic: topic, Key: e.key, Value: e.value, Timestamp: now,
		Headers: slices.Concat(e.headers, e.description, []kgo.RecordHeader{format}),
	}
}

// message returns the Pub/Sub form of a whole letter or a part, or false if its attributes would break a limit.
// It has no ordering key: a subscription hands out one batch per key at a time, which would hide letters from a listing.
func (e envelope) message() (*pubsubpb.PubsubMessage, bool) {
	attributes := map[string]string{nameFormat: version}
	for _, h := range e.description {
		if !isAttribute(h.Value) {
			return nil, false
		}
		attributes[h.Key] = string(h.Value)
	}
	// The extra attributes carry the key and the headers. An empty value among them says that the data is not null.
	extra := envelope{key: e.key, headers: e.headers, value: e.value[:0]}.marshal()
	if base64URL.EncodedLen(len(extra)) > (maxAttributes-len(attributes))*maxAttributeValue {
		return nil, false
	}
	for i, text := 0, base64URL.EncodeToString(extra); text != ""; i++ {
		n := min(len(text), maxAttributeValue)
		attributes[extraPrefix+strconv.Itoa(i)], text = text[:n], text[n:]
	}
	return &pubsubpb.PubsubMessage{Data: e.value, Attributes: attributes}, true
}

func isAttribute(value []byte) bool { return len(value) <= maxAttributeValue && utf8.Valid(value) }

func (l *Letter) whole() envelope {
	return envelope{description: l.description(), key: l.Key, value: l.Value, headers: l.Headers}
}

// A split is a letter cut into parts. They are of equal size but for the last, so the checksum
// and the count decide every cut, and parts of two writes that agree on them can be mixed.
type split struct {
	description description
	encoded     []byte
	checksum    string
	count       int
}

func newSplit(l *Letter, encoded []byte, maxPart int) split {
	s := split{encoded: encoded, checksum: checksum(encoded), count: (len(encoded) + maxPart - 1) / maxPart}
	s.description = l.description()
	if maxPart < minPartWithDescription || slices.ContainsFunc(s.description, func(h kgo.RecordHeader) bool { return !isAttribute(h.Value) }) {
		s.description = s.description[:1] // the ID
	}
	return s
}

// part returns a part, counting from 0. No part is larger than the first.
func (s split) part(index int) envelope {
	size := (len(s.encoded) + s.count - 1) / s.count
	described := slices.Clone(s.description)
	described.add(namePart, fmt.Sprintf("%0*d/%d/%s", len(strconv.Itoa(s.count)), index+1, s.count, s.checksum))
	return envelope{description: described, value: s.encoded[min(index*size, len(s.encoded)):min((index+1)*size, len(s.encoded))]}
}

// record returns a part for Kafka, with a key of its own so that compaction keeps every part.
func (s split) record(index int, topic string, now time.Time) *kgo.Record {
	part := s.part(index)
	part.key = []byte(part.description.get(namePart))
	return part.record(topic, now)
}

func checksum(encoded []byte) string {
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:checksumBytes])
}
