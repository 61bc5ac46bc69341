package inventory

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/topicferry/topicferry/internal/assess/importer"
)

const maxDepth = 100

// A node is a value of JSON, YAML or HCL, with its place. Null is a node that holds nothing, or nil.
type node struct {
	place  importer.Place
	text   string
	items  []*node
	fields map[string]*node
}

var keyNoise = strings.NewReplacer("_", "", "-", "")

// fold makes the API's partitionConfig and Terraform's partition_config one key.
func fold(key string) string { return strings.ToLower(keyNoise.Replace(strings.TrimSpace(key))) }

// at follows keys, and returns nil where one is missing. It looks into a list of one, which is how Terraform stores a block.
func (n *node) at(keys ...string) *node {
	for _, key := range keys {
		if n != nil && len(n.items) == 1 {
			n = n.items[0]
		}
		if n == nil {
			return nil
		}
		n = n.fields[fold(key)]
	}
	return n
}

func (n *node) value() string {
	if n == nil {
		return ""
	}
	return strings.TrimSpace(n.text)
}

func (n *node) isEmpty() bool { return n == nil || n.value() == "" && len(n.items)+len(n.fields) == 0 }

func (n *node) list() []*node {
	if n == nil {
		return nil
	}
	return n.items
}

// startsAsJSON includes a comment in slashes, which only the JSON parser points at.
var startsAsJSON = regexp.MustCompile(`^\s*[\[{/]`)

// documents parses a file of JSON or YAML. Either may hold several documents, as a loop over zones leaves them.
func (r *reader) documents(file importer.File) []*node {
	if startsAsJSON.Match(file.Data) {
		return r.jsonDocuments(file)
	}
	return r.yamlDocuments(file)
}

var yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?`)

func (r *reader) yamlDocuments(file importer.File) []*node {
	var documents []*node
	for decoder := yaml.NewDecoder(bytes.NewReader(file.Data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents
		}
		if err != nil {
			at, message := importer.Place{File: file.Name, Line: 1}, err.Error() // The parser names every line but the first.
			if parts := yamlError.FindStringSubmatch(message); parts != nil {
				line, _ := strconv.Atoi(parts[1])
				at.Line, message = max(line, 1), message[len(parts[0]):]
			}
			r.fail(at, "not valid YAML: "+message, "save gcloud's output again with --format=json; a Terraform file's name must end in .tf")
			return nil
		}
		failures := r.failures
		root := r.fromYAML(file.Name, document.Content[0], 0)
		if r.failures > failures {
			return nil
		}
		documents = append(documents, root)
	}
}

func (r *reader) fromYAML(file string, value *yaml.Node, depth int) *node {
	n := &node{place: importer.Place{File: file, Line: value.Line}}
	switch {
	case depth > maxDepth:
		r.failTooDeep(n.place)
	case value.Kind == yaml.AliasNode:
		r.fail(n.place, "the value is an alias, which gcloud never writes", "write the value out")
	case value.Kind == yaml.SequenceNode:
		for _, item := range value.Content {
			n.items = append(n.items, r.fromYAML(file, item, depth+1))
		}
	case value.Kind == yaml.MappingNode:
		n.fields = map[string]*node{}
		written := map[string]bool{}
		for i := 0; i < len(value.Content); i += 2 {
			key, child := value.Content[i], r.fromYAML(file, value.Content[i+1], depth+1)
			if written[key.Value] {
				r.fail(importer.Place{File: file, Line: key.Line}, quote(key.Value)+" is written twice", "put a line of --- between two resources")
			}
			written[key.Value], n.fields[fold(key.Value)] = true, child
		}
	case value.Tag != "!!null":
		n.text = value.Value
	}
	return n
}

func (r *reader) failTooDeep(at importer.Place) {
	r.fail(at, fmt.Sprintf("values are nested more than %d deep", maxDepth), "check that it is the right file")
}

const mendJSON = "mend this line, or save the file again"

// jsonDocuments returns nil after an error.
func (r *reader) jsonDocuments(file importer.File) []*node {
	failures := r.failures
	values, at, err := importer.ParseJSON(file, maxDepth)
	switch {
	case errors.Is(err, importer.ErrTooDeep):
		r.failTooDeep(at)
	case errors.Is(err, importer.ErrCutShort):
		r.fail(at, "the JSON ends too early", "save it again")
	case err != nil:
		r.fail(at, "not valid JSON: "+err.Error(), mendJSON)
	}
	documents := r.fromJSON(file.Name, &importer.JSON{Opener: '[', Children: values}).items
	if r.failures > failures {
		return nil
	}
	return documents
}

func (r *reader) fromJSON(file string, value *importer.JSON) *node {
	n := &node{place: importer.Place{File: file, Line: value.Line}, text: value.Text, fields: map[string]*node{}}
	written := map[string]bool{}
	for _, child := range value.Children {
		switch {
		case value.Opener == '[':
			n.items = append(n.items, r.fromJSON(file, child))
		case written[child.Name]:
			at := importer.Place{File: file, Line: child.NameLine}
			r.fail(at, "not valid JSON: "+quote(child.Name)+" is written twice", mendJSON)
		default:
			written[child.Name], n.fields[fold(child.Name)] = true, r.fromJSON(file, child)
		}
	}
	return n
}
