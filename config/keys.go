package config

import (
	"reflect"
	"slices"
)

// A field is a key that a struct accepts, as its mapstructure tags say.
type field struct {
	// key is a name, or for leafFields a dotted path.
	key   string
	index []int
	// typ is the field's type, or the type that it points to.
	typ reflect.Type
}

// fieldsOf lists the keys of a struct, with those of embedded structs among them.
func fieldsOf(parent reflect.Type) []field {
	var fields []field
	for _, member := range reflect.VisibleFields(parent) {
		key, typ := member.Tag.Get("mapstructure"), member.Type
		if typ.Kind() == reflect.Pointer {
			typ = typ.Elem()
		}
		if key != "" && !member.Anonymous {
			fields = append(fields, field{key: key, index: member.Index, typ: typ})
		}
	}
	return fields
}

// leafFields lists the scalars and lists at every depth of a struct. It does not look into lists.
func leafFields(parent reflect.Type) []field {
	var leaves []field
	for _, member := range fieldsOf(parent) {
		if member.typ.Kind() != reflect.Struct {
			leaves = append(leaves, member)
			continue
		}
		for _, leaf := range leafFields(member.typ) {
			leaf.key, leaf.index = joinKey(member.key, leaf.key), slices.Concat(member.index, leaf.index)
			leaves = append(leaves, leaf)
		}
	}
	return leaves
}

// keyPaths lists every key below a struct, sections included, in the form routes[].kafka.topic.
// It leaves out what is below defaults, which repeats routes[].
func keyPaths(parent reflect.Type) []string {
	var paths []string
	for _, member := range fieldsOf(parent) {
		paths = append(paths, member.key)
		prefix, inner := member.key, member.typ
		if inner.Kind() == reflect.Slice {
			prefix, inner = prefix+"[]", inner.Elem()
		}
		if inner.Kind() == reflect.Struct && member.key != "defaults" {
			for _, path := range keyPaths(inner) {
				paths = append(paths, joinKey(prefix, path))
			}
		}
	}
	return paths
}

func isListOfSections(typ reflect.Type) bool {
	return typ.Kind() == reflect.Slice && typ.Elem().Kind() == reflect.Struct
}
