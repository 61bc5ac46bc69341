// Package terminal draws tables and progress, and keeps other people's text from controlling a terminal.
package terminal

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/topicferry/topicferry/internal/lists"
)

// IsOutput reports whether w is a terminal.
func IsOutput(w io.Writer) bool {
	width, _ := Size(w)
	return width > 0
}

// Size returns the columns and rows of the terminal that w writes to, or zeros if there is none.
func Size(w io.Writer) (width, height int) {
	if bar, ok := w.(*Bar); ok {
		w = bar.out
	}
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return 0, 0
	}
	if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 && height > 1 {
		return width, height
	}
	return 80, 24
}

// IsInput reports whether r is a terminal.
func IsInput(r io.Reader) bool {
	file, ok := r.(*os.File)
	return ok && IsOutput(file)
}

// Safe returns text as one line, with control characters, direction overrides and invalid UTF-8 written as Go escapes.
func Safe(text string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&safe, `\x%02x`, text[0])
		case strconv.IsGraphic(r):
			safe.WriteRune(r)
		default:
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
		text = text[size:]
	}
	return safe.String()
}

// SafeLines is Safe for text whose line breaks are meant.
func SafeLines(text string) string {
	return strings.Join(lists.Map(strings.Split(text, "\n"), Safe), "\n")
}

// Clip cuts text to at most so many characters, the last of which is then an ellipsis.
func Clip(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

// ShellWord returns text as one word of a command that someone may paste. What Safe would escape
// is written in the $'...' form of bash and zsh, so the word is safe to show and still means the same bytes.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	if Safe(text) == text {
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	var escaped strings.Builder
	for _, b := range []byte(text) {
		fmt.Fprintf(&escaped, `\x%02x`, b)
	}
	return "$'" + escaped.String() + "'"
}
