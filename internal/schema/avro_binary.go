package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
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
	// at is how much of in has been read.
	at, empties int
}

func (t *avroType) check(body []byte) error {
	return (&avroReader{in: body}).whole(t)
}

func (t *avroType) toJSON(body []byte, scratch *Scratch) ([]byte, error) {
	r := avroReader{in: body, out: scratch.forJSON(body)}
	err := r.whole(t)
	scratch.json = r.out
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
	case r.at < len(r.in):
		return errLeftOver
	}
	return nil
}

func (r *avroReader) value(t *avroType, depth int) error {
	if len(r.out) > maxJSON {
		return errTooMuchJSON
	}
	switch t.kind {
	case avroNull:
		r.write("null")
		return r.countEmpty()
	case avroBoolean:
		return r.boolean()
	case avroInt, avroLong:
		n, err := r.long()
		if t.kind == avroInt && n != int64(int32(n)) {
			return errOutOfRange
		} else if r.out != nil {
			r.out = strconv.AppendInt(r.out, n, 10)
		}
		return err
	case avroFloat, avroDouble:
		return r.float(t.kind)
	case avroString:
		return r.text()
	case avroBytes, avroFixed:
		return r.bytes(t)
	case avroEnum:
		symbol, err := r.choice(len(t.quoted))
		if err == nil {
			r.write(t.quoted[symbol])
		}
		return err
	case avroUnion:
		return r.union(t, depth)
	}
	if depth > maxDepth {
		return errTooDeep
	} else if t.kind == avroRecord {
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

func (r *avroReader) boolean() error {
	truth, err := r.take(1)
	if err != nil {
		return err
	} else if truth[0] > 1 {
		return errOutOfRange
	}
	r.write(strconv.FormatBool(truth[0] == 1))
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
	case math.IsNaN(number) || math.IsInf(number, 0):
		r.write(notFinite(number))
	case number == math.Trunc(number) && math.Abs(number) < 1e15: // with a point, so that no reader takes it for an integer
		r.out = strconv.AppendFloat(r.out, number, 'f', 1, 64)
	default:
		r.out = strconv.AppendFloat(r.out, number, 'g', -1, 8*size)
	}
	return nil
}

// sized reads a length, and so many bytes.
func (r *avroReader) sized() ([]byte, error) {
	length, err := r.long()
	if err != nil {
		return nil, err
	} else if length < 0 || length > int64(len(r.in)-r.at) {
		return nil, errBadLength
	}
	return r.take(int(length))
}

func (r *avroReader) text() error {
	text, err := r.sized()
	switch {
	case err != nil:
		return err
	case !isUTF8(text):
		return errNotUTF8
	case r.out != nil:
		r.out = appendQuoted(r.out, text, false)
	}
	return nil
}

// bytes writes each byte as the character of its number, as Avro has it.
func (r *avroReader) bytes(t *avroType) (err error) {
	var content []byte
	switch {
	case t.kind == avroBytes:
		content, err = r.sized()
	case t.size == 0:
		err = r.countEmpty()
	default:
		content, err = r.take(t.size)
	}
	if err != nil || r.out == nil {
		return err
	}
	out := append(r.out, '"')
	for i := 0; i < len(content) && len(out) <= maxJSON; i++ {
		if c := content[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			out = appendEscaped(out, c)
		} else {
			out = append(out, c)
		}
	}
	r.out = append(out, '"')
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
	r.write(t.quoted[index])
	err = r.value(branch, depth)
	r.write("}")
	return err
}

func (r *avroReader) record(t *avroType, depth int) error {
	start := r.at
	r.write("{")
	for i := 0; i < len(t.parts); i++ {
		if r.out == nil {
			i += r.passPlainFields(t.parts[i:])
		}
		if i == len(t.parts) {
			break
		}
		r.write(t.quoted[i])
		if err := r.value(t.parts[i], depth+1); err != nil {
			return inField(t.labels[i], err)
		}
	}
	r.write("}")
	if r.at == start {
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
				if err := r.text(); err != nil {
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
	if err == nil && (count == math.MinInt64 || size < 0 || size > int64(len(r.in)-r.at)) {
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

// long returns 0 with an error.
func (r *avroReader) long() (int64, error) {
	if r.at < len(r.in) && r.in[r.at] < 0x80 {
		zigzag := int64(r.in[r.at])
		r.at++
		return zigzag>>1 ^ -(zigzag & 1), nil
	}
	n, size := binary.Varint(r.in[r.at:])
	if size == 0 {
		return 0, errCutShort
	} else if size < 0 {
		return 0, errOutOfRange
	}
	r.at += size
	return n, nil
}

func (r *avroReader) take(size int) ([]byte, error) {
	if size > len(r.in)-r.at {
		return nil, errCutShort
	}
	r.at += size
	return r.in[r.at-size : r.at], nil
}

func (r *avroReader) write(text string) {
	if r.out != nil {
		r.out = append(r.out, text...)
	}
}
