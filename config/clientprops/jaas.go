package clientprops

import (
	"regexp"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/problem"
)

// A Login is the one login module of a sasl.jaas.config value.
type Login struct {
	Module  string
	Options map[string]string
}

var (
	className    = regexp.MustCompile(`^[\w$]+(\.[\w$]+)*$`)
	controlFlags = []string{"required", "requisite", "sufficient", "optional"}
)

// ParseJAAS reads `module flag key=value ... ;` as Java's StreamTokenizer does.
func ParseJAAS(text string) (Login, *problem.Problem) {
	tokens, closed := tokenize(text)
	if !closed {
		return Login{}, problem.New(problem.Invalid, "a quote is never closed")
	}
	if len(tokens) < 2 || !className.MatchString(tokens[0].text) || !slices.Contains(controlFlags, strings.ToLower(tokens[1].text)) {
		return Login{}, problem.New(problem.Invalid, "it must begin with a login module's class name and the word required")
	}
	login := Login{Module: tokens[0].text, Options: map[string]string{}}
	rest := tokens[2:]
	for option := 1; len(rest) > 0 && rest[0].mark != ';'; option++ {
		if len(rest) < 3 || rest[0].mark != 0 || rest[1].mark != '=' || rest[2].mark != 0 {
			return Login{}, problem.New(problem.Invalid, `option %d is not key="value"`, option).
				WithCure("put every value in straight double quotes")
		}
		login.Options[rest[0].text] = rest[2].text
		rest = rest[3:]
	}
	switch len(rest) {
	case 0:
		return Login{}, problem.New(problem.Invalid, "it must end with a semicolon").
			WithCure("a value of several lines needs a backslash at the very end of each")
	case 1:
		return login, nil
	default:
		return Login{}, problem.New(problem.Invalid, "something follows the semicolon").
			WithCure("a client has exactly one login module")
	}
}

// A token is a word, a quoted string, or one punctuation mark.
type token struct {
	text string
	mark byte
}

// tokenize reports false if a quote is never closed.
func tokenize(text string) (tokens []token, ok bool) {
	for text != "" {
		switch first := text[0]; {
		case first <= ' ':
			text = text[1:]
		case strings.HasPrefix(text, "//"):
			_, text, _ = strings.Cut(text, "\n")
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
		case first == '"' || first == '\'':
			value, rest, closed := unquote(text[1:], first)
			if !closed {
				return nil, false
			}
			tokens, text = append(tokens, token{text: value}), rest
		case leadingWord.MatchString(text):
			word := leadingWord.FindString(text)
			tokens, text = append(tokens, token{text: word}), text[len(word):]
		default:
			tokens, text = append(tokens, token{mark: first}), text[1:]
		}
	}
	return tokens, true
}

// leadingWord leaves out what is not ASCII, so that typographic quotes are an error, not part of a password.
var leadingWord = regexp.MustCompile(`^[\w.$-]+`)

// unquote reads up to the closing quote, which must be on the same line.
func unquote(text string, quote byte) (value, rest string, closed bool) {
	var out strings.Builder
	for text != "" && text[0] != '\n' && text[0] != '\r' {
		switch {
		case text[0] == quote:
			return out.String(), text[1:], true
		case text[0] == '\\' && len(text) > 1:
			decoded, length := unescape(text[1:])
			out.WriteString(decoded)
			text = text[1+length:]
		default:
			out.WriteByte(text[0])
			text = text[1:]
		}
	}
	return "", "", false
}

// unescape decodes what follows a backslash: up to three octal digits, a C escape, or the byte itself.
func unescape(text string) (decoded string, length int) {
	var code rune
	for length < min(3, len(text)) && '0' <= text[length] && text[length] <= '7' && code < 0o40 {
		code = code*8 + rune(text[length]-'0')
		length++
	}
	if length > 0 {
		return string(code), length
	}
	if i := strings.IndexByte("abfnrtv", text[0]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1], 1
	}
	return text[:1], 1
}
