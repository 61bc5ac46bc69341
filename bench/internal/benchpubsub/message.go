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
	backlog workload.Backlog
	// templates are each one entry of StreamingPullResponse.received_messages, all with the same layout.
	templates                    [][]byte
	ackID, messageID, key, value int
	// properties is the field of a response that reports ordering as enabled.
	properties []byte
}

// NewMessages encodes the templates. The backlog must have a number of keys.
func NewMessages(backlog workload.Backlog) *Messages {
	m := &Messages{backlog: backlog}
	ackID, messageID, key := strings.Repeat("a", idDigits), strings.Repeat("1", idDigits+1), strings.Repeat("k", workload.KeySize)
	message := &pubsubpb.PubsubMessage{
		Data: make([]byte, backlog.ValueSize), Attributes: map[string]string{workload.HeaderName: workload.HeaderValue},
		MessageId: messageID, PublishTime: timestamppb.Now(), OrderingKey: key,
	}
	// Marshal fails only on text that is not UTF-8.
	blank, _ := proto.Marshal(&pubsubpb.StreamingPullResponse{ReceivedMessages: []*pubsubpb.ReceivedMessage{{AckId: ackID, Message: message}}})
	m.ackID, m.messageID = bytes.Index(blank, []byte(ackID)), bytes.Index(blank, []byte(messageID))+1
	m.key, m.value = bytes.Index(blank, []byte(key)), bytes.Index(blank, message.Data)
	for range max(1, variedBytes/backlog.ValueSize) {
		template := bytes.Clone(blank)
		backlog.FillValue(template[m.value:][:backlog.ValueSize])
		m.templates = append(m.templates, template)
	}
	m.properties, _ = proto.Marshal(&pubsubpb.StreamingPullResponse{
		SubscriptionProperties: &pubsubpb.StreamingPullResponse_SubscriptionProperties{MessageOrderingEnabled: true},
	})
	return m
}

func (m *Messages) size() int { return len(m.templates[0]) }

// response encodes a StreamingPullResponse.
func (m *Messages) response(serials []int) *[]byte {
	response := buffers.Get(len(serials)*m.size() + len(m.properties))
	rest := *response
	for i, serial := range serials {
		copy(rest, m.templates[(serials[0]+i)%len(m.templates)])
		workload.PutDigits(rest[m.ackID:][:idDigits], serial)
		copy(rest[m.messageID:], rest[m.ackID:][:idDigits])
		m.backlog.PutKey(rest[m.key:], serial)
		workload.PutSerial(rest[m.value:], serial)
		rest = rest[m.size():]
	}
	copy(rest, m.properties)
	return response
}

// ackedSerial is the serial number in an ack ID, or -1.
func ackedSerial(ackID []byte) int {
	if len(ackID) != idDigits {
		return -1
	}
	serial := 0
	for _, digit := range ackID {
		if digit < '0' || digit > '9' {
			return -1
		}
		serial = serial*10 + int(digit-'0')
	}
	return serial
}
