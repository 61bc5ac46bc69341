// Package editor checks YAML against a JSON Schema, as a user's editor would. Only tests use it.
package editor

import (
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

// Editor holds a compiled schema.
type Editor struct{ schema *jsonschema.Schema }

// Open fails if the file is not a sound schema.
func Open(path string) (*Editor, error) {
	schema, err := jsonschema.NewCompiler().Compile(path)
	return &Editor{schema}, err
}

// Check returns what the editor would mark in a YAML document.
func (e *Editor) Check(text string) error {
	var document any
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return err
	}
	return e.schema.Validate(document)
}
