package pubsubd

import (
	"strconv"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Field numbers of google.pubsub.v1 and of the types that it uses.
const (
	requestTopicField    = 1
	requestMessagesField = 2

	dataField        = 1
	attributesField  = 2
	messageIDField   = 3
	publishTimeField = 4
	orderingKeyField = 5

	mapKeyField   = 1
	mapValueField = 2

	secondsField = 1
	nanosField   = 2
)

// stampRoom is the most that stamp appends.
const stampRoom = 36

// message is a published message, shared by all subscriptions. It stays encoded: a backlog
// of attribute maps would take several times the memory and keep the collector busy.
type message struct {
	encoded     []byte // a PubsubMessage
	orderingKey string
	id          int64     // rises in publish order
	request     int64     // the ID of its publish request's first message
	published   time.Time // by the server's clock
	skew        time.Duration
}

// newMessage copies encoded, so that one unacked message does not pin its whole request.
func newMessage(encoded []byte, orderingKey string) *message {
	return &message{encoded: append(make([]byte, 0, len(encoded)+stampRoom), encoded...), orderingKey: orderingKey}
}

// stamp adds the fields that the server sets. In protobuf, they override earlier ones.
func (m *message) stamp(id int64, now time.Time, skew time.Duration) (messageID string) {
	m.id, m.published, m.skew = id, now, skew
	messageID = strconv.FormatInt(id, 10)
	m.encoded = protowire.AppendTag(m.encoded, messageIDField, protowire.BytesType)
	m.encoded = protowire.AppendString(m.encoded, messageID)

	shown := m.shownTime()
	timestamp := protowire.AppendTag(make([]byte, 0, stampRoom), secondsField, protowire.VarintType)
	timestamp = protowire.AppendVarint(timestamp, uint64(max(shown.Unix(), 0)))
	timestamp = protowire.AppendTag(timestamp, nanosField, protowire.VarintType)
	timestamp = protowire.AppendVarint(timestamp, uint64(max(shown.Nanosecond(), 0)))
	m.encoded = protowire.AppendTag(m.encoded, publishTimeField, protowire.BytesType)
	m.encoded = protowire.AppendBytes(m.encoded, timestamp)
	return messageID
}

// shownTime is the publish time that clients see, as coarse as the real service's.
func (m *message) shownTime() time.Time { return m.published.Add(m.skew).Truncate(time.Millisecond) }

func (m *message) decode() *pubsubpb.PubsubMessage {
	decoded := &pubsubpb.PubsubMessage{}
	_ = proto.Unmarshal(m.encoded, decoded) // checked when it was published
	return decoded
}

// forSending returns a value that marshals to the stored bytes without having decoded them.
// Its getters see nothing.
func (m *message) forSending() *pubsubpb.PubsubMessage {
	opaque := &pubsubpb.PubsubMessage{}
	opaque.ProtoReflect().SetUnknown(m.encoded)
	return opaque
}
