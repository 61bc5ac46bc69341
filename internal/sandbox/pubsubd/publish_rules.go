package pubsubd

import (
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const (
	maxPublishBytes        = 10_000_000
	maxPublishMessages     = 1000
	maxAttributes          = 100
	maxAttributeKeyBytes   = 256
	maxAttributeValueBytes = 1024
	maxOrderingKeyBytes    = 1024
)

var (
	errMalformed = invalid("The request is not valid protobuf.")
	errNotUTF8   = invalid("A string field contains invalid UTF-8.")
	errMixedKeys = status.Error(codes.FailedPrecondition,
		"In a single publish request, all messages must have no ordering key or they must all have the same ordering key. [code=539b]")
)

// batch is one publish request.
type batch struct {
	topic       string
	orderingKey string
	messages    []*message
	size        int
}

// parseBatch reads an encoded PublishRequest and checks it against every limit. Working on
// the bytes gives the size that the client really sent, and builds no attribute maps.
// With an error, only the topic may be used.
func parseBatch(request []byte) (batch, error) {
	parsed := batch{size: len(request)}
	var encoded [][]byte
	err := eachField(request, func(number protowire.Number, value []byte) error {
		switch number {
		case requestTopicField:
			parsed.topic = string(value)
		case requestMessagesField:
			encoded = append(encoded, value)
		}
		return nil
	})
	if err != nil {
		return parsed, err
	}
	if len(request) > maxPublishBytes {
		return parsed, requestTooLarge(maxPublishBytes)
	}
	if err := checkRange("message_count", len(encoded), 1, maxPublishMessages); err != nil {
		return parsed, err
	}
	for i, one := range encoded {
		key, err := checkMessage(one)
		switch {
		case err != nil:
			return parsed, err
		case i == 0:
			parsed.orderingKey = string(key)
		case string(key) != parsed.orderingKey:
			return parsed, errMixedKeys
		}
		parsed.messages = append(parsed.messages, newMessage(one, parsed.orderingKey))
	}
	return parsed, nil
}

func checkMessage(encoded []byte) (orderingKey []byte, err error) {
	dataBytes, attributes := 0, 0
	err = eachField(encoded, func(number protowire.Number, value []byte) error {
		switch number {
		case dataField:
			dataBytes = len(value)
		case attributesField:
			attributes++
			return checkAttribute(value)
		case orderingKeyField:
			orderingKey = value
			return checkText("ordering key", value, maxOrderingKeyBytes)
		case messageIDField: // replaced by ours, but subscribers must be able to read past it
			return checkText("message ID", value, maxPublishBytes)
		case publishTimeField: // also replaced by ours, and also read past
			if proto.Unmarshal(value, &timestamppb.Timestamp{}) != nil {
				return errMalformed
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case attributes > maxAttributes:
		return nil, invalid("A message has %d attributes; the limit is %d.", attributes, maxAttributes)
	case dataBytes == 0 && attributes == 0:
		return nil, invalid("One or more messages in the publish request is empty. " +
			"Each message must contain either non-empty data, or at least one attribute.")
	}
	return orderingKey, nil
}

func checkAttribute(entry []byte) error {
	var key []byte
	err := eachField(entry, func(number protowire.Number, text []byte) error {
		switch number {
		case mapKeyField:
			key = text
			return checkText("attribute key", text, maxAttributeKeyBytes)
		case mapValueField:
			return checkText("attribute value", text, maxAttributeValueBytes)
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case len(key) == 0:
		return invalid("The request contains an attribute key that is empty.")
	case isReserved(key) && string(key) != "googclient_traceparent": // Google's own client sends that one
		return invalid("The request contains an attribute key that is not valid (key=%s). "+
			"Attribute keys must be non-empty and must not begin with 'goog' (case-insensitive).", key)
	}
	return nil
}

func checkText(what string, text []byte, limit int) error {
	if len(text) > limit {
		return invalid("The request contains an %s of %d bytes; the limit is %d.", what, len(text), limit)
	}
	if !utf8.Valid(text) {
		return errNotUTF8
	}
	return nil
}

// eachField visits the length-delimited fields of an encoded message.
func eachField(encoded []byte, visit func(number protowire.Number, value []byte) error) error {
	for len(encoded) > 0 {
		number, kind, tagLength := protowire.ConsumeTag(encoded)
		if tagLength < 0 || !number.IsValid() {
			return errMalformed
		}
		encoded = encoded[tagLength:]
		length := protowire.ConsumeFieldValue(number, kind, encoded)
		if length < 0 {
			return errMalformed
		}
		if kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(encoded)
			if err := visit(number, value); err != nil {
				return err
			}
		}
		encoded = encoded[length:]
	}
	return nil
}
