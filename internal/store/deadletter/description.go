package deadletter

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
)

// The headers or attributes of a letter. docs/reference/formats.md describes them.
const (
	nameFormat          = "ferry_dead"
	nameID              = "ferry_dead_id"
	namePart            = "ferry_dead_part"
	nameDirection       = "ferry_dead_direction"
	nameDestination     = "ferry_dead_destination"
	nameReason          = "ferry_dead_reason"
	nameDetail          = "ferry_dead_detail"
	nameAttempts        = "ferry_dead_attempts"
	nameTime            = "ferry_dead_time"
	nameTimestamp       = "ferry_dead_timestamp"
	nameTopic           = "ferry_dead_topic"
	nameTopicID         = "ferry_dead_topic_id"
	namePartition       = "ferry_dead_partition"
	nameOffset          = "ferry_dead_offset"
	nameBrokerTime      = "ferry_dead_broker_time"
	nameSubscription    = "ferry_dead_subscription"
	nameMessageID       = "ferry_dead_message_id"
	nameOrderingKey     = "ferry_dead_ordering_key"
	nameSourcePartition = "ferry_dead_source_partition"
	nameChosenPartition = "ferry_dead_chosen_partition"
	extraPrefix         = "ferry_dead_x"
)

const (
	version   = "1"
	maxDetail = 512
	idBytes   = 8
)

var base64URL = base64.RawURLEncoding

// ID names the letter by its source and destination, so every copy of it has the same.
func (l *Letter) ID() string {
	s := l.Source
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%x\n%d\n%d\n%s\n%s\n%s",
		s.Topic, s.TopicID, s.Partition, s.Offset, s.Subscription, s.MessageID, l.Destination))
	return hex.EncodeToString(sum[:idBytes])
}

// IsID reports whether text has the form of a letter's ID.
func IsID(text string) bool {
	return len(text) == 2*idBytes && strings.Trim(text, "0123456789abcdef") == ""
}

// A description is what a letter says about its record, as names and values.
type description []kgo.RecordHeader

func (s *description) add(name, value string) {
	if value != "" {
		*s = append(*s, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
}

func (s description) get(name string) string {
	for _, h := range s {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}

func (l *Letter) description() description {
	var s description
	s.add(nameID, l.ID())
	s.add(nameDirection, string(l.Direction))
	from := l.Source
	if from.Subscription == "" || from.Partition != 0 || from.Offset != 0 {
		s.add(namePartition, strconv.Itoa(int(from.Partition)))
		s.add(nameOffset, strconv.FormatInt(from.Offset, 10))
	}
	s.add(nameTopic, from.Topic)
	if from.TopicID != [16]byte{} {
		s.add(nameTopicID, base64URL.EncodeToString(from.TopicID[:]))
	}
	if from.BrokerTime {
		s.add(nameBrokerTime, "1")
	}
	s.add(nameSubscription, from.Subscription)
	s.add(nameMessageID, from.MessageID)
	s.add(nameOrderingKey, from.OrderingKey)
	if from.SourcePartition != 0 {
		s.add(nameSourcePartition, strconv.Itoa(int(from.SourcePartition)))
	}
	if from.ChosenPartition != nil {
		s.add(nameChosenPartition, strconv.Itoa(int(*from.ChosenPartition)))
	}
	s.add(nameDestination, l.Destination)
	s.add(nameReason, string(l.Reason))
	s.add(nameDetail, bound(l.Detail))
	s.add(nameAttempts, strconv.Itoa(l.Attempts))
	s.add(nameTime, l.Time.UTC().Format(time.RFC3339Nano))
	s.add(nameTimestamp, strconv.FormatInt(l.Timestamp.UnixMilli(), 10))
	return s
}

// bound makes a refusal's text valid UTF-8 of at most maxDetail bytes.
func bound(detail string) string {
	const ellipsis = "…"
	detail = strings.ToValidUTF8(detail, "\uFFFD")
	if len(detail) <= maxDetail {
		return detail
	}
	return strings.ToValidUTF8(detail[:maxDetail-len(ellipsis)], "") + ellipsis
}

// letter returns the letter that is described, without key, value and headers.
func (s description) letter() (Letter, error) {
	var damaged string
	number := func(name string, bits int) int64 {
		text := s.get(name)
		n, err := strconv.ParseInt(text, 10, bits)
		if err != nil && text != "" {
			damaged = name
		}
		return n
	}
	l := Letter{
		Direction: config.Direction(s.get(nameDirection)),
		Source: Source{
			Topic:           s.get(nameTopic),
			Partition:       int32(number(namePartition, 32)),
			Offset:          number(nameOffset, 64),
			BrokerTime:      s.get(nameBrokerTime) == "1",
			Subscription:    s.get(nameSubscription),
			MessageID:       s.get(nameMessageID),
			OrderingKey:     s.get(nameOrderingKey),
			SourcePartition: int32(number(nameSourcePartition, 32)),
		},
		Destination: s.get(nameDestination),
		Reason:      Reason(s.get(nameReason)),
		Detail:      bound(s.get(nameDetail)),
		Attempts:    int(number(nameAttempts, 32)),
		Timestamp:   time.UnixMilli(number(nameTimestamp, 64)),
	}
	if s.get(nameChosenPartition) != "" {
		l.Source.ChosenPartition = new(int32(number(nameChosenPartition, 32)))
	}
	topicID, _ := base64URL.DecodeString(s.get(nameTopicID)) // a damaged one fails the check of the ID
	copy(l.Source.TopicID[:], topicID)
	var err error
	l.Time, err = time.Parse(time.RFC3339Nano, s.get(nameTime))
	if err != nil {
		damaged = nameTime
	}
	if damaged != "" {
		return Letter{}, fmt.Errorf("its %s is damaged", damaged)
	}
	if l.ID() != s.get(nameID) {
		return Letter{}, errors.New("its ID does not match its source and destination")
	}
	return l, nil
}
