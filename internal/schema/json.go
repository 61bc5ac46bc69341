package schema

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var errLoneSurrogate = errors.New("a string has half of a surrogate pair, which UTF-8 cannot hold")

// The control characters that JSON can escape with a letter, and their letters.
const (
	shortControls = "\b\f\n\r\t"
	shortLetters  = "bfnrt"
)

// plainLen is how many bytes come before the first quote, backslash or control character. It looks at eight at a time.
func plainLen(text []byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	i := 0
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64(text[i:])
		quotes, slashes := word^ones*'"', word^ones*'\\'
		if found := ((word-ones*' ')&^word | (quotes-ones)&^quotes | (slashes-ones)&^slashes) & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] >= ' ' && text[i] != '"' && text[i] != '\\' {
		i++
	}
	return i
}

// appendQuoted writes a JSON string. With short, it prefers \n to \u000a. It gives up once dst is too long for a message.
func appendQuoted(dst, text []byte, short bool) []byte {
	dst = append(dst, '"')
	for len(dst) <= maxJSON {
		plain := plainLen(text)
		dst = append(dst, text[:plain]...)
		if plain == len(text) {
			break
		}
		if letter := strings.IndexByte(shortControls, text[plain]); short && letter >= 0 {
			dst = append(dst, '\\', shortLetters[letter])
		} else {
			dst = appendEscaped(dst, text[plain])
		}
		text = text[plain+1:]
	}
	return append(dst, '"')
}

func appendEscaped(dst []byte, c byte) []byte {
	const digits = "0123456789abcdef"
	if c == '"' || c == '\\' {
		return append(dst, '\\', c)
	}
	return append(dst, '\\', 'u', '0', '0', digits[c>>4], digits[c&15])
}

// notFinite is the JSON of a NaN or an infinity, in Avro's encoding and in Protobuf's.
func notFinite(number float64) string {
	switch {
	case number > 0:
		return `"Infinity"`
	case number < 0:
		return `"-Infinity"`
	}
	return `"NaN"`
}

// A jsonReader reads the tokens of a text that is known to be UTF-8, and allocates only for a string with escapes.
type jsonReader struct {
	text      []byte
	at        int
	unescaped []byte
}

// peek passes over white space, and returns the next byte, or 0 at the end.
func (r *jsonReader) peek() byte {
	for ; r.at < len(r.text); r.at++ {
		if c := r.text[r.at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (r *jsonReader) ended() bool { return r.peek() == 0 && r.at == len(r.text) }

// take reads c if that is next.
func (r *jsonReader) take(c byte) bool {
	if r.peek() != c {
		return false
	}
	r.at++
	return true
}

// word reads null, true or false if that is next.
func (r *jsonReader) word(word string) bool {
	if r.peek() != word[0] || len(r.text)-r.at < len(word) || string(r.text[r.at:r.at+len(word)]) != word {
		return false
	}
	r.at += len(word)
	return true
}

// more reads up to the next item of an object or array, of which count have been read, or else past its end.
func (r *jsonReader) more(count int, end byte) (bool, error) {
	switch {
	case r.take(end):
		return false, nil
	case count == 0 || r.take(','):
		return true, nil
	}
	return false, errNotJSON
}

// key reads a member's name and its colon.
func (r *jsonReader) key() ([]byte, error) {
	name, err := r.quoted()
	if err == nil && !r.take(':') {
		err = errNotJSON
	}
	return name, err
}

// quoted reads a string, which is good until the next is read.
func (r *jsonReader) quoted() ([]byte, error) {
	if !r.take('"') {
		return nil, errNotJSON
	}
	r.unescaped = r.unescaped[:0]
	for {
		rest := r.text[r.at:]
		plain := plainLen(rest)
		if plain == len(rest) || rest[plain] < ' ' {
			return nil, errNotJSON
		}
		r.at += plain
		if rest[plain] == '"' && len(r.unescaped) == 0 {
			r.at++
			return rest[:plain], nil
		}
		r.unescaped = append(r.unescaped, rest[:plain]...)
		if rest[plain] == '"' {
			r.at++
			return r.unescaped, nil
		}
		point, err := r.escape()
		if err != nil {
			return nil, err
		}
		r.unescaped = utf8.AppendRune(r.unescaped, point)
	}
}

// escape reads one escape, or the two of a surrogate pair.
func (r *jsonReader) escape() (rune, error) {
	first, err := r.codeUnit()
	if err != nil || !utf16.IsSurrogate(first) {
		return first, err
	}
	second, _ := r.codeUnit() // 0 after an error
	if point := utf16.DecodeRune(first, second); point != utf8.RuneError {
		return point, nil
	}
	return 0, errLoneSurrogate
}

func (r *jsonReader) codeUnit() (rune, error) {
	rest := r.text[r.at:]
	if len(rest) < 2 || rest[0] != '\\' {
		return 0, errNotJSON
	}
	if rest[1] == 'u' && len(rest) >= 6 {
		unit, err := strconv.ParseUint(string(rest[2:6]), 16, 16)
		if err != nil {
			return 0, errNotJSON
		}
		r.at += 6
		return rune(unit), nil
	}
	i := strings.IndexByte(shortLetters+`"\/`, rest[1])
	if i < 0 {
		return 0, errNotJSON
	}
	r.at += 2
	return rune((shortControls + `"\/`)[i]), nil
}

// number reads a number if that is next, and otherwise returns nil.
func (r *jsonReader) number() []byte {
	r.peek()
	number := r.text[r.at:][:numberLen(r.text[r.at:])]
	if len(number) == 0 {
		return nil
	}
	r.at += len(number)
	return number
}

// numberLen is the length of the JSON number that text starts with, or 0.
func numberLen(text []byte) int {
	is := func(i int, a, b byte) bool { return i < len(text) && (text[i] == a || text[i] == b) }
	digitsEnd := func(i int) int {
		for i < len(text) && text[i]-'0' <= 9 {
			i++
		}
		return i
	}
	start := 0
	if is(0, '-', '-') {
		start++
	}
	end := digitsEnd(start)
	if end == start || text[start] == '0' && end > start+1 {
		return 0
	}
	if is(end, '.', '.') {
		start, end = end+1, digitsEnd(end+1)
	}
	if end > start && is(end, 'e', 'E') {
		start = end + 1
		if is(start, '+', '-') {
			start++
		}
		end = digitsEnd(start)
	}
	if end == start {
		return 0
	}
	return end
}

// raw passes over a value inside an object or array, and returns it unchecked.
func (r *jsonReader) raw() ([]byte, error) {
	start := r.at
	for depth := 0; r.at < len(r.text); {
		switch c := r.text[r.at]; {
		case c == '"':
			if _, err := r.quoted(); err != nil {
				return nil, err
			}
			continue
		case depth == 0 && (c == ',' || c == '}' || c == ']'):
			return r.text[start:r.at], nil
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
		r.at++
	}
	return nil, errNotJSON
}

// An extent is where a field's bytes have been written.
type extent struct{ from, to int }

// rearrange puts the extents, which make up all of out from start on, in the order given.
func rearrange[T any](out []byte, start int, parts []T, extentOf func(T) extent) []byte {
	end := len(out)
	for _, part := range parts {
		e := extentOf(part)
		out = append(out, out[e.from:e.to]...)
	}
	return append(out[:start], out[end:]...)
}
