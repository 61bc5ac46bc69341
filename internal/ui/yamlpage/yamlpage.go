// Package yamlpage writes commented YAML in which other people's text stays text.
package yamlpage

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// A Page is YAML in the making. Other people's text may enter it only through Text, List, Remark and Comment.
type Page struct{ strings.Builder }

// Line writes a line, indented by depth levels.
func (p *Page) Line(depth int, format string, args ...any) {
	p.WriteString(strings.Repeat("  ", depth) + fmt.Sprintf(format, args...) + "\n")
}

// Comment writes one line, whatever the arguments hold.
func (p *Page) Comment(depth int, format string, args ...any) {
	p.Line(depth, "# %s", terminal.Safe(fmt.Sprintf(format, args...)))
}

// Footnote writes lines under a heading, all as comments. Without lines it writes nothing.
func (p *Page) Footnote(heading string, lines []string) {
	if len(lines) > 0 {
		p.Line(0, "")
		p.Comment(0, "%s", heading)
	}
	for _, line := range lines {
		p.Comment(0, "  %s", line)
	}
}

// Remark is a comment for the end of a line.
func Remark(text string) string { return "  # " + terminal.Safe(text) }

var (
	plain = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._~-]*$`)
	// keyword holds the words that some YAML reader takes for other than text.
	keyword = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

// Text is a value that any YAML reader takes as this very string, which must be UTF-8. Go's escapes are also YAML's.
func Text(value string) string {
	if plain.MatchString(value) && !keyword.MatchString(value) {
		return value
	}
	return strconv.Quote(value)
}

// List is a list of texts on one line.
func List(values []string) string { return "[" + strings.Join(lists.Map(values, Text), ", ") + "]" }
