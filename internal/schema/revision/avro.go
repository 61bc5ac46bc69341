package revision

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"
)

type avroRules struct {
	// tags compares the names of a union's branches, which JSON spells out.
	tags     bool
	defaults bool
}

// An avroTree knows the definition behind each reference to a named type.
type avroTree struct {
	root    *avro.SchemaNode
	named   map[string]*avro.SchemaNode
	targets map[*avro.SchemaNode]*avro.SchemaNode
}

func newAvroTree(schema *avro.Schema) avroTree {
	tree := avroTree{schema.Root(), map[string]*avro.SchemaNode{}, map[*avro.SchemaNode]*avro.SchemaNode{}}
	var references []func()
	var visit func(node *avro.SchemaNode, namespace string)
	visit = func(node *avro.SchemaNode, namespace string) {
		switch node.Type {
		case "record", "error", "enum", "fixed":
			name := tagOf(node)
			tree.named[name], namespace = node, name[:max(strings.LastIndexByte(name, '.'), 0)]
			for i := range node.Fields {
				visit(&node.Fields[i].Type, namespace)
			}
		case "union":
			for i := range node.Branches {
				visit(&node.Branches[i], namespace)
			}
		case "array":
			visit(node.Items, namespace)
		case "map":
			visit(node.Values, namespace)
		default:
			references = append(references, func() { tree.targets[node] = cmp.Or(tree.named[namespace+"."+node.Type], tree.named[node.Type]) })
		}
	}
	visit(tree.root, "")
	for _, resolve := range references {
		resolve()
	}
	return tree
}

func (t avroTree) resolve(node *avro.SchemaNode) *avro.SchemaNode {
	return cmp.Or(t.targets[node], node)
}

// tagOf returns a named type's full name, or else the type.
func tagOf(node *avro.SchemaNode) string {
	switch {
	case !slices.Contains([]string{"record", "error", "enum", "fixed"}, node.Type):
		return node.Type
	case node.Namespace == "" || strings.Contains(node.Name, "."):
		return node.Name
	default:
		return node.Namespace + "." + node.Name
	}
}

// avroCovers wants the same layout, as nobody resolves the bytes on their way. The revision may have
// more symbols or branches after the writer's, and may leave a logical type out.
func avroCovers(revision, writer *avro.Schema, rules avroRules) bool {
	ours, theirs := newAvroTree(revision), newAvroTree(writer)
	seen := map[[2]*avro.SchemaNode]bool{}
	var covers func(r, w *avro.SchemaNode) bool
	covers = func(r, w *avro.SchemaNode) bool {
		r, w = ours.resolve(r), theirs.resolve(w)
		pair := [2]*avro.SchemaNode{r, w}
		if seen[pair] {
			return true
		}
		seen[pair] = true
		if r.Type != w.Type || r.LogicalType != "" && (r.LogicalType != w.LogicalType || r.Scale != w.Scale || r.Precision < w.Precision) {
			return false
		}
		switch r.Type {
		case "fixed":
			return r.Size == w.Size
		case "enum":
			return len(r.Symbols) >= len(w.Symbols) && slices.Equal(r.Symbols[:len(w.Symbols)], w.Symbols)
		case "array":
			return covers(r.Items, w.Items)
		case "map":
			return covers(r.Values, w.Values)
		}
		if len(r.Fields) != len(w.Fields) || len(r.Branches) < len(w.Branches) {
			return false
		}
		for i := range w.Fields {
			a, b := &r.Fields[i], &w.Fields[i]
			if a.Name != b.Name || rules.defaults && fmt.Sprint(a.HasDefault, a.Default) != fmt.Sprint(b.HasDefault, b.Default) || !covers(&a.Type, &b.Type) {
				return false
			}
		}
		for i := range w.Branches {
			a, b := ours.resolve(&r.Branches[i]), theirs.resolve(&w.Branches[i])
			if (rules.tags || hasChoice(w)) && tagOf(a) != tagOf(b) || !covers(a, b) {
				return false
			}
		}
		return true
	}
	return covers(ours.root, theirs.root)
}

// avroClash says why Pub/Sub would not keep both as revisions of one schema, or nothing.
func avroClash(earlier, later *avro.Schema) string {
	backward, forward := avro.CheckCompatibility(earlier, later), avro.CheckCompatibility(later, earlier)
	switch {
	case backward != nil && forward != nil:
		return fmt.Sprintf("neither reads the other's records (%v)", backward)
	case backward != nil || forward != nil:
		return fmt.Sprintf("they are compatible one way only, and Pub/Sub needs both (%v)", cmp.Or(backward, forward))
	default:
		return ""
	}
}

// hasChoice is false for a union that only makes one type optional. In any other, a branch's name is part of what a value means.
func hasChoice(union *avro.SchemaNode) bool {
	return len(union.Branches) > 2 || !slices.ContainsFunc(union.Branches, func(branch avro.SchemaNode) bool { return branch.Type == "null" })
}
