package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// A tfvars is a file that sets variables.
type tfvars struct {
	path   string
	values hcl.Attributes
}

// Terraform loads terraform.tfvars, then *.auto.tfvars, then the files on its command line. The last value wins.
const (
	loadedFirst = iota
	loadedAutomatically
	loadedOnRequest
)

func (f tfvars) rank() int {
	switch name := terraformName(f.path); {
	case name == "terraform.tfvars":
		return loadedFirst
	case strings.HasSuffix(name, ".auto.tfvars"):
		return loadedAutomatically
	}
	return loadedOnRequest
}

// assign sets the variables of the module in folder. A file beside another module's source belongs to that one alone.
func (m *module) assign(folder string, files []tfvars, modules map[string]*module) {
	files = slices.DeleteFunc(slices.Clone(files), func(f tfvars) bool {
		return filepath.Dir(f.path) != folder && modules[filepath.Dir(f.path)] != nil
	})
	slices.SortStableFunc(files, func(a, b tfvars) int { return cmp.Compare(a.rank(), b.rank()) })
	ranks := map[string]int{}
	for _, file := range files {
		for _, name := range slices.Sorted(maps.Keys(file.values)) {
			if ranks[name] != file.rank() {
				m.assigned[name] = nil
			}
			m.assigned[name], ranks[name] = append(m.assigned[name], file.values[name]), file.rank()
		}
	}
}

// assignment returns what sets a variable, or nil. It refuses to choose between dev.tfvars and prod.tfvars,
// since the topics of one would silently be left behind.
func (m *module) assignment(name string) *hcl.Attribute {
	if len(m.assigned[name]) == 0 {
		return nil
	}
	given := m.assigned[name][0]
	for _, rival := range m.assigned[name][1:] {
		if !m.evaluate(rival.Expr, nil).value.RawEquals(m.evaluate(given.Expr, nil).value) {
			m.fail(placeOf(rival.Range), fmt.Sprintf("%s has another value at %s", name, placeOf(given.Range)), "import one environment at a time, or "+useState)
		}
	}
	return given
}
