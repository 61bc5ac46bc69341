package revision

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/topicferry/topicferry/internal/problem"
)

type descriptorList[Item any] interface {
	Len() int
	Get(int) Item
}

func each[Item any](list descriptorList[Item]) iter.Seq[Item] {
	return func(yield func(Item) bool) {
		for i := range list.Len() {
			if !yield(list.Get(i)) {
				return
			}
		}
	}
}

// fieldsUnder lists the fields of the messages, and of every message that those use.
func fieldsUnder(messages ...protoreflect.MessageDescriptor) (fields []protoreflect.FieldDescriptor) {
	seen := map[protoreflect.FullName]bool{}
	for ; len(messages) > 0; messages = messages[1:] {
		if seen[messages[0].FullName()] {
			continue
		}
		seen[messages[0].FullName()] = true
		for field := range each(messages[0].Fields()) {
			fields = append(fields, field)
			if field.Message() != nil {
				messages = append(messages, field.Message())
			}
		}
	}
	return fields
}

// typeOf is nil for a scalar.
func typeOf(field protoreflect.FieldDescriptor) protoreflect.Descriptor {
	if field.Enum() != nil {
		return field.Enum()
	}
	return field.Message()
}

// FindMessage returns the file's message with a full name, or nil.
func FindMessage(file protoreflect.FileDescriptor, name string) protoreflect.MessageDescriptor {
	for top := range each(file.Messages()) {
		for _, message := range withNested(top) {
			if string(message.FullName()) == name {
				return message
			}
		}
	}
	return nil
}

// MessageOf finds the message that a topic carries: the one with that full name, or without a name the file's first.
// The first must then use all the others, since an unused one might be the type that the records hold.
func MessageOf(file protoreflect.FileDescriptor, name string) (protoreflect.MessageDescriptor, *problem.Problem) {
	if name != "" {
		if message := FindMessage(file, name); message != nil {
			return message, nil
		}
		return nil, obstacle(fmt.Sprintf("has no message %q", name), "give schema.message a full name, with the package")
	}
	if file.Messages().Len() == 0 {
		return nil, obstacle("has no message", unbound)
	}
	first := file.Messages().Get(0)
	fields, names := fieldsUnder(first), []string{string(first.FullName())}
	for other := range each(file.Messages()) {
		if other.Index() > 0 && !slices.ContainsFunc(fields, func(field protoreflect.FieldDescriptor) bool {
			return typeOf(field) != nil && isWithin(typeOf(field), other)
		}) {
			names = append(names, string(other.FullName()))
		}
	}
	if len(names) > 1 {
		return nil, obstacle("has several message types ("+strings.Join(names, ", ")+"), and a Pub/Sub schema has one",
			"if the topic carries only one of them, name it in schema.message; otherwise "+unbound)
	}
	return first, nil
}

// isWithin also holds for the message itself.
func isWithin(used protoreflect.Descriptor, message protoreflect.MessageDescriptor) bool {
	return strings.HasPrefix(string(used.FullName())+".", string(message.FullName())+".")
}

func withNested(message protoreflect.MessageDescriptor) []protoreflect.MessageDescriptor {
	all := []protoreflect.MessageDescriptor{message}
	for nested := range each(message.Messages()) {
		all = append(all, withNested(nested)...)
	}
	return all
}

var ownJSONForm = strings.Fields(`Any Timestamp Duration FieldMask Struct Value ListValue NullValue
	BoolValue BytesValue DoubleValue FloatValue Int32Value Int64Value StringValue UInt32Value UInt64Value`)

// SpecialInJSON names a well-known type of the history that has a JSON form of its own, if the encoding is JSON and there is one.
// Pub/Sub refuses that form for its copy of the type.
func (h History) SpecialInJSON() string {
	var types []protoreflect.Descriptor
	for _, version := range h.Versions {
		if version.Message != nil && h.Encoding == pubsubpb.Encoding_JSON {
			types = append(types, version.Message)
			for _, field := range fieldsUnder(version.Message) {
				types = append(types, typeOf(field))
			}
		}
	}
	for _, used := range types {
		if used != nil && used.FullName().Parent() == "google.protobuf" && slices.Contains(ownJSONForm, string(used.Name())) {
			return string(used.FullName())
		}
	}
	return ""
}
