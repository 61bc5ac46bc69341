// Package docs checks the manual: that its references lead somewhere, that its configs are valid, and that each kind of
// text stays in its folder.
package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// read returns the text of every file in the repository whose path ends with one of the suffixes.
func read(t *testing.T, suffixes ...string) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		wanted := slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(path, suffix) })
		if err != nil || !wanted {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("no %s files: %v", suffixes, err)
	}
	return files
}

func TestEveryTestThatIsCitedExists(t *testing.T) {
	var tests strings.Builder
	for _, text := range read(t, "_test.go") {
		tests.WriteString(text)
	}
	for page, text := range read(t, ".md") {
		for _, name := range testNames(text) {
			if !strings.Contains(tests.String(), "func "+name) {
				t.Errorf("%s cites %s", page, name)
			}
		}
	}
}

func TestOnlyTheInternalsNameTests(t *testing.T) {
	for page, text := range read(t, ".md") {
		if names := testNames(text); len(names) > 0 && !strings.HasPrefix(page, "../docs/internals/") {
			t.Errorf("%s names %s; that belongs in docs/internals/testing.md", page, strings.Join(names, ", "))
		}
	}
}

func testNames(page string) []string {
	names := regexp.MustCompile(`\bTest[A-Z]\w*`).FindAllString(page, -1)
	return slices.DeleteFunc(names, func(name string) bool { return name == "TestIamPermissions" }) // That one is an RPC.
}

// The guide is all that an operator must read, so it has to stay short.
func TestTheGuideStaysShort(t *testing.T) {
	const most = 12_000
	words := 0
	for page, text := range read(t, ".md") {
		if strings.HasPrefix(page, "../docs/guide/") {
			words += len(strings.Fields(text))
		}
	}
	if words == 0 || words > most {
		t.Errorf("the guide has %d words, and should have up to %d; details belong in docs/reference", words, most)
	}
}

// So the snippets compile, and run in the end-to-end test.
func TestTheGuidesSnippetsAreCutFromTheExamples(t *testing.T) {
	unindented := func(code string) string { return regexp.MustCompile(`(?m)^[ \t]+`).ReplaceAllString(code, "") }
	page := read(t, "/guide/applications.md")["../docs/guide/applications.md"]
	for language, suffix := range map[string]string{"go": ".go", "python": ".py", "java": ".java"} {
		var examples strings.Builder
		for path, code := range read(t, suffix) {
			if strings.HasPrefix(path, "../clients/"+language+"/examples/") {
				examples.WriteString(unindented(code))
			}
		}
		snippets := regexp.MustCompile("(?s)```"+language+"(\n.*?)```").FindAllStringSubmatch(page, -1)
		for _, snippet := range snippets {
			if !strings.Contains(examples.String(), unindented(snippet[1])) {
				t.Errorf("no example has this:%s", snippet[1])
			}
		}
		if len(snippets) == 0 {
			t.Errorf("no snippet in %s was found", language)
		}
	}
}

func TestEveryPageThatTheSourceCitesExists(t *testing.T) {
	pages, checked := read(t, ".md"), 0
	citation := regexp.MustCompile(`\b(docs/[\w/-]+\.md)(?:#([\w-]+))?`)
	for path, text := range read(t, ".go", ".yaml", ".yml", ".py", ".tf", ".sh", "/.ci/run", "/Makefile") {
		for _, cited := range citation.FindAllStringSubmatch(text, -1) {
			checked++
			if page, ok := pages["../"+cited[1]]; !ok || cited[2] != "" && !hasHeading(page, cited[2]) {
				t.Errorf("%s cites %s", path, cited[0])
			}
		}
	}
	if checked == 0 {
		t.Error("no citations were found")
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := read(t, ".md")
	for page, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !hasHeading(pages[target], link[2]) {
				t.Errorf("%s links to %s#%s", page, link[1], link[2])
			}
		}
	}
}

func hasHeading(page, anchor string) bool {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		if strings.ReplaceAll(words, " ", "-") == anchor {
			return true
		}
	}
	return false
}
