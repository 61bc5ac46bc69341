package revision

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/twmb/avro"
)

// ParseAvro takes what registries and Pub/Sub hold although the specification forbids it, and what changes no value's bytes:
// defaults of another type than their field's, and decimals that cannot be. It leaves those out.
func ParseAvro(cache *avro.SchemaCache, text string, options ...avro.SchemaOpt) (*avro.Schema, error) {
	parsed, err := cache.Parse(text, options...)
	if err == nil || !json.Valid([]byte(text)) {
		return parsed, err
	}
	var tree any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&tree) // it is valid JSON
	dropInvalid(tree)
	mended, _ := json.Marshal(tree) // it came from JSON
	return cache.Parse(string(mended), options...)
}

// dropInvalid keeps sound defaults and decimals, which count for the revisions and subscribers of a Pub/Sub schema.
func dropInvalid(schema any) {
	branches, _ := schema.([]any)
	for _, branch := range branches {
		dropInvalid(branch)
	}
	node, ok := schema.(map[string]any)
	if !ok {
		return
	}
	dropInvalid(node["items"])
	dropInvalid(node["values"])
	fields, _ := node["fields"].([]any)
	for _, item := range fields {
		field, _ := item.(map[string]any)
		if !mayHold(field["type"], field["default"]) {
			delete(field, "default")
		}
		dropInvalid(field["type"])
	}
	if node["logicalType"] == "decimal" && (node["type"] == "bytes" || node["type"] == "fixed") {
		alone, _ := json.Marshal(node) // it came from JSON
		if _, err := avro.Parse(string(alone), avro.WithLaxNames(nil)); err != nil {
			delete(node, "logicalType")
			delete(node, "precision")
			delete(node, "scale")
		}
	}
}

// mayHold goes by the kind of a JSON value alone.
func mayHold(schema, value any) bool {
	if branches, ok := schema.([]any); ok {
		return slices.ContainsFunc(branches, func(branch any) bool { return mayHold(branch, value) })
	} else if node, ok := schema.(map[string]any); ok {
		return mayHold(node["type"], value)
	}
	name, _ := schema.(string)
	kind, builtIn := jsonKinds[name]
	switch value.(type) {
	case nil:
		return kind == "null"
	case bool:
		return kind == "boolean"
	case json.Number:
		return kind == "number"
	case string:
		return !builtIn || kind == "string"
	case []any:
		return kind == "array"
	}
	return !builtIn || kind == "object"
}

// jsonKinds says how a default of each built-in type is written.
var jsonKinds = map[string]string{
	"null": "null", "boolean": "boolean", "int": "number", "long": "number", "float": "number", "double": "number",
	"bytes": "string", "string": "string", "fixed": "string", "enum": "string",
	"array": "array", "record": "object", "error": "object", "map": "object",
}
