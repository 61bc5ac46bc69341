package filter

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/topicferry/topicferry/internal/problem"
)

type tokenKind int

const (
	end tokenKind = iota
	word
	quoted
	symbol
)

type token struct {
	kind tokenKind
	// text is without quotes and escapes.
	text string
}

var (
	leadingWord   = regexp.MustCompile(`^[\pL\pN_][\pL\pN_-]*`)
	leadingString = regexp.MustCompile(`^"(?:[^"\\]|\\.)*"`)
)

// A scanner holds the token at text[start:next].
type scanner struct {
	text        string
	start, next int
	token       token
	err         *problem.Problem
}

func (s *scanner) advance() {
	rest := strings.TrimLeft(s.text[s.next:], " \t\r\n")
	s.start = len(s.text) - len(rest)
	_, size := utf8.DecodeRuneInString(rest)
	switch name := leadingWord.FindString(rest); {
	case rest == "" || s.err != nil:
		s.token = token{}
	case name != "":
		s.token, size = token{word, name}, len(name)
	case rest[0] == '"':
		size = s.scanString(rest)
	case strings.HasPrefix(rest, "!="):
		s.token, size = token{symbol, "!="}, 2
	default:
		s.token = token{symbol, rest[:size]}
	}
	s.next = s.start + size
}

func (s *scanner) scanString(rest string) (size int) {
	literal := leadingString.FindString(rest)
	text, err := strconv.Unquote(literal)
	s.token = token{quoted, text}
	switch {
	case literal == "":
		s.stop("the string at character %d has no end", "close it with a double quote")
	case err != nil:
		s.stop("the string at character %d has a line break or a bad escape", `write a backslash as \\ and a line break as \n`)
	}
	return len(literal)
}

func (s *scanner) fail(expected, cure string) {
	found := "the end"
	if s.token.kind != end {
		found = strconv.Quote(s.text[s.start:s.next])
	}
	s.stop("at character %d, expected %s and found %s", cure, expected, found)
}

// stop keeps the first error. Its format takes the token's place, then details.
func (s *scanner) stop(format, cure string, details ...any) {
	if s.err == nil {
		place := utf8.RuneCountInString(s.text[:s.start]) + 1
		s.err = problem.New(problem.Invalid, format, append([]any{place}, details...)...).WithCure("%s", cure)
	}
	s.token = token{}
}
