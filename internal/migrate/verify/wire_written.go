package verify

import (
	"encoding/binary"
	"regexp"
	"slices"
	"strconv"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
)

var recordAttribute = regexp.MustCompile(`^1\.([\w-]{8})\.([\w-]{16})(?:\.(\d{1,9}))?$`)

// written is what a client library says in ferry_record.
type written struct {
	// name ends the message's ferry_id, in place of its message ID.
	name      string
	partition *int32
}

// readWritten returns the record that a client library made a message of, or nil if none did so for this topic.
func readWritten(m *pubsubpb.PubsubMessage, topic string) (content, *written) {
	fields := recordAttribute.FindStringSubmatch(m.GetAttributes()["ferry_record"])
	if fields == nil || fields[1] != topic {
		return content{}, nil
	}
	x, ok := readExtra(m.GetAttributes())
	if !ok {
		return content{}, nil
	}
	w := &written{name: fields[2] + "." + base64URL.EncodeToString(binary.BigEndian.AppendUint64(nil, messageSum(m)))}
	if partition, err := strconv.ParseInt(fields[3], 10, 32); err == nil {
		w.partition = new(int32(partition))
	}
	c, _ := readPlain(m, x)
	headers, ordered := x.inOrder(c.headers)
	if !ordered {
		headers = slices.Concat(x.headers, c.headers)
	}
	trace, traced := m.GetAttributes()["googclient_traceparent"]
	if traced && !slices.ContainsFunc(headers, func(h kgo.RecordHeader) bool { return h.Key == "traceparent" }) {
		headers = append(headers, kgo.RecordHeader{Key: "traceparent", Value: []byte(trace)})
	}
	return content{key: c.key, value: c.value, headers: headers, millis: m.GetPublishTime().AsTime().UnixMilli()}, w
}
