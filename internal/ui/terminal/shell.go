package terminal

import (
	"fmt"
	"regexp"
	"strings"
)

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
