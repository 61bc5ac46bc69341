package mapping

import (
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// The attributes in which Pub/Sub Lite's clients put a message's event time.
const (
	liteTimeInGoAndJava = "x-goog-pubsublite-event-time-timestamp-proto"
	liteTimeInPython    = "x-goog-pubsublite-event-time"
)

// millisOf is a record's timestamp. One of message format v0 has none, which is -1 to Kafka and the zero time to franz-go.
func millisOf(r *kgo.Record) int64 {
	if r.Timestamp.IsZero() {
		return -1
	}
	return r.Timestamp.UnixMilli()
}

// timestamp is the first of the configured times that a message has and Kafka can hold, or else its publish time.
func (d *Decoder) timestamp(m *message) time.Time {
	if name := d.config.TimestampAttribute; name != "" {
		text, _ := m.attribute(name)
		if millis, err := strconv.ParseInt(string(text), 10, 64); err == nil && millis >= 0 {
			return time.UnixMilli(millis)
		}
	}
	if d.config.LiteEventTime {
		for _, stamp := range []*timestamppb.Timestamp{liteProtoTime(m), litePythonTime(m)} {
			if stamp.IsValid() && stamp.GetSeconds() >= 0 {
				return time.UnixMilli(stamp.AsTime().UnixMilli())
			}
		}
	}
	return m.publishTime.Truncate(time.Millisecond)
}

func liteProtoTime(m *message) *timestamppb.Timestamp {
	text, found := m.attribute(liteTimeInGoAndJava)
	encoded, err := base64.StdEncoding.AppendDecode(nil, text)
	stamp := new(timestamppb.Timestamp)
	if !found || err != nil || proto.Unmarshal(encoded, stamp) != nil {
		return nil
	}
	return stamp
}

// litePythonTime reads "seconds,nanos", or the RFC 3339 of the client's early releases.
func litePythonTime(m *message) *timestamppb.Timestamp {
	text, found := m.attribute(liteTimeInPython)
	if !found {
		return nil
	}
	if at, err := time.Parse(time.RFC3339, string(text)); err == nil {
		return timestamppb.New(at)
	}
	first, second, _ := strings.Cut(string(text), ",")
	seconds, badSeconds := strconv.ParseInt(first, 10, 64)
	nanos, badNanos := strconv.ParseInt(second, 10, 32)
	if badSeconds != nil || badNanos != nil {
		return nil
	}
	return &timestamppb.Timestamp{Seconds: seconds, Nanos: int32(nanos)}
}
