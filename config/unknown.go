package config

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/ui/suggest"
)

var leadingWord = regexp.MustCompile(`^[\pL\pN_.-]{0,60}`)

// keyWord cuts a key where it stops looking like one: in "password:abc", the rest is a value.
func keyWord(key string) string {
	return leadingWord.FindString(key)
}

// unknownKey reports a key that the section at path does not have, with the best guess at what was meant.
func (r *report) unknownKey(item entry, parent *yaml.Node, typ reflect.Type, path string) {
	word := keyWord(item.name)
	siblings := lists.Map(fieldsOf(typ), func(sibling field) string { return sibling.key })
	shown := joinKey(path, keyWord(item.key.Value))
	cure := "the keys here are " + strings.Join(siblings, ", ")
	meant, near := suggest.Closest(word, siblings)
	below := pathsEndingIn(word, keyPaths(typ))
	elsewhere := pathsEndingIn(word, keyPaths(reflect.TypeFor[Config]()))

	switch {
	case slices.Contains(siblings, word):
		cure = fmt.Sprintf("write %q, with a colon and a space before the value", word+": ...")
	case len(below) > 0 && strings.Contains(word, "."):
		meant, cure = below[0], "write each part of a dotted key on its own line, indented under the one before"
	case len(below) > 0 && !near:
		for i, key := range below {
			below[i] = joinKey(path, key)
			r.silence(below[i])
		}
		cure = "it is at the wrong level: move it to " + strings.Join(below, " or ")
	case len(elsewhere) > 0:
		cure = "it is at the wrong level: move it to " + strings.Join(elsewhere, " or ")
		if near {
			cure = fmt.Sprintf("did you mean %s? Otherwise %s", meant, cure)
		}
		r.silence(joinKey(parentKey(path), word)) // most often it is indented too far
	case near:
		cure = fmt.Sprintf("did you mean %s?", meant)
	case isNull(item.value) && parent.Style&yaml.FlowStyle != 0:
		// In {password: ab,cd}, the key cd is the rest of a secret.
		r.add(SeverityError, origin{line: item.key.Line, key: path}, "has an unknown key without a value", "put a value that holds a comma in quotes")
		return
	}
	r.add(SeverityError, origin{line: item.key.Line, key: shown}, "unknown key", cure)
	if meant != "" {
		r.silence(joinKey(path, meant))
	}
}

// silence keeps a key that was probably meant from also being reported as missing.
func (r *report) silence(key string) {
	if _, set := r.origins[key]; !set {
		r.failed[key] = true
	}
}

func pathsEndingIn(word string, paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool {
		return path != word && !strings.HasSuffix(path, "."+word)
	})
}
