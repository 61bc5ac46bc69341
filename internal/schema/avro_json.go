package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	errStrayField = errors.New("it has a field twice, or one that the schema lacks")
	errMissing    = errors.New("a value is missing")
	errBadTag     = errors.New(`a union's value is neither null nor tagged with a branch, as in {"string": "text"}`)
)

// An avroWriter turns Avro's JSON encoding into binary. It fills in no defaults, so a value fits only a version that it was written for.
type avroWriter struct {
	in  jsonReader
	out []byte
}

func (t *avroType) fromJSON(text []byte) ([]byte, error) {
	if !utf8.Valid(text) {
		return nil, errNotUTF8
	}
	w := avroWriter{in: jsonReader{text: text}, out: make([]byte, 0, len(text)*2/3)}
	if err := w.value(t, 1); err != nil {
		return nil, err
	} else if !w.in.ended() {
		return nil, errLeftOver
	}
	if t.kind == avroBytes { // See IsRaw.
		_, lengthSize := binary.Varint(w.out)
		return w.out[lengthSize:], nil
	}
	return w.out, nil
}

func (w *avroWriter) value(t *avroType, depth int) error {
	switch {
	case t.kind < avroRecord:
		return w.scalar(t)
	case t.kind == avroUnion:
		return w.union(t, depth)
	case depth > maxDepth:
		return errTooDeep
	case t.kind == avroRecord && w.in.take('{'):
		return w.record(t, depth)
	case t.kind == avroMap && w.in.take('{'):
		return w.block(t, '}', depth)
	case t.kind == avroArray && w.in.take('['):
		return w.block(t, ']', depth)
	}
	return w.unexpected(t.misfit())
}

func (t *avroType) misfit() error { return fmt.Errorf("a value does not fit the type %s", t.name) }

// unexpected returns why, unless what comes next is no value at all.
func (w *avroWriter) unexpected(why error) error {
	if c := w.in.peek(); c == '{' || c == '[' || c == '"' || w.in.word("null") || w.in.word("true") || w.in.word("false") || w.in.number() != nil {
		return why
	}
	return errNotJSON
}

func (w *avroWriter) scalar(t *avroType) error {
	fits := true
	switch {
	case w.in.peek() == '"':
		text, err := w.in.quoted()
		if err != nil {
			return err
		}
		fits = w.text(t, text)
	case t.kind == avroNull && w.in.word("null"):
	case t.kind == avroBoolean && w.in.word("false"):
		w.out = append(w.out, 0)
	case t.kind == avroBoolean && w.in.word("true"):
		w.out = append(w.out, 1)
	default:
		number := w.in.number()
		if number == nil {
			return w.unexpected(t.misfit())
		}
		fits = w.number(t.kind, number)
	}
	if !fits {
		return t.misfit()
	}
	return nil
}

func (w *avroWriter) number(kind avroKind, text []byte) (fits bool) {
	switch kind {
	case avroInt, avroLong:
		n, err := strconv.ParseInt(string(text), 10, 64)
		w.long(n)
		return err == nil && (kind == avroLong || n == int64(int32(n)))
	case avroFloat:
		number, err := strconv.ParseFloat(string(text), 32)
		w.out = binary.LittleEndian.AppendUint32(w.out, math.Float32bits(float32(number)))
		return err == nil
	case avroDouble:
		number, err := strconv.ParseFloat(string(text), 64)
		bits := math.Float64bits(number)
		if math.IsNaN(number) {
			bits = 0x7ff8 << 48 // Java's and Python's; Go's sets one more bit
		}
		w.out = binary.LittleEndian.AppendUint64(w.out, bits)
		return err == nil
	}
	return false
}

func (w *avroWriter) text(t *avroType, text []byte) (fits bool) {
	switch t.kind {
	case avroString:
		w.long(int64(len(text)))
		w.out = append(w.out, text...)
		return true
	case avroEnum:
		symbol, known := t.places[string(text)]
		w.long(int64(symbol))
		return known
	case avroBytes, avroFixed:
		size := utf8.RuneCount(text)
		if t.kind == avroBytes {
			w.long(int64(size))
		}
		for _, point := range string(text) {
			if point > math.MaxUint8 {
				return false
			}
			w.out = append(w.out, byte(point))
		}
		return t.kind == avroBytes || size == t.size
	default:
		return (string(text) == "NaN" || string(text) == "Infinity" || string(text) == "-Infinity") && w.number(t.kind, text)
	}
}

func (w *avroWriter) union(t *avroType, depth int) error {
	if w.in.word("null") {
		index, nullable := t.places["null"]
		if !nullable {
			return errBadTag
		}
		w.long(int64(index))
		return nil
	} else if !w.in.take('{') {
		return w.unexpected(errBadTag)
	} else if w.in.peek() == '}' {
		return errBadTag
	}
	tag, err := w.in.key()
	if err != nil {
		return err
	}
	index, known := t.places[string(tag)]
	if !known {
		index, known = t.shortBranch("." + string(tag))
	}
	if !known {
		return errBadTag
	}
	w.long(int64(index))
	if err := w.value(t.parts[index], depth); err != nil {
		return err
	}
	more, err := w.in.more(1, '}')
	if more {
		return errBadTag
	}
	return err
}

// shortBranch takes a name without its namespace, as some libraries write it, if only one branch has it.
func (t *avroType) shortBranch(suffix string) (index int, known bool) {
	named := func(branch *avroType) bool { return strings.HasSuffix(branch.name, suffix) }
	index = slices.IndexFunc(t.parts, named)
	return index, index >= 0 && !slices.ContainsFunc(t.parts[index+1:], named)
}

// record writes the fields as they come, and then puts them in the schema's order if they were not.
func (w *avroWriter) record(t *avroType, depth int) error {
	type written struct {
		extent
		seen bool
	}
	start, fields, inOrder := len(w.out), append(make([]written, 0, 24), make([]written, len(t.parts))...), true
	for count := 0; ; count++ {
		more, err := w.in.more(count, '}')
		if err != nil {
			return err
		} else if !more {
			break
		}
		name, err := w.in.key()
		if err != nil {
			return err
		}
		i, known := count, count < len(t.labels) && t.labels[count] == string(name)
		if !known {
			i, known = t.places[string(name)]
		}
		if !known || fields[i].seen {
			return errStrayField
		}
		from := len(w.out)
		if err := w.value(t.parts[i], depth+1); err != nil {
			return inField(t.labels[i], err)
		}
		fields[i], inOrder = written{extent{from, len(w.out)}, true}, inOrder && i == count
	}
	if i := slices.IndexFunc(fields, func(f written) bool { return !f.seen }); i >= 0 {
		return inField(t.labels[i], errMissing)
	}
	if !inOrder {
		w.out = rearrange(w.out, start, fields, func(f written) extent { return f.extent })
	}
	return nil
}

// block writes an array or a map as one block.
func (w *avroWriter) block(t *avroType, end byte, depth int) error {
	start, count := len(w.out), 0
	for ; ; count++ {
		more, err := w.in.more(count, end)
		if err != nil {
			return err
		} else if !more {
			break
		}
		if t.kind == avroMap {
			key, err := w.in.key()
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
		w.out = slices.Insert(w.out, start, binary.AppendVarint(make([]byte, 0, binary.MaxVarintLen64), int64(count))...)
	}
	w.long(0)
	return nil
}

func (w *avroWriter) long(n int64) { w.out = binary.AppendVarint(w.out, n) }
