package reference

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

// regenerate is the command that rewrites every generated file.
const regenerate = "go generate ./..."

var (
	// typed matches what is meant to be typed: quoted YAML, flags, placeholders, names with underscores, and the like.
	typed    = regexp.MustCompile(`^(-$|--?[a-z]|'.*'$)|[_{<*\\|@]|://|[a-zA-Z][.:][a-zA-Z0-9]|^/\w`)
	pageLink = regexp.MustCompile(`^docs/reference/(([\w-]+\.md)(#[\w-]+)?)$`)
	// A word is a code span, a quoted phrase, or a run without spaces; less the punctuation around it.
	word = regexp.MustCompile("`[^`]*`" + `|"[^"]+"|\B'[^']+'\B|[^\s("]\S*[^\s,.;:)"]|\S`)
)

// markdown makes a line of plain text fit for a paragraph or a table's cell. Reference pages become links.
func markdown(text string) string {
	return word.ReplaceAllStringFunc(text, func(word string) string {
		if link := pageLink.FindStringSubmatch(word); link != nil {
			return "[" + link[2] + "](" + link[1] + ")"
		}
		if len(word) > 2 && word[0] == '"' {
			return code(strings.Trim(word, `"`))
		}
		if typed.MatchString(word) && !strings.Contains(word, "`") {
			stem := strings.TrimSuffix(word, "'s")
			return code(stem) + word[len(stem):]
		}
		return word
	})
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

func row(cells ...string) string {
	line := "|"
	for _, cell := range cells {
		line += strings.TrimRight(" "+strings.ReplaceAll(cell, "|", `\|`), " ") + " |"
	}
	return line + "\n"
}

func tableHead(cells ...string) string {
	return "\n" + row(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

// paragraph wraps text as the manual's other pages are.
func paragraph(text string) string {
	const width = 120
	lines := []string{""}
	for word := range strings.FieldsSeq(text) {
		if last := &lines[len(lines)-1]; *last == "" || len(*last)+len(word) < width {
			*last = strings.TrimSpace(*last + " " + word)
		} else {
			lines = append(lines, word)
		}
	}
	return "\n" + strings.Join(lines, "\n") + "\n"
}

func generatedNote(origin string) string {
	return "\n<!-- Generated from " + origin + " by `" + regenerate + "`. Do not edit. -->\n"
}

// Keep writes a generated file if update is set. Otherwise it fails unless the file holds that text already.
func Keep(path, text string, update bool) error {
	if update {
		return os.WriteFile(path, []byte(text), 0o644)
	}
	if stored, err := os.ReadFile(path); err != nil || string(stored) != text {
		return fmt.Errorf("%s is out of date: run `%s` and commit the result", path, regenerate)
	}
	return nil
}
