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

// avroTargets has the definition behind each reference to a named type.
type avroTargets map[*avro.SchemaNode]*avro.SchemaNode

// add notes the references of one schema. They may come before their definitions.
func (t avroTargets) add(root *avro.SchemaNode) {
	named, namespaces := map[string]*avro.SchemaNode{}, map[*avro.SchemaNode]string{}
	var visit func(node *avro.SchemaNode, namespace string)
	visit = func(node *avro.SchemaNode, namespace string) {
		switch node.Type {
		case "record", "error", "enum", "fixed":
			name := tagOf(node)
			named[name], namespace = node, name[:max(strings.LastIndexByte(name, '.'), 0)]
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
			namespaces[node] = namespace
		}
	}
	visit(root, "")
	for reference, namespace := range namespaces {
		t[reference] = cmp.Or(named[namespace+"."+reference.Type], named[reference.Type])
	}
}

func (t avroTargets) resolve(node *avro.SchemaNode) *avro.SchemaNode { return cmp.Or(t[node], node) }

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
	ours, theirs, targets := revision.Root(), writer.Root(), avroTargets{}
	targets.add(ours)
	targets.add(theirs)
	seen := map[[2]*avro.SchemaNode]bool{}
	var covers func(r, w *avro.SchemaNode) bool
	covers = func(r, w *avro.SchemaNode) bool {
		r, w = targets.resolve(r), targets.resolve(w)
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
			a, b := targets.resolve(&r.Branches[i]), targets.resolve(&w.Branches[i])
			if (rules.tags || hasChoice(w)) && tagOf(a) != tagOf(b) || !covers(a, b) {
				return false
			}
		}
		return true
	}
	return covers(ours, theirs)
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
