package revision

import (
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// protobufCovers wants each of the writer's fields and enum values under the same number and name. The revision may have more.
func protobufCovers(revision, writer protoreflect.MessageDescriptor, asJSON bool) bool {
	seen := map[[2]protoreflect.FullName]bool{}
	var covers func(r, w protoreflect.MessageDescriptor) bool
	covers = func(r, w protoreflect.MessageDescriptor) bool {
		pair := [2]protoreflect.FullName{r.FullName(), w.FullName()}
		if seen[pair] {
			return true
		}
		seen[pair] = true
		for number := range each(r.RequiredNumbers()) {
			if !w.RequiredNumbers().Has(number) {
				return false
			}
		}
		// Fields that the writer can set together must not displace each other.
		writtenSlots := map[protoreflect.Name]protoreflect.Name{}
		for written := range each(w.Fields()) {
			field := r.Fields().ByNumber(written.Number())
			if field == nil || shape(field) != shape(written) || asJSON && field.JSONName() != written.JSONName() ||
				field.Enum() != nil && missingValue(field.Enum(), written.Enum()) != "" ||
				field.Message() != nil && !covers(field.Message(), written.Message()) {
				return false
			}
			if other, shared := writtenSlots[slot(field)]; shared && other != slot(written) {
				return false
			}
			writtenSlots[slot(field)] = slot(written)
		}
		return true
	}
	return covers(revision, writer)
}

func shape(field protoreflect.FieldDescriptor) string {
	return fmt.Sprintln(field.Name(), field.Kind(), field.IsList(), field.IsMap())
}

// slot names the field's oneof, or else the field.
func slot(field protoreflect.FieldDescriptor) protoreflect.Name {
	if oneof := field.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		return oneof.Name()
	}
	return field.Name()
}

// missingValue names a value of wanted that enum lacks, if there is one.
func missingValue(enum, wanted protoreflect.EnumDescriptor) protoreflect.Name {
	for value := range each(wanted.Values()) {
		if found := enum.Values().ByName(value.Name()); found == nil || found.Number() != value.Number() {
			return value.Name()
		}
	}
	return ""
}

// protobufClash says why Pub/Sub would not keep both definitions as revisions of one schema, or nothing.
func protobufClash(earlier, later protoreflect.MessageDescriptor) string {
	if earlier.FullName() != later.FullName() {
		return fmt.Sprintf("message %s became %s", earlier.FullName(), later.FullName())
	}
	before := map[protoreflect.FullName]protoreflect.MessageDescriptor{}
	for _, message := range withNested(earlier) {
		before[message.FullName()] = message
	}
	for _, message := range withNested(later) {
		if old := before[message.FullName()]; old != nil {
			if change := forbiddenChange(old, message); change != "" {
				return change + ", and Pub/Sub lets a revision only add or remove optional fields"
			}
		}
	}
	return ""
}

func forbiddenChange(old, now protoreflect.MessageDescriptor) string {
	for field := range each(old.Fields()) {
		if now.Fields().ByNumber(field.Number()) == nil && field.Cardinality() != protoreflect.Optional {
			return fmt.Sprintf("the %s field %s.%s was removed", field.Cardinality(), old.Name(), field.Name())
		}
	}
	for field := range each(now.Fields()) {
		name := fmt.Sprintf("field %s.%s", now.Name(), field.Name())
		switch was := old.Fields().ByNumber(field.Number()); {
		case was == nil && old.Fields().ByName(field.Name()) != nil:
			return name + " has another number"
		case was == nil && field.Cardinality() != protoreflect.Optional:
			return fmt.Sprintf("the %s %s was added", field.Cardinality(), name)
		case was == nil:
		case shape(was) != shape(field) || slot(was) != slot(field) || was.JSONName() != field.JSONName() ||
			was.Cardinality() != field.Cardinality() || was.HasPresence() != field.HasPresence() ||
			typeOf(was) != nil && typeOf(was).FullName() != typeOf(field).FullName():
			return name + " was edited"
		case was.Enum() != nil:
			if value := missingValue(was.Enum(), field.Enum()); value != "" {
				return fmt.Sprintf("enum %s gained %s", field.Enum().Name(), value)
			}
			if value := missingValue(field.Enum(), was.Enum()); value != "" {
				return fmt.Sprintf("enum %s lost %s", field.Enum().Name(), value)
			}
		}
	}
	return ""
}
