package connect

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/topicferry/topicferry/config/clientprops"
	"github.com/topicferry/topicferry/internal/assess/importer"
)

const (
	classKey = "connector.class"
	// maxLines bounds a properties file, maxProperties one connector or worker, and maxConnectors one import.
	maxLines      = 20_000
	maxProperties = 2000
	maxConnectors = 1000
)

// A document is the properties of one connector, or of the worker.
type document struct {
	importer.Place
	properties map[string]*property
	// isFile says that it is a properties file which can be read again.
	isFile bool
	// absent holds what standIn has returned.
	absent []*property
}

// parse returns the documents of a file.
func parse(file importer.File) (documents []*document, err error) {
	whole := importer.Place{File: file.Name}
	switch text := bytes.TrimSpace(file.Data); {
	case bytes.IndexByte(text, 0) >= 0:
		return nil, importer.Errorf(whole, "is not text").
			WithCure("give a .properties file, or JSON from Connect's REST API")
	case bytes.HasPrefix(text, []byte("{")) || bytes.HasPrefix(text, []byte("[")):
		documents, err = parseJSON(file)
	default:
		documents, err = parseProperties(file)
	}
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, importer.Errorf(whole, "holds no connector and no worker").WithCure("check that it is the right file")
	}
	for _, d := range documents {
		if len(d.properties) > maxProperties {
			return nil, importer.Errorf(d.Place, "is over the limit of %d properties", maxProperties).
				WithCure("check that it is the right file")
		}
		if d.get(classKey) == nil && !d.isWorker() {
			return nil, importer.Errorf(d.Place, "has no %s, and is no worker's file either", classKey).
				WithCure("give a connector's .properties, or JSON from GET /connectors?expand=info " +
					"with nothing before its first bracket")
		}
	}
	return documents, nil
}

func parseProperties(file importer.File) ([]*document, error) {
	d := &document{Place: importer.Place{File: file.Name}, properties: map[string]*property{}, isFile: file.Regular}
	if bytes.Count(file.Data, []byte("\n")) > maxLines {
		return nil, importer.Errorf(d.Place, "is over the limit of %d lines", maxLines).
			WithCure("check that it is the right file")
	}
	entries, err := clientprops.Parse(file.Data)
	switch syntax, isSyntax := errors.AsType[*clientprops.SyntaxError](err); {
	case isSyntax:
		return nil, importer.Errorf(importer.Place{File: file.Name, Line: syntax.Line}, `is not key=value, or has a \u without four hex digits`)
	case err != nil:
		return nil, importer.Errorf(d.Place, "%v", err)
	case len(entries) == 0:
		return nil, nil
	}
	for key, entry := range entries {
		p := d.add(key, entry.Value, entry.Line)
		p.continued, p.replaces = entry.Continued, entry.Replaces
		p.latin1 = strings.ContainsFunc(entry.Verbatim, func(r rune) bool { return r > unicode.MaxASCII })
	}
	for _, key := range []string{"name", classKey} {
		if entry := entries[key]; entry.Replaces > 0 {
			return nil, importer.Errorf(d.properties[key].Place, "%s is also set on line %d", key, entry.Replaces).
				WithCure("give each connector a file of its own")
		}
	}
	return []*document{d}, nil
}

func (d *document) add(key, value string, line int) *property {
	p := &property{value: strings.TrimSpace(value), Finding: Finding{Place: importer.Place{File: d.File, Line: line}, Property: key}}
	d.properties[key] = p
	return p
}

// get returns a property that has a value, or nil.
func (d *document) get(key string) *property {
	if p := d.properties[key]; p != nil && p.value != "" {
		return p
	}
	return nil
}

// under returns the properties whose keys start with prefix, in the file's order.
func (d *document) under(prefix string) []*property {
	found := slices.DeleteFunc(slices.Collect(maps.Values(d.properties)), func(p *property) bool { return !strings.HasPrefix(p.Property, prefix) })
	slices.SortFunc(found, func(a, b *property) int { return cmp.Or(a.Line-b.Line, strings.Compare(a.Property, b.Property)) })
	return found
}

func (d *document) isWorker() bool {
	has := func(key string) bool { return d.properties[key] != nil }
	return !has(classKey) && !has("name") && len(d.under("cps.")) == 0 &&
		slices.ContainsFunc([]string{"bootstrap.servers", "key.converter", "value.converter", "plugin.path"}, has)
}

// standIn returns a property for a key that is not set, so that there can be a finding about it.
func (d *document) standIn(key string) *property {
	p := &property{Finding: Finding{Place: d.Place, Property: key}}
	d.absent = append(d.absent, p)
	return p
}
