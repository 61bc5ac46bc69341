package schema

import (
	"fmt"
	"strings"

	"github.com/twmb/avro"

	"github.com/topicferry/topicferry/internal/schema/revision"
)

// An avroType is a schema's wire shape, without logical types. Values are walked by it rather than decoded by the library
// into Go values, which would cost a hostile value's size many times over, reorder maps, and round what logical types hold.
type avroType struct {
	kind avroKind
	// name tags the type in a union.
	name string
	// parts are a record's fields or a union's branches, or the one type of an array's items or a map's values.
	parts []*avroType
	// labels are a record's field names or an enum's symbols, and places their positions, or those of a union's tags.
	labels []string
	places map[string]int
	// quoted has the labels or tags as JSON: a symbol, a field's name with what goes around it, or the start of a branch.
	quoted []string
	size   int
}

type avroKind uint8

const (
	avroNull avroKind = iota
	avroBoolean
	avroInt
	avroLong
	avroFloat
	avroDouble
	avroBytes
	avroString
	avroFixed
	avroEnum
	avroRecord
	avroArray
	avroMap
	avroUnion
)

var avroKinds = map[string]avroKind{
	"null": avroNull, "boolean": avroBoolean, "int": avroInt, "long": avroLong, "float": avroFloat, "double": avroDouble,
	"bytes": avroBytes, "string": avroString, "fixed": avroFixed, "enum": avroEnum, "record": avroRecord, "error": avroRecord,
	"array": avroArray, "map": avroMap, "union": avroUnion,
}

func (s *Schema) parseAvro(text string, references []schemaFile) (err error) {
	var cache avro.SchemaCache
	for _, reference := range references {
		if _, err := parseLeniently(&cache, reference.text); err != nil {
			return fmt.Errorf("%s: %w", reference.name, err)
		}
	}
	s.Avro, err = parseLeniently(&cache, text)
	if err != nil {
		return err
	}
	s.avro, err = avroNames{}.compile(s.Avro.Root(), "")
	return err
}

// parseLeniently also takes names that only registries allow, such as namespaces with dashes.
func parseLeniently(cache *avro.SchemaCache, text string) (*avro.Schema, error) {
	if parsed, err := cache.Parse(text); err == nil {
		return parsed, nil
	}
	return revision.ParseAvro(cache, text, avro.WithLaxNames(nil))
}

// avroNames holds the named types so far, by full name.
type avroNames map[string]*avroType

func (names avroNames) compile(node *avro.SchemaNode, namespace string) (*avroType, error) {
	kind, builtIn := avroKinds[node.Type]
	// A named type may be called "array" or "error", so the word alone does not make a definition.
	defines := node.Name != "" || node.Items != nil || node.Values != nil || node.Branches != nil
	if !builtIn || kind >= avroFixed && !defines {
		for _, name := range []string{fullName(node.Type, namespace), strings.TrimPrefix(node.Type, ".")} {
			if known := names[name]; known != nil {
				return known, nil
			}
		}
		return nil, fmt.Errorf("the type %s is not defined before its use", node.Type)
	}
	t := &avroType{kind: kind, name: node.Type, size: node.Size, places: map[string]int{}}
	if kind == avroRecord || kind == avroEnum || kind == avroFixed {
		t.name = fullName(node.Name, node.Namespace)
		names[t.name], namespace = t, t.name[:max(strings.LastIndexByte(t.name, '.'), 0)]
	}
	var parts []*avro.SchemaNode
	switch kind {
	case avroEnum:
		t.labels = node.Symbols
	case avroRecord:
		for i := range node.Fields {
			t.labels, parts = append(t.labels, node.Fields[i].Name), append(parts, &node.Fields[i].Type)
		}
	case avroArray:
		parts = append(parts, node.Items)
	case avroMap:
		parts = append(parts, node.Values)
	case avroUnion:
		for i := range node.Branches {
			parts = append(parts, &node.Branches[i])
		}
	}
	for i, label := range t.labels {
		t.places[label] = i
		quoted := string(appendQuoted(nil, []byte(label), false))
		if kind == avroRecord {
			quoted = ","[:min(i, 1)] + quoted + ":"
		}
		t.quoted = append(t.quoted, quoted)
	}
	for i, part := range parts {
		compiled, err := names.compile(part, namespace)
		if err != nil {
			return nil, err
		}
		t.parts = append(t.parts, compiled)
		if kind == avroUnion {
			t.places[compiled.name] = i
			t.quoted = append(t.quoted, "{"+string(appendQuoted(nil, []byte(compiled.name), false))+":")
		}
	}
	return t, nil
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

// A fieldError names the innermost field of a fault. The name is the schema's, never the payload's.
type fieldError struct {
	field string
	why   error
}

func (e *fieldError) Error() string { return fmt.Sprintf("%v, in field %s", e.why, e.field) }

func inField(name string, why error) error {
	if _, named := why.(*fieldError); named { //nolint:errorlint // nothing wraps it
		return why
	}
	return &fieldError{field: name, why: why}
}
