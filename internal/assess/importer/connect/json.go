package connect

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/assess/importer"
)

const maxDepth = 32

// A node is a JSON value that knows its line, and in an object its name.
type node struct {
	name string
	line int
	// opener is { or [, or 0 for a scalar, which has text.
	opener   json.Delim
	text     string
	children []*node
}

func (n *node) member(name string) *node {
	for _, child := range slices.Backward(n.children) {
		if child.name == name {
			return child
		}
	}
	return &node{}
}

type jsonReader struct {
	file    importer.File
	decoder *json.Decoder
	// line is the line at the offset counted.
	line, counted int
}

// parseJSON reads any number of JSON values, in each of the shapes that Connect's REST API takes and gives.
func parseJSON(file importer.File) (documents []*document, err error) {
	r := &jsonReader{file: file, decoder: json.NewDecoder(bytes.NewReader(file.Data)), line: 1}
	r.decoder.UseNumber()
	for len(bytes.TrimSpace(file.Data[r.decoder.InputOffset():])) > 0 {
		top, err := r.value(0)
		if err != nil {
			return nil, err
		}
		documents, err = r.appendDocuments(documents, top)
		if err != nil {
			return nil, err
		}
	}
	return documents, nil
}

// token returns the next token and moves line to it. Its error quotes nothing, as the text may be a secret.
func (r *jsonReader) token() (json.Token, error) {
	rest := bytes.TrimLeft(r.file.Data[r.decoder.InputOffset():], " \t\r\n,:")
	if start := len(r.file.Data) - len(rest); start > r.counted {
		r.line, r.counted = r.line+bytes.Count(r.file.Data[r.counted:start], []byte("\n")), start
	}
	token, err := r.decoder.Token()
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, r.errorf(r.line, "the JSON ends too soon; check that the whole file was saved")
	case err != nil:
		return nil, r.errorf(r.line, "is not valid JSON; look here for a comma too many or too few, a comment, or a quote or line break in a string")
	}
	return token, nil
}

func (r *jsonReader) errorf(line int, format string, args ...any) error {
	return importer.Errorf(importer.Place{File: r.file.Name, Line: line}, format, args...)
}

func (r *jsonReader) value(depth int) (*node, error) {
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	n := &node{line: r.line}
	n.opener, _ = token.(json.Delim)
	if n.opener == 0 {
		if token != nil {
			n.text = fmt.Sprint(token)
		}
		return n, nil
	}
	if depth == maxDepth {
		return nil, r.errorf(r.line, "the JSON is nested more than %d deep; check that it is the right file", maxDepth)
	}
	for r.decoder.More() {
		child, err := r.child(n, depth+1)
		if err != nil {
			return nil, err
		}
		n.children = append(n.children, child)
	}
	_, err = r.token()
	return n, err
}

func (r *jsonReader) child(parent *node, depth int) (*node, error) {
	if parent.opener == '[' {
		return r.value(depth)
	}
	name, err := r.token()
	if err != nil {
		return nil, err
	}
	line := r.line
	child, err := r.value(depth)
	if err == nil {
		child.name, child.line = fmt.Sprint(name), line
	}
	return child, err
}

func (r *jsonReader) appendDocuments(documents []*document, n *node) (_ []*document, err error) {
	isScalar := func(child *node) bool { return child.opener == 0 }
	switch config, name := n.member("config"), n.member("name"); {
	case n.opener == 0:
		return nil, r.errorf(n.line, "is not a connector's config; to get the configs, use GET /connectors?expand=info")
	case config.opener == '{' && slices.ContainsFunc(config.children, isScalar):
		d := r.document(config)
		// Connect refuses two names that differ, so either will do.
		d.Line = n.line
		if name.text != "" && d.get("name") == nil {
			d.add("name", name.text, name.line)
		}
		return append(documents, d), nil
	case n.member("info").member("config").member(classKey).text != "":
		return r.appendDocuments(documents, n.member("info"))
	case n.opener == '{' && slices.ContainsFunc(n.children, isScalar):
		return append(documents, r.document(n)), nil
	}
	for _, child := range n.children {
		documents, err = r.appendDocuments(documents, child)
		if err != nil {
			return nil, err
		}
	}
	return documents, nil
}

func (r *jsonReader) document(config *node) *document {
	d := &document{Place: importer.Place{File: r.file.Name, Line: config.line}, properties: map[string]*property{}}
	for _, child := range config.children {
		earlier := d.properties[child.name]
		p := d.add(child.name, child.flat(), child.line)
		p.quoted = true
		if earlier != nil && earlier.value != p.value {
			p.replaces = earlier.Line
		}
	}
	return d
}

// flat is a value as a property: a list has commas, and an object, which only a credential can be, is not kept.
func (n *node) flat() string {
	switch n.opener {
	case '{':
		return "{...}"
	case '[':
		items := make([]string, len(n.children))
		for i, child := range n.children {
			items[i] = child.flat()
		}
		return strings.Join(items, ",")
	default:
		return n.text
	}
}
