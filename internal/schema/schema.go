// Package schema takes values out of a schema registry's framing, and puts them back into it.
//
// Every error of a Codec is an *UndecodableError, which is a record's own fault;
// a RegistryProblem, which never is; or a context's.
package schema

import (
	"fmt"
	"strconv"

	"github.com/google/uuid"
	"github.com/twmb/avro"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/topicferry/topicferry/internal/schema/revision"
)

// Kind is a schema's language.
type Kind string

// The kinds.
const (
	Avro       Kind = "Avro"
	Protobuf   Kind = "Protobuf"
	JSONSchema Kind = "JSON Schema"
)

// A Ref names a schema by its GUID, or by its ID if that is zero.
type Ref struct {
	ID   uint32
	GUID uuid.UUID
}

func (r Ref) String() string {
	if r.GUID != uuid.Nil {
		return "GUID " + r.GUID.String()
	}
	return "ID " + strconv.FormatUint(uint64(r.ID), 10)
}

// A Schema is a registry's schema, parsed with its references. It never changes.
type Schema struct {
	// Ref is what it was looked up by.
	Ref  Ref
	Kind Kind
	// Avro is set for that kind. Its String has the references inlined.
	Avro *avro.Schema
	// File is set for Protobuf, with its imports linked.
	File protoreflect.FileDescriptor
	// Sealed says that a rule encrypts the whole payload, which then has no structure to check or convert.
	Sealed bool

	// encryptsFields says that a rule encrypts some fields. They travel as ciphertext.
	encryptsFields bool

	avro *avroType
	// canonical has the types of File and its imports as written, and plain with the well-known types made ordinary.
	canonical, plain *protoTypes
	// countsMapEntries says that message indexes count the entries of maps, since the registry's text spells them out.
	countsMapEntries bool
	// size is that of its text and its references'.
	size int
}

// IsRaw reports whether the schema is Avro's bytes alone. Confluent's serializers write such a body without Avro's length.
func (s *Schema) IsRaw() bool { return s.Kind == Avro && s.avro.kind == avroBytes }

// Message returns the Protobuf message with a full name, or the file's first for an empty name. It is nil if there is none.
func (s *Schema) Message(name string) protoreflect.MessageDescriptor {
	if s.File == nil || s.File.Messages().Len() == 0 {
		return nil
	}
	if name == "" {
		return s.File.Messages().Get(0)
	}
	return revision.FindMessage(s.File, name)
}

// A Version is a schema's place in a subject.
type Version struct {
	Subject string
	Number  int
	ID      uint32
	// GUID is zero in a registry that has none.
	GUID   uuid.UUID
	Schema *Schema
}

func (v Version) String() string {
	return fmt.Sprintf("version %d of subject %s (ID %d)", v.Number, v.Subject, v.ID)
}

// A Writer is what a value was written with. Writers are comparable.
type Writer struct {
	Schema *Schema
	// Message is set for Protobuf.
	Message protoreflect.MessageDescriptor
}
