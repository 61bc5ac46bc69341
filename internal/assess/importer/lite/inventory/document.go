package inventory

import (
	"bytes"
	"encoding/json"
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
		problems := r.failures
		root := r.fromYAML(file.Name, document.Content[0], 0)
		if r.failures > problems {
			return nil
		}
		documents = append(documents, root)
	}
}

func (r *reader) fromYAML(file string, source *yaml.Node, depth int) *node {
	n := &node{place: importer.Place{File: file, Line: source.Line}}
	switch {
	case depth > maxDepth:
		r.failTooDeep(n.place)
	case source.Kind == yaml.AliasNode:
		r.fail(n.place, "the value is an alias, which gcloud never writes", "write the value out")
	case source.Kind == yaml.SequenceNode:
		for _, item := range source.Content {
			n.items = append(n.items, r.fromYAML(file, item, depth+1))
		}
	case source.Kind == yaml.MappingNode:
		n.fields = map[string]*node{}
		written := map[string]bool{}
		for i := 0; i < len(source.Content); i += 2 {
			key, value := source.Content[i], r.fromYAML(file, source.Content[i+1], depth+1)
			if written[key.Value] {
				r.fail(importer.Place{File: file, Line: key.Line}, quote(key.Value)+" is written twice", "put a line of --- between two resources")
			}
			written[key.Value], n.fields[fold(key.Value)] = true, value
		}
	case source.Tag != "!!null":
		n.text = source.Value
	}
	return n
}

var errTooDeep = fmt.Errorf("values are nested more than %d deep", maxDepth)

func (r *reader) failTooDeep(at importer.Place) {
	r.fail(at, errTooDeep.Error(), "check that it is the right file")
}

func (r *reader) jsonDocuments(file importer.File) []*node {
	walker := jsonWalker{file: file, decoder: json.NewDecoder(bytes.NewReader(file.Data)), line: 1}
	walker.decoder.UseNumber()
	var documents []*node
	for len(bytes.TrimSpace(file.Data[walker.decoder.InputOffset():])) > 0 {
		document, err := walker.value(0)
		switch {
		case errors.Is(err, errTooDeep):
			r.failTooDeep(walker.place())
			return nil
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			r.fail(walker.place(), "the JSON ends too early", "save it again")
			return nil
		case err != nil:
			r.fail(walker.place(), "not valid JSON: "+err.Error(), "mend this line, or save the file again")
			return nil
		}
		documents = append(documents, document)
	}
	return documents
}

// A jsonWalker builds nodes from tokens, since Decode forgets where values were.
type jsonWalker struct {
	file    importer.File
	decoder *json.Decoder
	// line is that of the byte at offset.
	line, offset int
}

func (w *jsonWalker) place() importer.Place {
	reached := int(w.decoder.InputOffset())
	w.line, w.offset = w.line+bytes.Count(w.file.Data[w.offset:reached], []byte("\n")), reached
	return importer.Place{File: w.file.Name, Line: w.line}
}

func (w *jsonWalker) value(depth int) (*node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	token, err := w.decoder.Token()
	if err != nil {
		return nil, err
	}
	n := &node{place: w.place()}
	switch token {
	case nil:
		return n, nil
	case json.Delim('['):
		err = w.items(n, depth+1)
	case json.Delim('{'):
		err = w.fields(n, depth+1)
	default:
		n.text = fmt.Sprint(token)
		return n, nil
	}
	if err == nil {
		_, err = w.decoder.Token()
	}
	return n, err
}

func (w *jsonWalker) items(list *node, depth int) error {
	for w.decoder.More() {
		item, err := w.value(depth)
		if err != nil {
			return err
		}
		list.items = append(list.items, item)
	}
	return nil
}

func (w *jsonWalker) fields(object *node, depth int) error {
	object.fields = map[string]*node{}
	written := map[string]bool{}
	for w.decoder.More() {
		key, err := w.value(depth)
		if err != nil {
			return err
		}
		if written[key.text] {
			return errors.New(quote(key.text) + " is written twice")
		}
		written[key.text] = true
		object.fields[fold(key.text)], err = w.value(depth)
		if err != nil {
			return err
		}
	}
	return nil
}
