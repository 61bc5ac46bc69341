package revision

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A nester prints a message with everything that it uses inside it.
//
// The message's own nested types stay where they are. Every other type goes into one nested message, under a name made
// from its full name alone. So no two can clash, and no name depends on what else a version has, which would make
// revisions incompatible. An enum gets a message around it, since its values share the scope that it is in.
type nester struct {
	root      protoreflect.MessageDescriptor
	foreign   map[protoreflect.FullName]protoreflect.Descriptor
	container string // the message that holds the foreign types
	// proto2 can say all that proto3 can, so one type that needs it decides.
	proto2 bool

	text  strings.Builder
	depth int
}

func nest(root protoreflect.MessageDescriptor) string {
	n := nester{root: root, foreign: map[protoreflect.FullName]protoreflect.Descriptor{}, container: "Imported_", proto2: root.Syntax() != protoreflect.Proto3}
	for _, field := range fieldsUnder(withNested(root)...) {
		if used := typeOf(field); used != nil && !field.IsMap() && !n.owns(used) {
			n.foreign[used.FullName()] = used
			n.proto2 = n.proto2 || used.Syntax() != protoreflect.Proto3
		}
	}
	for declares(root, protoreflect.Name(n.container)) {
		n.container += "_"
	}
	if n.proto2 {
		n.line(`syntax = "proto2";`)
	} else {
		n.line(`syntax = "proto3";`)
	}
	if name := root.ParentFile().Package(); name != "" {
		n.line("package %s;", name)
	}
	n.message(string(root.Name()), root)
	return n.text.String()
}

func declares(message protoreflect.MessageDescriptor, name protoreflect.Name) bool {
	for enum := range each(message.Enums()) {
		if enum.Name() == name || enum.Values().ByName(name) != nil {
			return true
		}
	}
	return message.Fields().ByName(name) != nil || message.Messages().ByName(name) != nil || message.Oneofs().ByName(name) != nil
}

func (n *nester) owns(used protoreflect.Descriptor) bool { return isWithin(used, n.root) }

// flatten is one to one, as no part of a name begins with a digit.
var flatten = strings.NewReplacer("_", "_0", ".", "_").Replace

// reference is absolute, so that no nearer name can hide it.
func (n *nester) reference(field protoreflect.FieldDescriptor) string {
	used, top := typeOf(field), "."+string(n.root.ParentFile().Package().Append(n.root.Name()))
	switch {
	case field.IsMap():
		return fmt.Sprintf("map<%s, %s>", field.MapKey().Kind(), n.reference(field.MapValue()))
	case used == nil:
		return field.Kind().String()
	case n.owns(used):
		return top + string(used.FullName()[len(n.root.FullName()):])
	}
	name := top + "." + n.container + "." + flatten(string(used.FullName()))
	if field.Enum() != nil {
		name += "." + string(used.Name())
	}
	return name
}

func (n *nester) line(format string, args ...any) {
	fmt.Fprintf(&n.text, strings.Repeat("  ", n.depth)+format+"\n", args...)
}

func (n *nester) block(keyword, name string, body func()) {
	n.line("%s %s {", keyword, name)
	n.depth++
	body()
	n.depth--
	n.line("}")
}

func (n *nester) message(name string, message protoreflect.MessageDescriptor) {
	n.block("message", name, func() {
		for field := range each(message.Fields()) {
			switch oneof := field.ContainingOneof(); {
			case oneof == nil || oneof.IsSynthetic():
				n.field(n.label(field), field)
			case oneof.Fields().Get(0).Number() == field.Number():
				n.block("oneof", string(oneof.Name()), func() {
					for member := range each(oneof.Fields()) {
						n.field("", member)
					}
				})
			}
		}
		if !n.owns(message) {
			return
		}
		for enum := range each(message.Enums()) {
			n.enum(enum)
		}
		for nested := range each(message.Messages()) {
			if !nested.IsMapEntry() {
				n.message(string(nested.Name()), nested)
			}
		}
		if message.FullName() == n.root.FullName() && len(n.foreign) > 0 {
			n.block("message", n.container, n.foreignTypes)
		}
	})
}

func (n *nester) foreignTypes() {
	for _, name := range slices.Sorted(maps.Keys(n.foreign)) {
		switch used := n.foreign[name].(type) {
		case protoreflect.MessageDescriptor:
			n.message(flatten(string(name)), used)
		case protoreflect.EnumDescriptor:
			n.block("message", flatten(string(name)), func() { n.enum(used) })
		}
	}
}

func (n *nester) enum(enum protoreflect.EnumDescriptor) {
	n.block("enum", string(enum.Name()), func() {
		numbers := map[protoreflect.EnumNumber]bool{}
		for value := range each(enum.Values()) {
			n.line("%s = %d;", value.Name(), value.Number())
			numbers[value.Number()] = true
		}
		if len(numbers) < enum.Values().Len() {
			n.line("option allow_alias = true;")
		}
	})
}

func (n *nester) label(field protoreflect.FieldDescriptor) string {
	if field.IsMap() || !n.proto2 && !field.IsList() && !field.HasOptionalKeyword() {
		return ""
	}
	return field.Cardinality().String() + " "
}

// field keeps the options that bear on the data. The others would need imports.
func (n *nester) field(label string, field protoreflect.FieldDescriptor) {
	var options []string
	kind := field.Kind()
	if field.JSONName() != defaultJSONName(field.Name()) {
		options = append(options, "json_name = "+strconv.QuoteToASCII(field.JSONName()))
	}
	packable := field.IsList() && kind != protoreflect.StringKind && kind != protoreflect.BytesKind && kind != protoreflect.MessageKind
	if packable && field.IsPacked() == n.proto2 {
		options = append(options, "packed = "+strconv.FormatBool(field.IsPacked()))
	}
	if field.HasDefault() {
		value := protodesc.ToFieldDescriptorProto(field).GetDefaultValue()
		switch kind {
		case protoreflect.StringKind:
			value = strconv.QuoteToASCII(value)
		case protoreflect.BytesKind:
			value = strconv.QuoteToASCII(string(field.Default().Bytes()))
		}
		options = append(options, "default = "+value)
	}
	suffix := ""
	if len(options) > 0 {
		suffix = " [" + strings.Join(options, ", ") + "]"
	}
	n.line("%s%s %s = %d%s;", label, n.reference(field), field.Name(), field.Number(), suffix)
}

func defaultJSONName(name protoreflect.Name) string {
	words := strings.Split(string(name), "_")
	for i, word := range words {
		if i > 0 && word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}
