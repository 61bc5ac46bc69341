package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/topicferry/topicferry/internal/problem"
)

// settings is what viper takes: lower-case keys with typed values, lists of settings, or more settings.
type settings = map[string]any

// A walker checks the YAML tree against Config's types, and notes each key's line.
// Viper alone would ignore unknown keys, lose the lines and guess at types.
type walker struct {
	*report
}

// An entry is a key of a YAML mapping with its value.
type entry struct {
	name       string
	key, value *yaml.Node
}

func (w walker) section(node *yaml.Node, typ reflect.Type, path string) settings {
	values := settings{}
	fields := fieldsOf(typ)
	if node.Kind != yaml.MappingNode {
		w.reject(w.lineOf(path, node), path, "expected keys with values, found "+describeNode(node),
			fmt.Sprintf("write keys such as %q, each with a space after its colon", fields[0].key+": ..."))
		return values
	}
	for _, item := range w.entries(node, path) {
		known := slices.IndexFunc(fields, func(f field) bool { return f.key == item.name })
		switch {
		case known >= 0:
			w.set(values, item, fields[known].typ, joinKey(path, item.name))
		case path == "" && strings.HasPrefix(item.name, "x-"): // a place to define anchors
		case !w.full():
			w.unknownKey(item, node, typ, path)
		}
	}
	return values
}

// entries lists a mapping's own keys, then those that it merges in with <<. The first of a name wins, as in YAML.
func (w walker) entries(mapping *yaml.Node, path string) []entry {
	var entries []entry
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := resolveAlias(pair[0]), resolveAlias(pair[1])
		name := strings.ToLower(key.Value)
		switch first, repeated := lines[name]; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case repeated:
			w.add(SeverityError, origin{line: key.Line, key: joinKey(path, keyWord(name))},
				fmt.Sprintf("is already set on line %d", first), "keep one of the two")
		default:
			lines[name] = key.Line
			entries = append(entries, entry{name: name, key: key, value: value})
		}
	}
	for _, other := range merged {
		other = resolveAlias(other)
		if other.Kind != yaml.MappingNode {
			w.reject(mapping.Line, joinKey(path, "<<"), "merges "+describeNode(other), "merge an alias of keys with values, as in <<: *common")
			continue
		}
		for _, item := range w.entries(other, path) {
			if _, set := lines[item.name]; !set {
				lines[item.name] = item.key.Line
				entries = append(entries, item)
			}
		}
	}
	return entries
}

// set stores an entry's value. A key without a value is as good as absent.
func (w walker) set(values settings, item entry, typ reflect.Type, path string) {
	if isNull(item.value) && item.value.Anchor == "" {
		return
	}
	w.origins[path] = origin{line: item.key.Line, key: path}
	delete(w.failed, path) // An earlier unknown key may have been taken for this one.
	switch {
	case typ.Kind() == reflect.Struct:
		values[item.name] = w.section(item.value, typ, path)
	case isListOfSections(typ):
		values[item.name] = w.sections(item.value, typ.Elem(), path)
	case typ.Kind() == reflect.Slice && item.value.Kind == yaml.SequenceNode:
		list := reflect.MakeSlice(typ, 0, len(item.value.Content))
		for i, element := range item.value.Content {
			key := itemKey(path, i)
			w.origins[key] = origin{line: element.Line, key: key}
			value, _ := w.scalar(resolveAlias(element), typ.Elem(), key)
			list = reflect.Append(list, value)
		}
		values[item.name] = list.Interface()
	default:
		if value, ok := w.scalar(item.value, typ, path); ok {
			values[item.name] = value.Interface()
		}
	}
}

func (w walker) sections(node *yaml.Node, typ reflect.Type, path string) []settings {
	if node.Kind != yaml.SequenceNode {
		w.reject(w.lineOf(path, node), path, "expected a list, found "+describeNode(node),
			fmt.Sprintf("start each item with a dash, as in %q", "- "+fieldsOf(typ)[0].key+": ..."))
		return nil
	}
	list := make([]settings, len(node.Content))
	for i, element := range node.Content {
		key := itemKey(path, i)
		w.origins[key] = origin{line: element.Line, key: key}
		list[i] = w.section(resolveAlias(element), typ, key)
	}
	return list
}

func (w walker) scalar(node *yaml.Node, typ reflect.Type, path string) (reflect.Value, bool) {
	value := reflect.Zero(typ)
	var bad *problem.Problem
	switch {
	case isBarePlaceholder(node):
		value, bad = parseScalar("{"+node.Content[0].Value+"}", typ)
	case node.Kind == yaml.MappingNode && node.Style&yaml.FlowStyle != 0 && typ.Kind() == reflect.String:
		bad = invalid("YAML reads an unquoted { as the start of a section",
			`put the value in quotes; the placeholder in a name is "{topic}"`)
	case node.Kind != yaml.ScalarNode && typ.Kind() == reflect.Slice:
		bad = invalid("expected a list, found "+describeNode(node), "write it as [first, second]")
	case node.Kind != yaml.ScalarNode:
		bad = invalid("expected a single value, found "+describeNode(node),
			"write one value, in quotes if it holds brackets or a colon and a space")
	case !strings.HasPrefix(node.Tag, "!!") || isNull(node) && node.Anchor != "":
		bad = invalid("YAML reads a leading ! or & as markup", "put the value in quotes")
	case isNull(node):
		bad = invalid("is empty", "remove the item, or put it in quotes")
	default:
		value, bad = parseScalar(node.Value, typ)
	}
	if bad != nil {
		w.reject(w.lineOf(path, node), path, bad.Cause, bad.Cure)
	}
	return value, bad == nil
}

// isBarePlaceholder recognises an unquoted {topic}, which to YAML is a mapping with one key and no value.
func isBarePlaceholder(node *yaml.Node) bool {
	return node.Kind == yaml.MappingNode && node.Style&yaml.FlowStyle != 0 && len(node.Content) == 2 &&
		strings.EqualFold(node.Content[0].Value, "topic") && isNull(node.Content[1])
}

// lineOf prefers the key's line, since a value may start further down or behind an alias.
func (w walker) lineOf(path string, node *yaml.Node) int {
	if from, ok := w.origins[path]; ok {
		return from.line
	}
	return node.Line
}

// describeNode never shows the value, which may be a secret in the wrong place.
func describeNode(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "keys with values"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(node):
		return "nothing"
	default:
		return "a single value"
	}
}
