package docs

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

type schemaNode struct {
	Ref                     string `json:"$ref"`
	Properties, Definitions map[string]schemaNode
	AllOf, AnyOf            []schemaNode
	Items                   *schemaNode
	Enum                    []string
	Default                 json.RawMessage
}

// facts lists what each key takes, and its default.
func (n schemaNode) facts(path string, definitions map[string]schemaNode) (facts []string) {
	if name, ok := strings.CutPrefix(n.Ref, "#/definitions/"); ok {
		if definitions[name].Properties == nil {
			return []string{path + " takes " + name}
		}
		n = definitions[name]
	}
	for _, word := range n.Enum {
		facts = append(facts, fmt.Sprintf("%s takes %q", path, word))
	}
	if n.Default != nil {
		facts = append(facts, fmt.Sprintf("%s defaults to %s", path, n.Default))
	}
	if n.Items != nil {
		facts = append(facts, n.Items.facts(path+"[]", definitions)...)
	}
	for _, part := range slices.Concat(n.AllOf, n.AnyOf) {
		facts = append(facts, part.facts(path, definitions)...)
	}
	for _, key := range slices.Sorted(maps.Keys(n.Properties)) {
		facts = append(facts, n.Properties[key].facts(strings.TrimPrefix(path+"."+key, "."), definitions)...)
	}
	return facts
}

// The schema is generated from the loader. The golden file is the first release's, so it must never change.
func TestVersion1OfTheConfigKeepsItsKeysWordsAndDefaults(t *testing.T) {
	encoded, err := os.ReadFile("topicferry.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	var schema schemaNode
	if err := json.Unmarshal(encoded, &schema); err != nil {
		t.Fatal(err)
	}
	facts := schema.facts("", schema.Definitions)
	released, err := os.ReadFile("testdata/config-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	for fact := range strings.SplitSeq(strings.TrimSpace(string(released)), "\n") {
		if !slices.Contains(facts, fact) {
			t.Errorf("users' files rely on this: %s", fact)
		}
	}
}
