package pubsubd

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/twmb/avro"
)

const maxAvroDepth = 1000

// An avroDefinition walks data itself. The library's decoder takes plain JSON too, and judges logical types, as Pub/Sub does not.
type avroDefinition struct {
	parsed *avro.Schema
	root   *avro.SchemaNode
	named  map[string]*avro.SchemaNode
}

func parseAvro(text string) (*avroDefinition, error) {
	parsed, err := avro.Parse(text)
	if err != nil {
		return nil, err
	}
	d := &avroDefinition{parsed: parsed}
	canonical, err := avro.Parse(string(parsed.Canonical())) // in which every name is full
	if err != nil {
		return nil, err
	}
	d.root, d.named = canonical.Root(), map[string]*avro.SchemaNode{}
	d.collect(d.root)
	return d, nil
}

func (d *avroDefinition) collect(node *avro.SchemaNode) {
	if node == nil {
		return
	}
	if node.Name != "" {
		d.named[avroName(node)] = node
	}
	for i := range node.Fields {
		d.collect(&node.Fields[i].Type)
	}
	for i := range node.Branches {
		d.collect(&node.Branches[i])
	}
	d.collect(cmp.Or(node.Items, node.Values))
}

// avroName is what tags a value of the type in a union.
func avroName(node *avro.SchemaNode) string {
	if node.Namespace != "" && !strings.Contains(node.Name, ".") {
		return node.Namespace + "." + node.Name
	}
	return cmp.Or(node.Name, node.Type)
}

func (d *avroDefinition) follows(earlier definition) error {
	other := earlier.(*avroDefinition).parsed
	return cmp.Or(avro.CheckCompatibility(other, d.parsed), avro.CheckCompatibility(d.parsed, other))
}

func (d *avroDefinition) acceptsBinary(data []byte) bool {
	reader := avroReader{named: d.named, rest: data, items: maxPublishBytes}
	return reader.skip(d.root, 0) && len(reader.rest) == 0
}

type avroReader struct {
	named map[string]*avro.SchemaNode
	rest  []byte
	items int64 // how many more may follow; nulls take no bytes, so the data alone does not bound them
}

func (r *avroReader) long(lowest, highest int64) (int64, bool) {
	value, size := binary.Varint(r.rest)
	r.rest = r.rest[max(size, 0):]
	return value, size > 0 && lowest <= value && value <= highest
}

func (r *avroReader) take(size int64) (taken []byte, ok bool) {
	if size > int64(len(r.rest)) {
		return nil, false
	}
	taken, r.rest = r.rest[:size], r.rest[size:]
	return taken, true
}

func (r *avroReader) sized() ([]byte, bool) {
	if size, ok := r.long(0, math.MaxInt64); ok {
		return r.take(size)
	}
	return nil, false
}

func (r *avroReader) text() bool {
	text, ok := r.sized()
	return ok && utf8.Valid(text)
}

func (r *avroReader) skip(node *avro.SchemaNode, depth int) (ok bool) {
	depth++
	if depth > maxAvroDepth {
		return false
	}
	node = cmp.Or(r.named[node.Type], node)
	switch node.Type {
	case "null":
		return true
	case "boolean":
		value, ok := r.take(1)
		return ok && value[0] <= 1
	case "int":
		_, ok = r.long(math.MinInt32, math.MaxInt32)
	case "long":
		_, ok = r.long(math.MinInt64, math.MaxInt64)
	case "enum":
		_, ok = r.long(0, int64(len(node.Symbols)-1))
	case "float":
		_, ok = r.take(4)
	case "double":
		_, ok = r.take(8)
	case "fixed":
		_, ok = r.take(int64(node.Size))
	case "bytes":
		_, ok = r.sized()
	case "string":
		return r.text()
	case "union":
		branch, ok := r.long(0, int64(len(node.Branches)-1))
		return ok && r.skip(&node.Branches[branch], depth)
	case "array":
		return r.blocks(func() bool { return r.skip(node.Items, depth) })
	case "map":
		return r.blocks(func() bool { return r.text() && r.skip(node.Values, depth) })
	case "record", "error":
		for i := range node.Fields {
			if !r.skip(&node.Fields[i].Type, depth) {
				return false
			}
		}
		return true
	}
	return ok
}

func (r *avroReader) blocks(item func() bool) bool {
	for {
		count, ok := r.long(-r.items, r.items)
		if ok && count < 0 { // the block's size follows
			count = -count
			_, ok = r.long(0, int64(len(r.rest)))
		}
		if !ok || count == 0 {
			return ok
		}
		r.items -= count
		for range count {
			if !item() {
				return false
			}
		}
	}
}

func (d *avroDefinition) acceptsJSON(data []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	return utf8.Valid(data) && json.Valid(data) && decoder.Decode(&value) == nil && d.fits(d.root, value)
}

// fits wants Avro's own encoding: every field whatever its default, and a tag on each union value but null.
func (d *avroDefinition) fits(node *avro.SchemaNode, value any) bool {
	node = cmp.Or(d.named[node.Type], node)
	switch value := value.(type) {
	case nil:
		return node.Type == "null" || slices.ContainsFunc(node.Branches, func(branch avro.SchemaNode) bool { return branch.Type == "null" })
	case bool:
		return node.Type == "boolean"
	case json.Number:
		whole, err := strconv.ParseInt(value.String(), 10, 64)
		return node.Type == "float" || node.Type == "double" || err == nil && (node.Type == "long" || node.Type == "int" && whole == int64(int32(whole)))
	case string:
		return fitsText(node, value)
	case []any:
		return node.Type == "array" && !slices.ContainsFunc(value, func(item any) bool { return !d.fits(node.Items, item) })
	case map[string]any:
		for key, member := range value {
			if of := memberType(node, key); of == nil || !d.fits(of, member) {
				return false
			}
		}
		isRecord := node.Type == "record" || node.Type == "error"
		return node.Type == "map" || node.Type == "union" && len(value) == 1 || isRecord && len(value) == len(node.Fields)
	}
	return false
}

func memberType(node *avro.SchemaNode, key string) *avro.SchemaNode {
	for i := range node.Fields {
		if node.Fields[i].Name == key {
			return &node.Fields[i].Type
		}
	}
	for i := range node.Branches {
		if avroName(&node.Branches[i]) == key && key != "null" {
			return &node.Branches[i]
		}
	}
	return node.Values
}

func fitsText(node *avro.SchemaNode, text string) bool {
	switch node.Type {
	case "string":
		return true
	case "enum":
		return slices.Contains(node.Symbols, text)
	case "float", "double":
		return text == "NaN" || text == "Infinity" || text == "-Infinity"
	case "bytes", "fixed":
		return !strings.ContainsFunc(text, func(r rune) bool { return r > math.MaxUint8 }) &&
			(node.Type == "bytes" || utf8.RuneCountInString(text) == node.Size)
	}
	return false
}
