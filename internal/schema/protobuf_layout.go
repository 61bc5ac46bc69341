package schema

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// protoTypes are the messages of a file and its imports.
type protoTypes struct {
	resolver *dynamicpb.Types
	messages map[protoreflect.FullName]*protoMessage
}

// A protoMessage is what a descriptor says of a message, in a form that is cheap to ask for every field of every value.
type protoMessage struct {
	descriptor protoreflect.MessageDescriptor
	// low and high have the fields and extensions by number, and named by every name that JSON may give them.
	low      []*protoField
	high     map[protowire.Number]*protoField
	named    map[string]*protoField
	required []*protoField
	// plain is by tag.
	plain [0x80]plainKind
	// special says that its JSON is not an object of its fields, as with most well-known types.
	special            bool
	isAny, isTimestamp bool
}

type protoField struct {
	descriptor protoreflect.FieldDescriptor
	number     protowire.Number
	kind       protoreflect.Kind
	// wire is that of one item.
	wire    protowire.Type
	message *protoMessage
	// key is its JSON name, with the quotes and the colon.
	key string
	// jsonPlace and wirePlace order the fields as the library writes them.
	jsonPlace, wirePlace int
	// oneof counts from 1. It is 0 outside a oneof.
	oneof int

	isList, isMap, packed, required bool
	// implicit says that a zero value is the same as none.
	implicit bool
	// proto3 and verified are strings that must be UTF-8: by their syntax, and by their syntax or their edition's features.
	proto3, verified bool
	// isNull is the enum NullValue. To it and to the message Value, JSON's null is a value and not the lack of one.
	isNull, takesNull bool
}

// specialJSON are the well-known types that have JSON forms of their own.
var specialJSON = []protoreflect.Name{
	"Any", "Timestamp", "Duration", "Struct", "ListValue", "Value", "FieldMask",
	"BoolValue", "Int32Value", "Int64Value", "UInt32Value", "UInt64Value", "FloatValue", "DoubleValue", "StringValue", "BytesValue",
}

// A protoScope is a file or a message.
type protoScope interface {
	Messages() protoreflect.MessageDescriptors
	Extensions() protoreflect.ExtensionDescriptors
}

func newProtoTypes(files *protoregistry.Files) *protoTypes {
	t := &protoTypes{resolver: dynamicpb.NewTypes(files), messages: map[protoreflect.FullName]*protoMessage{}}
	extensions := map[protoreflect.FullName][]protoreflect.FieldDescriptor{}
	var visit func(protoScope)
	visit = func(scope protoScope) {
		for i := range scope.Extensions().Len() {
			extension := dynamicpb.NewExtensionType(scope.Extensions().Get(i)).TypeDescriptor()
			extended := extension.ContainingMessage().FullName()
			extensions[extended] = append(extensions[extended], extension)
		}
		for i := range scope.Messages().Len() {
			message := scope.Messages().Get(i)
			t.messages[message.FullName()] = &protoMessage{descriptor: message}
			visit(message)
		}
	}
	for file := range files.RangeFiles {
		visit(file)
	}
	for name, m := range t.messages {
		t.layOut(m, extensions[name])
	}
	return t
}

func (t *protoTypes) layOut(m *protoMessage, extensions []protoreflect.FieldDescriptor) {
	declared := m.descriptor.Fields()
	var fields []*protoField
	for i := range declared.Len() {
		fields = append(fields, t.newField(declared.Get(i)))
	}
	slices.SortFunc(extensions, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.FullName(), b.FullName()) })
	for _, extension := range extensions {
		fields = append(fields, t.newField(extension))
	}
	m.low, m.high, m.named = make([]*protoField, 2*len(fields)+8), map[protowire.Number]*protoField{}, map[string]*protoField{}
	for i, f := range fields {
		f.jsonPlace = i
		if int(f.number) < len(m.low) {
			m.low[f.number] = f
		} else {
			m.high[f.number] = f
		}
		if f.required {
			m.required = append(m.required, f)
		} else if tag := protowire.EncodeTag(f.number, f.wire); tag < 0x80 {
			m.plain[tag] = f.plainKind()
		}
	}
	for _, f := range fields {
		m.name(f)
	}
	// Extensions go first, and oneofs last.
	group := func(f *protoField) int {
		if f.descriptor.IsExtension() {
			return -1
		}
		return f.oneof
	}
	slices.SortFunc(fields, func(a, b *protoField) int {
		return cmp.Or(cmp.Compare(group(a), group(b)), cmp.Compare(a.number, b.number))
	})
	for i, f := range fields {
		f.wirePlace = i
	}

	name := m.descriptor.FullName()
	options, _ := m.descriptor.Options().(*descriptorpb.MessageOptions)
	m.special = name.Parent() == "google.protobuf" && slices.Contains(specialJSON, name.Name()) || options.GetMessageSetWireFormat()
	m.isAny = name == "google.protobuf.Any"
	is := func(f *protoField, kind protoreflect.Kind) bool { return f != nil && f.kind == kind && f.implicit }
	m.isTimestamp = name == "google.protobuf.Timestamp" && is(m.field(1), protoreflect.Int64Kind) && is(m.field(2), protoreflect.Int32Kind)
}

// name enters a field's names. Where two fields share one, the descriptor says whose it is.
func (m *protoMessage) name(f *protoField) {
	if f.descriptor.IsExtension() {
		m.named["["+string(f.descriptor.FullName())+"]"] = f
		return
	}
	fields, jsonName, textName := m.descriptor.Fields(), f.descriptor.JSONName(), f.descriptor.TextName()
	for _, name := range []string{jsonName, textName, strings.ToLower(jsonName), strings.ToLower(textName)} {
		owner := cmp.Or(fields.ByJSONName(name), fields.ByTextName(name))
		if bracketed := strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]"); owner != nil && !bracketed {
			m.named[name] = m.field(owner.Number())
		}
	}
}

func (t *protoTypes) newField(d protoreflect.FieldDescriptor) *protoField {
	f := &protoField{
		descriptor: d, number: d.Number(), kind: d.Kind(), wire: wireOf(d.Kind()), key: string(appendQuoted(nil, []byte(d.JSONName()), true)) + ":",
		isList: d.IsList(), isMap: d.IsMap(), packed: d.IsPacked(), required: d.Cardinality() == protoreflect.Required,
		implicit: !d.HasPresence() && !d.IsExtension() && d.Cardinality() != protoreflect.Repeated,
		proto3:   d.Kind() == protoreflect.StringKind && d.Syntax() == protoreflect.Proto3,
		isNull:   d.Enum() != nil && d.Enum().FullName() == "google.protobuf.NullValue",
	}
	features, _ := d.(interface{ EnforceUTF8() bool })
	f.verified = f.proto3 || f.kind == protoreflect.StringKind && d.Syntax() == protoreflect.Editions && features != nil && features.EnforceUTF8()
	f.takesNull = f.isNull
	if message := d.Message(); message != nil {
		f.message, f.takesNull = t.messages[message.FullName()], message.FullName() == "google.protobuf.Value"
	}
	if oneof := d.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		f.oneof = oneof.Index() + 1
	}
	return f
}

func (f *protoField) plainKind() plainKind {
	switch {
	case f.kind == protoreflect.StringKind:
		return plainText
	case f.wire == protowire.VarintType:
		return plainVarint
	case f.wire == protowire.Fixed64Type:
		return plainFixed64
	}
	return notPlain
}

// field returns nil for an unknown number.
func (m *protoMessage) field(number protowire.Number) *protoField {
	if uint(number) < uint(len(m.low)) {
		return m.low[number]
	}
	return m.high[number]
}

func wireOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	default:
		return protowire.VarintType
	}
}
