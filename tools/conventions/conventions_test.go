// Package conventions checks the habits of this code that no linter knows.
package conventions

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

func TestInternalCanBeReadAtAGlance(t *testing.T) {
	entries, err := os.ReadDir(filepath.Join(root, "internal"))
	if err != nil || len(entries) > 16 {
		t.Errorf("internal has %d entries, and may have 16; put a new package under the one whose job it shares (%v)", len(entries), err)
	}
}

// A header may declare variables and assign err. Any other statement there is easy to miss.
func TestNoHeaderChangesState(t *testing.T) {
	files, headers := token.NewFileSet(), 0
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if header := headerOf(node); header != nil {
				headers++
				if changesState(header) {
					t.Errorf("%s: put this statement on a line of its own", files.Position(header.Pos()))
				}
			}
		}
		return nil
	})
	if err != nil || headers == 0 {
		t.Fatalf("read %d headers: %v", headers, err)
	}
}

func headerOf(node ast.Node) ast.Stmt {
	switch node := node.(type) {
	case *ast.IfStmt:
		return node.Init
	case *ast.SwitchStmt:
		return node.Init
	case *ast.TypeSwitchStmt:
		return node.Init
	}
	return nil
}

func changesState(header ast.Stmt) bool {
	assignment, ok := header.(*ast.AssignStmt)
	if !ok {
		return true
	}
	return assignment.Tok != token.DEFINE && slices.ContainsFunc(assignment.Lhs, func(target ast.Expr) bool {
		name, ok := target.(*ast.Ident)
		return !ok || name.Name != "err" && name.Name != "_"
	})
}
