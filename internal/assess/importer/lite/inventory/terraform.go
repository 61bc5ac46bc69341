package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/topicferry/topicferry/internal/assess/importer"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const (
	maxTerraformBytes = 1 << 20
	// maxOperators bounds the recursion of HCL's parser and evaluator where no bracket does.
	maxOperators = 10_000

	useState = "import what terraform show -json prints instead"
)

// A module is the Terraform files of one folder. Only what its Lite resources depend on is evaluated.
type module struct {
	*reader
	budget    *budget
	functions map[string]function.Function
	// blocks and locals are by address, such as var.zone or local.prefix.
	blocks map[string]*hcl.Block
	locals map[string]*hcl.Attribute
	// assigned holds what .tfvars files set, more than once if neither file overrides the other.
	assigned  map[string][]*hcl.Attribute
	providers []*hcl.Block
	results   map[string]result
	// defaulted lists the variables whose defaults were used.
	defaulted []string
	depth     int
}

func (r *reader) readTerraform(files []importer.File) {
	modules, seen := map[string]*module{}, map[string]bool{}
	work := &budget{metered: map[hcl.Range]hclsyntax.Expression{}}
	var settings []tfvars
	for _, file := range files {
		path := filepath.Clean(file.Name)
		body := r.parseHCL(file)
		switch {
		case body == nil || seen[path]:
		case filepath.Ext(terraformName(path)) == ".tfvars":
			values, diagnostics := body.JustAttributes()
			r.failOn(diagnostics)
			settings = append(settings, tfvars{path, values})
		default:
			folder := filepath.Dir(path)
			modules[folder] = cmp.Or(modules[folder], &module{
				reader: r, budget: work, functions: functions(work), assigned: map[string][]*hcl.Attribute{},
				blocks: map[string]*hcl.Block{}, locals: map[string]*hcl.Attribute{}, results: map[string]result{},
			})
			modules[folder].declare(body)
		}
		seen[path] = true
	}
	if len(r.errors) > 0 {
		return // What a broken file declares would only be reported missing.
	}
	if len(modules) == 0 && len(settings) > 0 {
		r.warn(importer.Place{File: settings[0].path}, "the file only sets variables", "give the .tf files that use them too")
	}
	for _, folder := range slices.Sorted(maps.Keys(modules)) {
		before := r.count()
		modules[folder].assign(folder, settings, modules)
		modules[folder].readResources()
		if r.count() == before {
			r.warn(importer.Place{File: folder}, "the Terraform files from this folder make no Lite resource", "if they should, "+useState)
		}
	}
}

func (r *reader) parseHCL(file importer.File) hcl.Body {
	if len(file.Data) > maxTerraformBytes {
		r.fail(importer.Place{File: file.Name}, fmt.Sprintf("a Terraform file may have %d MiB at most", maxTerraformBytes>>20), useState)
		return nil
	}
	var parsed *hcl.File
	var diagnostics hcl.Diagnostics
	if strings.EqualFold(filepath.Ext(file.Name), ".json") {
		documents := r.jsonDocuments(file) // which checks the depth
		if documents == nil || !r.hasShallowTemplates(documents[0]) {
			return nil
		}
		parsed, diagnostics = hcljson.Parse(file.Data, file.Name)
	} else {
		tokens, _ := hclsyntax.LexConfig(file.Data, file.Name, hcl.InitialPos) // The parser reports the same problems.
		if !r.isShallow(tokens) {
			return nil
		}
		parsed, diagnostics = hclsyntax.ParseConfig(file.Data, file.Name, hcl.InitialPos)
	}
	if r.failOn(diagnostics) {
		return nil
	}
	return parsed.Body
}

// hasShallowTemplates is isShallow for the JSON syntax, in which any key or string may hold an expression.
func (r *reader) hasShallowTemplates(n *node) bool {
	for _, text := range append(slices.Collect(maps.Keys(n.fields)), n.text) {
		tokens, _ := hclsyntax.LexTemplate([]byte(text), n.place.File, hcl.Pos{Line: n.place.Line})
		if !r.isShallow(tokens) {
			return false
		}
	}
	children := append(slices.Collect(maps.Values(n.fields)), n.items...)
	return !slices.ContainsFunc(children, func(child *node) bool { return !r.hasShallowTemplates(child) })
}

// isShallow refuses source on which HCL would overflow the stack.
func (r *reader) isShallow(tokens hclsyntax.Tokens) bool {
	depth, operators := 0, 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
			depth++
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(depth-1, 0)
		case hclsyntax.TokenTemplateControl, hclsyntax.TokenOBrack: // These also chain, as in a[i][j].
			depth, operators = depth+1, operators+1
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenQuestion, hclsyntax.TokenStar, hclsyntax.TokenPlus,
			hclsyntax.TokenSlash, hclsyntax.TokenPercent, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual,
			hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq, hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
			operators++
		}
		if depth > maxDepth {
			r.failTooDeep(placeOf(token.Range))
			return false
		}
		if operators > maxOperators {
			r.fail(placeOf(token.Range), fmt.Sprintf("the file has more than %d operators", maxOperators), useState)
			return false
		}
	}
	return true
}

func placeOf(at hcl.Range) importer.Place {
	return importer.Place{File: at.Filename, Line: at.Start.Line}
}

// failOn reports the first error, since the others often follow from it.
func (r *reader) failOn(diagnostics hcl.Diagnostics) bool {
	for _, diagnostic := range diagnostics {
		if diagnostic.Severity == hcl.DiagError {
			r.fail(placeOf(*cmp.Or(diagnostic.Subject, &hcl.Range{})), describe(diagnostic), "mend it, or "+useState)
			return true
		}
	}
	return false
}

func describe(diagnostic *hcl.Diagnostic) string {
	sentence, _, _ := strings.Cut(strings.ReplaceAll(diagnostic.Detail, "\n", ". "), ". ")
	return fmt.Sprintf("%s (%.200s)", strings.ToLower(diagnostic.Summary), strings.TrimSuffix(sentence, "."))
}

var moduleSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
	{Type: "resource", LabelNames: []string{"type", "name"}},
	{Type: "data", LabelNames: []string{"type", "name"}},
	{Type: "variable", LabelNames: []string{"name"}},
	{Type: "provider", LabelNames: []string{"name"}},
	{Type: "module", LabelNames: []string{"name"}},
	{Type: "locals"},
}}

func (m *module) declare(body hcl.Body) {
	content, _, diagnostics := body.PartialContent(moduleSchema)
	m.failOn(diagnostics)
	for _, block := range content.Blocks {
		address := strings.Join(block.Labels, ".")
		switch {
		case block.Type == "locals":
			values, diagnostics := block.Body.JustAttributes()
			m.failOn(diagnostics)
			for _, name := range slices.Sorted(maps.Keys(values)) {
				if first := m.locals["local."+name]; first != nil {
					m.failRepeated("local."+name, first.Range, values[name].Range)
				}
				m.locals["local."+name] = values[name]
			}
		case block.Type == "provider":
			m.providers = append(m.providers, block)
		case block.Type == "module":
			m.warn(placeOf(block.DefRange), "the module "+quote(address)+" is not read", "if it makes Lite resources, "+useState)
		case block.Type == "variable":
			m.declareBlock("var."+address, block)
		case block.Type == "data" && block.Labels[0] == "google_project":
			m.declareBlock("data."+address, block)
		case block.Type == "resource" && terraformKinds[block.Labels[0]] != "":
			m.declareBlock(address, block)
		}
	}
}

func (m *module) declareBlock(address string, block *hcl.Block) {
	if first := m.blocks[address]; first != nil {
		m.failRepeated(address, first.DefRange, block.DefRange)
	}
	m.blocks[address] = block
}

func (m *module) failRepeated(address string, first, second hcl.Range) {
	m.fail(placeOf(second), fmt.Sprintf("%s is also declared at %s", quote(address), placeOf(first)), "keep one; for an override file, "+useState)
}

func (m *module) readResources() {
	for _, address := range slices.Sorted(maps.Keys(m.blocks)) {
		if m.blocks[address].Type == "resource" {
			m.resolve(address)
		}
	}
	if len(m.defaulted) > 0 {
		slices.Sort(m.defaulted)
		m.warn(placeOf(m.blocks[m.defaulted[0]].DefRange), "defaults were used for "+units.Few(m.defaulted, 8),
			"if you apply with other values, give your .tfvars file too")
	}
}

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
