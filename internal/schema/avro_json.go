package schema

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	errStrayField    = errors.New("it has a field twice, or one that the schema lacks")
	errLoneSurrogate = errors.New("a string has half of a surrogate pair, which UTF-8 cannot hold")
	errMissing       = errors.New("a value is missing")
	errBadTag        = errors.New(`a union's value is neither null nor tagged with a branch, as in {"string": "text"}`)
)

// An avroWriter turns Avro's JSON encoding into binary. It fills in no defaults, so a value fits only a version that it was written for.
type avroWriter struct {
	in  *json.Decoder
	out []byte
}

func (t *avroType) fromJSON(text []byte) ([]byte, error) {
	if !utf8.Valid(text) {
		return nil, errNotUTF8
	}
	w := avroWriter{in: json.NewDecoder(bytes.NewReader(text)), out: make([]byte, 0, len(text)/2)}
	w.in.UseNumber()
	if err := w.value(t, 1); err != nil {
		return nil, err
	}
	if _, err := w.in.Token(); !errors.Is(err, io.EOF) {
		return nil, errLeftOver
	} else if hasLoneSurrogate(text) {
		return nil, errLoneSurrogate
	}
	if t.kind == avroBytes { // See IsRaw.
		_, lengthSize := binary.Varint(w.out)
		return w.out[lengthSize:], nil
	}
	return w.out, nil
}

// hasLoneSurrogate finds, in valid JSON, the escapes that the decoder silently turns into U+FFFD.
func hasLoneSurrogate(text []byte) bool {
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 {
			return false
		}
		first, rest := cutEscape(text[at:])
		text = rest
		if !utf16.IsSurrogate(first) {
			continue
		} else if text[0] != '\\' {
			return true
		}
		second, rest := cutEscape(text)
		text = rest
		if utf16.DecodeRune(first, second) == utf8.RuneError {
			return true
		}
	}
}

// cutEscape returns the code unit of a leading \u escape, or 0 for any other escape.
func cutEscape(text []byte) (unit rune, rest []byte) {
	if text[1] != 'u' {
		return 0, text[2:]
	}
	number, _ := strconv.ParseUint(string(text[2:6]), 16, 16) // the decoder has checked it
	return rune(number), text[6:]
}

func (w *avroWriter) value(t *avroType, depth int) error {
	token, err := w.in.Token()
	switch {
	case err != nil:
		return errNotJSON // the decoder's own words quote the payload
	case t.kind < avroRecord:
		if w.scalar(t, token) {
			return nil
		}
	case t.kind == avroUnion:
		return w.union(t, token, depth)
	case depth > maxDepth:
		return errTooDeep
	case t.kind == avroRecord && token == json.Delim('{'):
		return w.record(t, depth)
	case t.kind == avroMap && token == json.Delim('{'), t.kind == avroArray && token == json.Delim('['):
		return w.block(t, depth)
	}
	return fmt.Errorf("a value does not fit the type %s", t.name)
}

func (w *avroWriter) scalar(t *avroType, token json.Token) (fits bool) {
	switch value := token.(type) {
	case nil:
		return t.kind == avroNull
	case bool:
		w.out = append(w.out, 0)
		if value {
			w.out[len(w.out)-1] = 1
		}
		return t.kind == avroBoolean
	case json.Number:
		if t.kind != avroInt && t.kind != avroLong {
			return w.float(t.kind, string(value))
		}
		n, err := value.Int64()
		w.long(n)
		return err == nil && (t.kind == avroLong || n == int64(int32(n)))
	case string:
		return w.text(t, value)
	}
	return false
}

func (w *avroWriter) float(kind avroKind, text string) (fits bool) {
	if kind == avroFloat {
		number, err := strconv.ParseFloat(text, 32)
		w.out = binary.LittleEndian.AppendUint32(w.out, math.Float32bits(float32(number)))
		return err == nil
	}
	number, err := strconv.ParseFloat(text, 64)
	bits := math.Float64bits(number)
	if math.IsNaN(number) {
		bits = 0x7ff8 << 48 // Java's and Python's; Go's sets one more bit
	}
	w.out = binary.LittleEndian.AppendUint64(w.out, bits)
	return err == nil && kind == avroDouble
}

func (w *avroWriter) text(t *avroType, text string) (fits bool) {
	switch t.kind {
	case avroString:
		w.long(int64(len(text)))
		w.out = append(w.out, text...)
		return true
	case avroEnum:
		symbol, known := t.places[text]
		w.long(int64(symbol))
		return known
	case avroBytes, avroFixed:
		size := utf8.RuneCountInString(text)
		if t.kind == avroBytes {
			w.long(int64(size))
		}
		for _, point := range text {
			if point > math.MaxUint8 {
				return false
			}
			w.out = append(w.out, byte(point))
		}
		return t.kind == avroBytes || size == t.size
	default:
		return (text == "NaN" || text == "Infinity" || text == "-Infinity") && w.float(t.kind, text)
	}
}

func (w *avroWriter) union(t *avroType, token json.Token, depth int) error {
	if index, nullable := t.places["null"]; nullable && token == nil {
		w.long(int64(index))
		return nil
	} else if token != json.Delim('{') || !w.in.More() {
		return errBadTag
	}
	tag, err := w.key()
	if err != nil {
		return err
	}
	index, known := t.branch(tag)
	if !known {
		return errBadTag
	}
	w.long(int64(index))
	if err := w.value(t.parts[index], depth); err != nil {
		return err
	} else if w.in.More() {
		return errBadTag
	}
	return w.end()
}

// branch also takes a name without its namespace, as some libraries write it, if only one branch has it.
func (t *avroType) branch(tag string) (index int, known bool) {
	if index, known := t.places[tag]; known {
		return index, true
	}
	named := func(branch *avroType) bool { return strings.HasSuffix(branch.name, "."+tag) }
	index = slices.IndexFunc(t.parts, named)
	return index, index >= 0 && !slices.ContainsFunc(t.parts[index+1:], named)
}

// record writes the fields as they come, and then puts them in the schema's order if they were not.
func (w *avroWriter) record(t *avroType, depth int) error {
	type extent struct {
		from, to int
		seen     bool
	}
	start, extents, inOrder := len(w.out), make([]extent, len(t.parts)), true
	for count := 0; w.in.More(); count++ {
		name, err := w.key()
		if err != nil {
			return err
		}
		i, known := t.places[name]
		if !known || extents[i].seen {
			return errStrayField
		}
		from := len(w.out)
		if err := w.value(t.parts[i], depth+1); err != nil {
			return inField(name, err)
		}
		extents[i], inOrder = extent{from - start, len(w.out) - start, true}, inOrder && i == count
	}
	if err := w.end(); err != nil {
		return err
	}
	if i := slices.IndexFunc(extents, func(e extent) bool { return !e.seen }); i >= 0 {
		return inField(t.labels[i], errMissing)
	}
	if !inOrder {
		written := bytes.Clone(w.out[start:])
		w.out = w.out[:start]
		for _, e := range extents {
			w.out = append(w.out, written[e.from:e.to]...)
		}
	}
	return nil
}

// block writes an array or a map as one block.
func (w *avroWriter) block(t *avroType, depth int) error {
	start, count := len(w.out), int64(0)
	for ; w.in.More(); count++ {
		if t.kind == avroMap {
			key, err := w.key()
			if err != nil {
				return err
			}
			w.long(int64(len(key)))
			w.out = append(w.out, key...)
		}
		if err := w.value(t.parts[0], depth+1); err != nil {
			return err
		}
	}
	if count > 0 {
		w.out = slices.Insert(w.out, start, binary.AppendVarint(nil, count)...)
	}
	w.long(0)
	return w.end()
}

func (w *avroWriter) key() (string, error) {
	token, _ := w.in.Token() // nil after an error
	if key, ok := token.(string); ok {
		return key, nil
	}
	return "", errNotJSON
}

func (w *avroWriter) end() error {
	if _, err := w.in.Token(); err != nil {
		return errNotJSON
	}
	return nil
}

func (w *avroWriter) long(n int64) { w.out = binary.AppendVarint(w.out, n) }
