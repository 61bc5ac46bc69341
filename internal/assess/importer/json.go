package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// The errors of ParseJSON, besides encoding/json's own. Those may quote a character of the file.
var (
	ErrCutShort = errors.New("the JSON is cut short")
	ErrTooDeep  = errors.New("the JSON is nested too deep")
)

// A JSON is a value that knows its line, which json.Unmarshal would forget.
type JSON struct {
	// Name is set on a member of an object, and NameLine is where the name stands.
	Name           string
	NameLine, Line int
	// Opener is { or [, or 0 for a scalar, which has Text. Null has none.
	Opener   json.Delim
	Text     string
	Children []*JSON
}

// ParseJSON reads any number of values, with lists and objects nested at most maxDepth deep.
// With an error it returns the place at which it stopped.
func ParseJSON(file File, maxDepth int) (values []*JSON, stopped Place, err error) {
	r := &jsonReader{data: file.Data, decoder: json.NewDecoder(bytes.NewReader(file.Data)), line: 1}
	r.decoder.UseNumber()
	for len(bytes.TrimSpace(file.Data[r.decoder.InputOffset():])) > 0 {
		value, err := r.value(maxDepth)
		if err != nil {
			return nil, Place{File: file.Name, Line: r.line}, err
		}
		values = append(values, value)
	}
	return values, Place{}, nil
}

type jsonReader struct {
	data    []byte
	decoder *json.Decoder
	// line is the line of the byte at the offset counted.
	line, counted int
}

// token returns the next token, and moves line to it.
func (r *jsonReader) token() (json.Token, error) {
	rest := bytes.TrimLeft(r.data[r.decoder.InputOffset():], " \t\r\n,:")
	if start := len(r.data) - len(rest); start > r.counted {
		r.line, r.counted = r.line+bytes.Count(r.data[r.counted:start], []byte("\n")), start
	}
	token, err := r.decoder.Token()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, ErrCutShort
	}
	return token, err
}

func (r *jsonReader) value(depthLeft int) (*JSON, error) {
	token, err := r.token()
	value := &JSON{Line: r.line}
	value.Opener, _ = token.(json.Delim)
	switch {
	case err != nil || token == nil:
		return value, err
	case value.Opener == 0:
		value.Text = fmt.Sprint(token)
		return value, nil
	case depthLeft == 0:
		return nil, ErrTooDeep
	}
	for r.decoder.More() {
		name := &JSON{}
		if value.Opener == '{' {
			name, err = r.value(0)
			if err != nil {
				return nil, err
			}
		}
		child, err := r.value(depthLeft - 1)
		if err != nil {
			return nil, err
		}
		child.Name, child.NameLine = name.Text, name.Line
		value.Children = append(value.Children, child)
	}
	_, err = r.token()
	return value, err
}
