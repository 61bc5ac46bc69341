package reference

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"unicode"
)

// comments holds doc comments, each as one line, under Type or Type.Field.
type comments map[string]string

func readComments(dir string) (comments, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	docs := comments{}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		for _, declaration := range file.Decls {
			if types, ok := declaration.(*ast.GenDecl); ok && types.Tok == token.TYPE {
				docs.add(types)
			}
		}
	}
	return docs, nil
}

func (c comments) add(types *ast.GenDecl) {
	line := func(doc *ast.CommentGroup) string { return strings.Join(strings.Fields(doc.Text()), " ") }
	for _, spec := range types.Specs {
		declared := spec.(*ast.TypeSpec)
		structure, ok := declared.Type.(*ast.StructType)
		if !ok {
			continue
		}
		c[declared.Name.Name] = line(types.Doc)
		for _, field := range structure.Fields.List {
			for _, name := range field.Names {
				c[declared.Name.Name+"."+name.Name] = line(field.Doc)
			}
		}
	}
}

// meaning is a key's comment in a user's terms. A section without one has its type's.
func (c comments) meaning(key *Key) string {
	if doc := c[key.owner.Name()+"."+key.field]; doc != "" || !key.holdsKeys() {
		return inKeys(withoutSubject(doc, key.field), key.owner)
	}
	return inKeys(withoutSubject(c[key.typ.Name()], key.typ.Name()), key.typ)
}

var (
	linkingVerb = regexp.MustCompile(`^(?:is |are |says (how|wh))`)
	// forGoCallers matches a sentence that means nothing to the author of a file.
	forGoCallers = regexp.MustCompile(` After Load,[^.]*\.`)
)

// withoutSubject turns "Lanes is the number" into "the number". It is empty unless the comment is about name alone.
func withoutSubject(doc, name string) string {
	rest, ok := strings.CutPrefix(doc, name+" ")
	if !ok || strings.HasPrefix(rest, "and ") {
		return ""
	}
	return forGoCallers.ReplaceAllString(linkingVerb.ReplaceAllString(rest, "$1"), "")
}

// inKeys replaces the names of a struct's fields by their keys, where they cannot be plain words.
func inKeys(text string, structure reflect.Type) string {
	for field := range structure.Fields() {
		key := field.Tag.Get("mapstructure")
		plain := strings.EqualFold(field.Name, key)
		if key != "" && !field.Anonymous && !plain {
			text = regexp.MustCompile(`\b`+field.Name+`\b`).ReplaceAllLiteralString(text, key)
		}
	}
	return text
}

// sentence starts a key's meaning with a capital, unless its first word is one to be typed.
func (k *Key) sentence() string {
	first, _, _ := strings.Cut(k.meaning, " ")
	first = strings.TrimRight(first, ",.;:")
	if first == "" || k.hasChoice(first) || strings.ContainsFunc(first, func(r rune) bool { return !unicode.IsLetter(r) }) {
		return k.meaning
	}
	return strings.ToUpper(k.meaning[:1]) + k.meaning[1:]
}
