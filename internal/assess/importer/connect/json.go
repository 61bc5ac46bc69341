package connect

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/assess/importer"
	"github.com/topicferry/topicferry/internal/lists"
)

const maxDepth = 32

// member returns the last of an object's members with a name, as Connect does, or else an empty value.
func member(n *importer.JSON, name string) *importer.JSON {
	for _, child := range slices.Backward(n.Children) {
		if child.Name == name {
			return child
		}
	}
	return &importer.JSON{}
}

// parseJSON reads any number of JSON values, in each of the shapes that Connect's REST API takes and gives.
// Its error quotes nothing, as the text may be a secret.
func parseJSON(file importer.File) ([]*document, error) {
	values, at, err := importer.ParseJSON(file, maxDepth)
	switch {
	case errors.Is(err, importer.ErrCutShort):
		return nil, importer.Errorf(at, "the JSON ends too soon").WithCure("check that the whole file was saved")
	case errors.Is(err, importer.ErrTooDeep):
		return nil, importer.Errorf(at, "the JSON is nested more than %d deep", maxDepth).
			WithCure("check that it is the right file")
	case err != nil:
		return nil, importer.Errorf(at, "is not valid JSON").
			WithCure("look here for a comma too many or too few, a comment, or a quote or line break in a string")
	}
	return appendDocuments(nil, file.Name, &importer.JSON{Opener: '[', Children: values})
}

func appendDocuments(documents []*document, file string, n *importer.JSON) (_ []*document, err error) {
	isScalar := func(child *importer.JSON) bool { return child.Opener == 0 }
	at := importer.Place{File: file, Line: cmp.Or(n.NameLine, n.Line)}
	switch config, name, info := member(n, "config"), member(n, "name"), member(n, "info"); {
	case n.Opener == 0:
		return nil, importer.Errorf(at, "is not a connector's config").
			WithCure("to get the configs, use GET /connectors?expand=info")
	case config.Opener == '{' && slices.ContainsFunc(config.Children, isScalar):
		d := jsonDocument(at, config)
		// Connect refuses two names that differ, so either will do.
		if name.Text != "" && d.get("name") == nil {
			d.add("name", name.Text, name.NameLine)
		}
		return append(documents, d), nil
	case member(member(info, "config"), classKey).Text != "":
		return appendDocuments(documents, file, info)
	case n.Opener == '{' && slices.ContainsFunc(n.Children, isScalar):
		return append(documents, jsonDocument(at, n)), nil
	}
	for _, child := range n.Children {
		documents, err = appendDocuments(documents, file, child)
		if err != nil {
			return nil, err
		}
	}
	return documents, nil
}

func jsonDocument(at importer.Place, config *importer.JSON) *document {
	d := &document{Place: at, properties: map[string]*property{}}
	for _, child := range config.Children {
		earlier := d.properties[child.Name]
		p := d.add(child.Name, flat(child), child.NameLine)
		p.quoted = true
		if earlier != nil && earlier.value != p.value {
			p.replaces = earlier.Line
		}
	}
	return d
}

// flat writes a value as a property's text. A list gets commas. An object can only be a credential, so it is not kept.
func flat(n *importer.JSON) string {
	switch n.Opener {
	case '{':
		return "{...}"
	case '[':
		return strings.Join(lists.Map(n.Children, flat), ",")
	default:
		return n.Text
	}
}
