// Package filter parses and evaluates Pub/Sub's subscription filters.
package filter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/problem"
)

const maxBytes = 256

// A Filter reports whether a message with these attributes is delivered.
type Filter func(attributes map[string]string) bool

// Parse compiles an expression. The empty one delivers everything. Its error is a *problem.Problem.
func Parse(expression string) (Filter, error) {
	switch {
	case expression == "":
		return func(map[string]string) bool { return true }, nil
	case len(expression) > maxBytes:
		return nil, problem.New(problem.Invalid, "has %d bytes, and Pub/Sub allows %d", len(expression), maxBytes).
			WithCure("shorten it")
	}
	p := parser{text: expression}
	p.advance()
	parsed := p.expression()
	if p.token.kind != end {
		p.fail("AND, OR or the end", "join conditions with AND or OR, in capitals; quote a key that holds more than letters, digits, - and _")
	}
	if p.err != nil {
		return nil, p.err
	}
	return parsed, nil
}

func (p *parser) expression() Filter {
	terms := []Filter{p.term()}
	operator := p.token.text
	for p.at("AND") || p.at("OR") {
		if !p.at(operator) {
			p.fail(operator, "put parentheses around one side, as in a AND (b OR c)")
		}
		p.advance()
		terms = append(terms, p.term())
	}
	return func(attributes map[string]string) bool {
		if operator == "OR" {
			return slices.ContainsFunc(terms, func(term Filter) bool { return term(attributes) })
		}
		return !slices.ContainsFunc(terms, func(term Filter) bool { return !term(attributes) })
	}
}

func (p *parser) term() Filter {
	if p.take("NOT") || p.take("-") {
		negated := p.condition()
		return func(attributes map[string]string) bool { return !negated(attributes) }
	}
	return p.condition()
}

func (p *parser) condition() Filter {
	switch {
	case p.take("("):
		inner := p.expression()
		p.expect(")", "close the parenthesis; AND and OR are in capitals")
		return inner
	case p.take("hasPrefix"):
		return p.hasPrefix()
	}
	p.expect("attributes", `write attributes:KEY, attributes.KEY = "VALUE" or hasPrefix(attributes.KEY, "TEXT"); NOT is in capitals`)
	if p.take(":") {
		return test(p.key(), func(string) bool { return true })
	}
	p.expect(".", `write attributes:KEY or attributes.KEY = "VALUE"`)
	key, wantsEqual := p.key(), !p.take("!=")
	if wantsEqual {
		p.expect("=", `compare with = or !=, and quote a key that holds more than letters, digits, - and _, as in attributes."kafka.topic"`)
	}
	wanted := p.literal()
	equal := test(key, func(value string) bool { return value == wanted })
	return func(attributes map[string]string) bool { return equal(attributes) == wantsEqual }
}

func (p *parser) hasPrefix() Filter {
	const cure = `write hasPrefix(attributes.KEY, "TEXT"), and quote a key that holds more than letters, digits, - and _`
	for _, text := range []string{"(", "attributes", "."} {
		p.expect(text, cure)
	}
	key := p.key()
	p.expect(",", cure)
	prefix := p.literal()
	p.expect(")", cure)
	return test(key, func(value string) bool { return strings.HasPrefix(value, prefix) })
}

// test is false for a message without the attribute.
func test(key string, holds func(value string) bool) Filter {
	return func(attributes map[string]string) bool {
		value, present := attributes[key]
		return present && holds(value)
	}
}

func (p *parser) key() string {
	key := p.token
	if key.kind != word && key.kind != quoted {
		p.fail("an attribute's key", "name the attribute")
	}
	p.advance()
	return key.text
}

func (p *parser) literal() string {
	value := p.token
	if value.kind != quoted {
		p.fail("a value in double quotes", `write one = and quote the value, even a number, as in attributes.size = "3"`)
	}
	p.advance()
	return value.text
}

func (p *parser) at(text string) bool { return p.token.kind != quoted && p.token.text == text }

func (p *parser) take(text string) bool {
	found := p.at(text)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(text, cure string) {
	if !p.take(text) {
		p.fail(fmt.Sprintf("%q", text), cure)
	}
}
