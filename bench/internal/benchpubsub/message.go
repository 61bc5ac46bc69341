package benchpubsub

import (
	"bytes"
	"strings"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topicferry/topicferry/bench/internal/workload"
)

const (
	// idDigits is the length of the serial number in message IDs and ack IDs.
	idDigits = 16
	// variedBytes is how much is sent before a value's random bytes repeat: more than a compressor looks back.
	variedBytes = 128 << 10
)

// Messages turns out a backlog's messages by renumbering a few encoded ones.
type Messages struct {
	backlog   workload.Backlog
	templates []template
}

// A template is one entry of received_messages, in a StreamingPullResponse or a PullResponse, and the places of its parts.
type template struct {
	encoded, value                []byte
	ackID, messageID, key, serial int
	// serialInValue is the serial number's place in value.
	serialInValue int
}

// NewMessages encodes the templates. The backlog must have a number of keys.
func NewMessages(backlog workload.Backlog) *Messages {
	m := &Messages{backlog: backlog}
	ackID, messageID, key := strings.Repeat("a", idDigits), strings.Repeat("1", idDigits+1), strings.Repeat("k", workload.KeySize)
	for i := range max(1, variedBytes/backlog.ValueSize) {
		var t template
		t.value, t.serialInValue = backlog.Value(i)
		message := &pubsubpb.PubsubMessage{
			Data: t.value, Attributes: map[string]string{workload.HeaderName: workload.HeaderValue},
			MessageId: messageID, PublishTime: timestamppb.Now(), OrderingKey: key,
		}
		// Marshal fails only on text that is not UTF-8.
		t.encoded, _ = proto.Marshal(&pubsubpb.PullResponse{ReceivedMessages: []*pubsubpb.ReceivedMessage{{AckId: ackID, Message: message}}})
		t.ackID, t.messageID = bytes.Index(t.encoded, []byte(ackID)), bytes.LastIndex(t.encoded, []byte(messageID))+1
		t.key, t.serial = bytes.LastIndex(t.encoded, []byte(key)), bytes.Index(t.encoded, t.value)+t.serialInValue
		m.templates = append(m.templates, t)
	}
	return m
}

// size is that of every message, or of a typical order.
func (m *Messages) size() int {
	return len(m.templates[0].encoded) - len(m.templates[0].value) + m.backlog.ValueSize
}

// response encodes the messages of a response, and adds its other fields.
func (m *Messages) response(serials []int, others []byte) *[]byte {
	response := buffers.Get(len(serials)*m.size() + len(others))
	out := (*response)[:0]
	for i, serial := range serials {
		t := &m.templates[(serials[0]+i)%len(m.templates)]
		out = append(out, t.encoded...)
		message := out[len(out)-len(t.encoded):]
		workload.PutDigits(message[t.ackID:][:idDigits], serial)
		copy(message[t.messageID:], message[t.ackID:][:idDigits])
		m.backlog.PutKey(message[t.key:], serial)
		m.backlog.Number(message[t.serial:], serial)
	}
	*response = append(out, others...)
	return response
}

// ackedSerial is the serial number in an ack ID, or -1.
func ackedSerial(ackID []byte) int {
	if len(ackID) != idDigits {
		return -1
	}
	return workload.Digits(ackID)
}
