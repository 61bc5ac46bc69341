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

// A parser descends the grammar, and holds the token at text[start:next].
// After the first error every token is the end, so the recursion unwinds by itself.
type parser struct {
	text        string
	start, next int
	token       token
	err         *problem.Problem
}

func (p *parser) advance() {
	rest := strings.TrimLeft(p.text[p.next:], " \t\r\n")
	p.start = len(p.text) - len(rest)
	_, size := utf8.DecodeRuneInString(rest)
	switch name := leadingWord.FindString(rest); {
	case rest == "" || p.err != nil:
		p.token = token{}
	case name != "":
		p.token, size = token{word, name}, len(name)
	case rest[0] == '"':
		size = p.scanString(rest)
	case strings.HasPrefix(rest, "!="):
		p.token, size = token{symbol, "!="}, 2
	default:
		p.token = token{symbol, rest[:size]}
	}
	p.next = p.start + size
}

func (p *parser) scanString(rest string) (size int) {
	literal := leadingString.FindString(rest)
	text, err := strconv.Unquote(literal)
	p.token = token{quoted, text}
	switch {
	case literal == "":
		p.stop("the string at character %d has no end", "close it with a double quote")
	case err != nil:
		p.stop("the string at character %d has a line break or a bad escape", `write a backslash as \\ and a line break as \n`)
	}
	return len(literal)
}

func (p *parser) fail(expected, cure string) {
	found := "the end"
	if p.token.kind != end {
		found = strconv.Quote(p.text[p.start:p.next])
	}
	p.stop("at character %d, expected %s and found %s", cure, expected, found)
}

// stop keeps the first error. Its format takes the token's place, then details.
func (p *parser) stop(format, cure string, details ...any) {
	if p.err == nil {
		place := utf8.RuneCountInString(p.text[:p.start]) + 1
		p.err = problem.New(problem.Invalid, format, append([]any{place}, details...)...).WithCure("%s", cure)
	}
	p.token = token{}
}
