package docs

import (
	"flag"
	"testing"

	"github.com/topicferry/topicferry/tools/reference"
)

//go:generate go test -run ^TestTheConfigReferenceIsCurrent$ . -update

var update = flag.Bool("update", false, "rewrite the generated files")

func TestTheConfigReferenceIsCurrent(t *testing.T) {
	keys, err := reference.Keys("../config")
	if err != nil {
		t.Error(err)
	}
	if keys == nil {
		return
	}
	schema, err := keys.Schema()
	if err != nil {
		t.Fatal(err)
	}
	for path, text := range map[string]string{"reference/config.md": keys.ConfigPage(), "topicferry.schema.json": schema} {
		if err := reference.Keep(path, text, *update); err != nil {
			t.Error(err)
		}
	}
}
