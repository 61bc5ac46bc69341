package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxFileSize = 4 << 20
	// maxExpandedSize bounds the document with its aliases written out, as expandedSize counts it.
	maxExpandedSize = 2 * maxFileSize
)

// readSettings returns what the file's only YAML document sets. If that cannot be told, the empty key has failed.
func readSettings(r *report, data []byte) settings {
	if len(data) > maxFileSize {
		r.reject(0, "", fmt.Sprintf("the file is larger than %d MiB", maxFileSize>>20),
			"check that it is the right file; topic_pattern and defaults make a long one shorter")
		return nil
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			explainSyntax(r, data, err)
			return nil
		}
		if isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			r.reject(document.Line, "", "a second YAML document starts here", "remove the --- line and merge the two, or keep one in each file")
			return nil
		}
		root = document.Content[0]
	}
	if root == nil {
		return settings{} // Variables may supply what is required.
	}
	if expandedSize(root, map[*yaml.Node]int{}) > maxExpandedSize {
		r.reject(root.Line, "", fmt.Sprintf("with its aliases written out, the file is endless or larger than %d MiB", maxExpandedSize>>20),
			"remove aliases that refer to themselves or to other aliases; defaults shares settings between routes")
		return nil
	}
	r.origins[""] = origin{line: root.Line}
	return r.walkSection(root, reflect.TypeFor[Config](), "")
}

// expandedSize estimates a node's size in bytes. It visits each node once, however often aliases repeat it.
func expandedSize(node *yaml.Node, anchored map[*yaml.Node]int) int {
	const perNode, tooLarge = 8, maxExpandedSize + 1
	node = resolveAlias(node)
	if size, ok := anchored[node]; ok {
		return size
	}
	if node.Anchor != "" {
		anchored[node] = tooLarge // An alias inside its own anchor is endless, and finds this.
	}
	size := perNode + len(node.Value)
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchored), tooLarge)
	}
	if node.Anchor != "" {
		anchored[node] = size
	}
	return size
}

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Tag == "!!null"
}

var (
	syntaxError  = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	unknownAlias = regexp.MustCompile(`^unknown anchor '(.*)' referenced$`)
	tabIndent    = regexp.MustCompile(`^[ -]*\t\s*[^\s#]`)
	// oddSpace finds a space that only looks like one, in the indentation or after a key.
	oddSpace = regexp.MustCompile(`^[ -]*(\w+:)?[\x{a0}\x{2007}\x{202f}\x{3000}]`)
	// bareTemplate finds an unquoted {topic} that starts a longer value, or stands anywhere inside braces or brackets.
	bareTemplate = regexp.MustCompile(`^[^#"']*(: +\{topic\}[^\s,}\]]|[{\[][^#"']*\{topic\})`)
)

// explainSyntax reports a YAML error. For the common mistakes it finds the line itself, since the parser
// often names the start of the enclosing block.
func explainSyntax(r *report, data []byte, err error) {
	line, message := 1, err.Error() // The parser names every line but the first.
	if parts := syntaxError.FindStringSubmatch(message); parts != nil {
		if number, err := strconv.Atoi(parts[1]); err == nil {
			line = number
		}
		message = parts[2]
	}
	alias := unknownAlias.FindStringSubmatch(message)
	if alias != nil {
		// The alias is not shown, as it may be a password that starts with an asterisk.
		before, _, _ := bytes.Cut(data, []byte("*"+alias[1]))
		r.reject(1+bytes.Count(before, []byte("\n")), "", "a value that starts with * is an alias, and no anchor above has its name",
			"define the anchor first, or put the value in quotes")
		return
	}
	for i, text := range strings.Split(string(data), "\n") {
		switch {
		case tabIndent.MatchString(text):
			r.reject(i+1, "", "the line is indented with a tab", "indent with spaces")
		case oddSpace.MatchString(text):
			r.reject(i+1, "", "the line has a no-break or wide space, as text from a web page often does", "type a plain space instead")
		case strings.HasPrefix(text, "```"):
			r.reject(i+1, "", "the line is a Markdown code fence", "remove it")
		case bareTemplate.MatchString(text):
			r.reject(i+1, "", "YAML reads an unquoted { as the start of a section", `put the name in quotes, as in "{topic}.dead"`)
		}
	}
	if r.errors > 0 {
		return
	}
	cure := "check the indentation, colons and quotes on this line and those after it"
	switch {
	case strings.Contains(message, "escape"):
		cure = "use single quotes around a value with backslashes"
	case strings.Contains(message, "UTF-") || strings.Contains(message, "control characters"):
		line, cure = 0, "save the file as UTF-8 text"
	}
	r.reject(line, "", "not valid YAML: "+message, cure)
}
