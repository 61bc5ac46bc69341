package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"
)

// maxEmptyValues is how many values that take no bytes, such as nulls and records of nothing else, a body may hold beyond one for each of its bytes.
const maxEmptyValues = 100_000

var (
	errCutShort   = errors.New("it ends too soon")
	errLeftOver   = errors.New("bytes are left over")
	errBadLength  = errors.New("a length is negative or beyond its end")
	errOutOfRange = errors.New("a value is out of its type's range")
	errNotUTF8    = errors.New("a string is not UTF-8")
	errTooEmpty   = fmt.Errorf("it holds over %d items that take no bytes", maxEmptyValues)
)

// An avroReader walks a binary value, and writes Avro's JSON encoding of it unless out is nil.
type avroReader struct {
	in, out []byte
	empties int
}

func (t *avroType) check(body []byte) error {
	return (&avroReader{in: body}).whole(t)
}

func (t *avroType) toJSON(body []byte) ([]byte, error) {
	r := avroReader{in: body, out: make([]byte, 0, min(256+2*len(body), maxJSON))}
	err := r.whole(t)
	return r.out, err
}

func (r *avroReader) whole(t *avroType) error {
	r.empties = maxEmptyValues + len(r.in)
	if t.kind == avroBytes { // See IsRaw.
		t = &avroType{kind: avroFixed, size: len(r.in)}
	}
	switch err := r.value(t, 1); {
	case err != nil:
		return err
	case len(r.out) > maxJSON:
		return errTooMuchJSON
	case len(r.in) > 0:
		return errLeftOver
	}
	return nil
}

func (r *avroReader) value(t *avroType, depth int) error {
	if len(r.out) > maxJSON {
		return errTooMuchJSON
	}
	if t.kind == avroNull || t.kind == avroFixed && t.size == 0 {
		if err := r.countEmpty(); err != nil {
			return err
		}
	}
	switch {
	case t.kind < avroRecord:
		return r.scalar(t)
	case t.kind == avroUnion:
		return r.union(t, depth)
	case depth > maxDepth:
		return errTooDeep
	case t.kind == avroRecord:
		return r.record(t, depth)
	}
	return r.blocks(t, depth)
}

func (r *avroReader) countEmpty() error {
	r.empties--
	if r.empties < 0 {
		return errTooEmpty
	}
	return nil
}

func (r *avroReader) scalar(t *avroType) error {
	switch t.kind {
	case avroNull:
		r.write("null")
	case avroBoolean:
		truth, err := r.take(1)
		if err != nil {
			return err
		} else if truth[0] > 1 {
			return errOutOfRange
		}
		r.write(strconv.FormatBool(truth[0] == 1))
	case avroInt, avroLong:
		n, err := r.long()
		if err != nil {
			return err
		} else if t.kind == avroInt && n != int64(int32(n)) {
			return errOutOfRange
		} else if r.out != nil {
			r.out = strconv.AppendInt(r.out, n, 10)
		}
	case avroFloat, avroDouble:
		return r.float(t.kind)
	case avroEnum:
		symbol, err := r.choice(len(t.labels))
		if err != nil {
			return err
		}
		r.quote(t.labels[symbol])
	default:
		return r.text(t.kind, t.size)
	}
	return nil
}

func (r *avroReader) float(kind avroKind) error {
	size := 4
	if kind == avroDouble {
		size = 8
	}
	bits, err := r.take(size)
	if err != nil || r.out == nil {
		return err
	}
	number := float64(math.Float32frombits(binary.LittleEndian.Uint32(bits)))
	if kind == avroDouble {
		number = math.Float64frombits(binary.LittleEndian.Uint64(bits))
	}
	switch {
	case math.IsNaN(number):
		r.write(`"NaN"`)
	case math.IsInf(number, 1):
		r.write(`"Infinity"`)
	case math.IsInf(number, -1):
		r.write(`"-Infinity"`)
	case number == math.Trunc(number) && math.Abs(number) < 1e15: // with a point, so that no reader takes it for an integer
		r.out = strconv.AppendFloat(r.out, number, 'f', 1, 64)
	default:
		r.out = strconv.AppendFloat(r.out, number, 'g', -1, 8*size)
	}
	return nil
}

// text reads a string, bytes or a fixed.
func (r *avroReader) text(kind avroKind, size int) error {
	if kind != avroFixed {
		length, err := r.long()
		if err != nil {
			return err
		} else if length < 0 || length > int64(len(r.in)) {
			return errBadLength
		}
		size = int(length)
	}
	text, err := r.take(size)
	switch {
	case err != nil:
		return err
	case kind == avroString && !utf8.Valid(text):
		return errNotUTF8
	case r.out != nil:
		r.out = appendQuoted(r.out, text, kind != avroString)
	}
	return nil
}

func (r *avroReader) union(t *avroType, depth int) error {
	index, err := r.choice(len(t.parts))
	if err != nil {
		return err
	}
	branch := t.parts[index]
	if branch.kind == avroNull {
		return r.value(branch, depth)
	}
	r.write("{")
	r.quote(branch.name)
	r.write(":")
	err = r.value(branch, depth)
	r.write("}")
	return err
}

func (r *avroReader) record(t *avroType, depth int) error {
	unread := len(r.in)
	r.write("{")
	for i, field := range t.parts {
		if i > 0 {
			r.write(",")
		}
		r.quote(t.labels[i])
		r.write(":")
		if err := r.value(field, depth+1); err != nil {
			return inField(t.labels[i], err)
		}
	}
	r.write("}")
	if len(r.in) == unread {
		return r.countEmpty()
	}
	return nil
}

// blocks reads an array or a map.
func (r *avroReader) blocks(t *avroType, depth int) error {
	brackets := "[]"
	if t.kind == avroMap {
		brackets = "{}"
	}
	r.write(brackets[:1])
	for separator := ""; ; {
		count, err := r.blockCount()
		if err != nil || count == 0 {
			r.write(brackets[1:])
			return err
		}
		for range count {
			r.write(separator)
			separator = ","
			if t.kind == avroMap {
				if err := r.text(avroString, 0); err != nil {
					return err
				}
				r.write(":")
			}
			if err := r.value(t.parts[0], depth+1); err != nil {
				return err
			}
		}
	}
}

func (r *avroReader) blockCount() (int64, error) {
	count, err := r.long()
	if err != nil || count >= 0 {
		return count, err
	}
	size, err := r.long() // a negative count comes with the block's size
	if err == nil && (count == math.MinInt64 || size < 0 || size > int64(len(r.in))) {
		err = errBadLength
	}
	return -count, err
}

func (r *avroReader) choice(among int) (int, error) {
	index, err := r.long()
	if err == nil && (index < 0 || index >= int64(among)) {
		err = errOutOfRange
	}
	return int(index), err
}

func (r *avroReader) long() (int64, error) {
	n, size := binary.Varint(r.in)
	if size == 0 {
		return 0, errCutShort
	} else if size < 0 {
		return 0, errOutOfRange
	}
	r.in = r.in[size:]
	return n, nil
}

func (r *avroReader) take(size int) (taken []byte, err error) {
	if size > len(r.in) {
		return nil, errCutShort
	}
	taken, r.in = r.in[:size], r.in[size:]
	return taken, nil
}

func (r *avroReader) write(text string) {
	if r.out != nil {
		r.out = append(r.out, text...)
	}
}

func (r *avroReader) quote(name string) {
	if r.out != nil {
		r.out = appendQuoted(r.out, name, false)
	}
}

// appendQuoted writes a JSON string. With codePoints, each byte stands for the character of its number, as Avro has it.
func appendQuoted[T string | []byte](dst []byte, text T, codePoints bool) []byte {
	const digits = "0123456789abcdef"
	dst = append(dst, '"')
	for i := 0; i < len(text) && len(dst) <= maxJSON; i++ {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c < ' ' || codePoints && c > '~':
			dst = append(dst, '\\', 'u', '0', '0', digits[c>>4], digits[c&15])
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
