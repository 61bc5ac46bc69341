package assess

import (
	"regexp"
	"slices"
)

// Patterns are regular expressions that must match a whole name.
type Patterns struct {
	written  []string
	compiled []*regexp.Regexp
}

// Add adds an expression in RE2 syntax.
func (p *Patterns) Add(expression string) error {
	pattern, err := regexp.Compile(expression)
	if err != nil {
		return err
	}
	pattern.Longest()
	p.written, p.compiled = append(p.written, expression), append(p.compiled, pattern)
	return nil
}

func (p Patterns) match(name string) bool {
	return slices.ContainsFunc(p.compiled, func(pattern *regexp.Regexp) bool { return matchesWhole(pattern, name) })
}

func matchesWhole(pattern *regexp.Regexp, name string) bool {
	at := pattern.FindStringIndex(name)
	return at != nil && at[0] == 0 && at[1] == len(name)
}

// spellOut reports whether an expression is the name itself.
func (p Patterns) spellOut(name string) bool {
	return slices.Contains(p.written, name) || slices.Contains(p.written, regexp.QuoteMeta(name))
}
