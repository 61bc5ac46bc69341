package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// A markdown is a page that reads well as it is, too. Text from elsewhere must come through mdText or mdCode.
type markdown struct{ strings.Builder }

// block starts a heading, a paragraph or a list.
func (m *markdown) block(format string, args ...any) {
	if m.Len() > 0 {
		m.WriteString("\n")
	}
	m.line(format, args...)
}

func (m *markdown) line(format string, args ...any) { fmt.Fprintf(m, format+"\n", args...) }

// shell writes commands, each of which is one line, in a fence that none of them can close.
func (m *markdown) shell(indent string, commands ...string) {
	fence := "``" + backticksFor(strings.Join(commands, " "))
	m.block("%s%ssh", indent, fence)
	for _, command := range commands {
		m.line("%s%s", indent, command)
	}
	m.line("%s%s", indent, fence)
}

// mdSpecial finds what has a meaning within a line. An underscore inside a word has none.
var mdSpecial = regexp.MustCompile("[\\\\`*\\[\\]<>&~|#$]|[[:alnum:]](?:_[[:alnum:]]+)+|_")

// mdText is for text that does not start a line.
func mdText(text string) string {
	return mdSpecial.ReplaceAllStringFunc(terminal.Safe(text), func(found string) string {
		if len(found) > 1 {
			return found
		}
		return `\` + found
	})
}

func mdCode(text string) string {
	text = terminal.Safe(text)
	fence := backticksFor(text)
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

// backticksFor returns more of them than the text has in a row.
func backticksFor(text string) string {
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence
}
