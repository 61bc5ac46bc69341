// Package clientprops reads the syntax of Kafka's client.properties: entries, placeholders and JAAS strings.
// Its errors never quote a value, since any value may be a secret.
package clientprops

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// An Entry is one key of a file.
type Entry struct {
	Key string
	// Value is what Java reads: ISO-8859-1, with escapes and continued lines.
	Value string
	// Verbatim is what librdkafka's tools read: the bytes after the equals sign.
	Verbatim string
	Line     int
	// Continued says that it goes on over further lines.
	Continued bool
	// Replaces is the line of an earlier entry with this key and another value, or 0.
	Replaces int
}

// A SyntaxError is a line that Java would not read either.
type SyntaxError struct {
	Line int
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf(`line %d is not key=value, or has a \u without four hex digits`, e.Line)
}

var lineBreak = regexp.MustCompile(`\r\n|\r|\n`)

// Parse returns the entries of a file by key. As in Java, the last of a repeated key wins.
func Parse(data []byte) (map[string]Entry, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, errors.New("the file is not text")
	}
	// The library knows no line numbers, so it gets one logical line at a time.
	loader := properties.Loader{Encoding: properties.ISO_8859_1, DisableExpansion: true}
	lines := lineBreak.Split(string(data), -1)
	entries := map[string]Entry{}
	for i := 0; i < len(lines); i++ {
		number, text := i+1, unindent(lines[i])
		if text == "" || text[0] == '#' || text[0] == '!' {
			continue
		}
		_, verbatim, _ := strings.Cut(text, "=")
		var logical []byte
		for continues(text) {
			logical, text = append(logical, text[:len(text)-1]...), ""
			i++
			if i < len(lines) {
				text = unindent(lines[i])
			}
		}
		parsed, err := loader.LoadBytes(append(logical, text+"\n"...))
		if err != nil {
			return nil, &SyntaxError{Line: number}
		}
		for key, value := range parsed.Map() {
			entry := Entry{Key: key, Value: strings.TrimSpace(value), Verbatim: strings.TrimSpace(verbatim), Line: number, Continued: i >= number}
			earlier := entries[key]
			entry.Replaces = earlier.Replaces
			if earlier.Value != entry.Value {
				entry.Replaces = earlier.Line
			}
			entries[key] = entry
		}
	}
	return entries, nil
}

func unindent(line string) string {
	return strings.TrimLeft(line, " \t\f")
}

// continues reports whether a line ends in a backslash that is not itself escaped.
func continues(line string) bool {
	return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
}
