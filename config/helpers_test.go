package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// head is two lines long, so what a test adds starts on line 3.
const head = "kafka: {brokers: ['b:9092']}\npubsub: {project: p, endpoint: 'us-east1-pubsub.googleapis.com:443'}\n"

// ordersRoute is the inside of a sound route in flow style.
const ordersRoute = "name: r, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}"

// withRoutes writes each route on a line of its own, the first on line 4.
func withRoutes(routes ...string) string {
	return head + "routes:\n- {" + strings.Join(routes, "}\n- {") + "}\n"
}

func parsed(t *testing.T, text string) *Config {
	t.Helper()
	cfg, err := Parse("f.yaml", []byte(text))
	if err != nil {
		t.Fatalf("refused:\n%v", err)
	}
	return cfg
}

func loadText(t *testing.T, text string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func errorsIn(t *testing.T, err error) []Diagnostic {
	t.Helper()
	invalid, ok := errors.AsType[*InvalidError](err)
	if !ok {
		t.Fatalf("got %v, want an InvalidError", err)
	}
	var found []Diagnostic
	for _, problem := range invalid.Problems {
		if problem.Message == "" || problem.Cure == "" {
			t.Errorf("no message or no cure: %v", problem)
		}
		if problem.Severity == SeverityError {
			found = append(found, problem)
		}
	}
	return found
}

// A mistake is a file with exactly one problem.
type mistake struct {
	name, text string
	line       int
	key, says  string
}

func (m mistake) expect(t *testing.T, found []Diagnostic) {
	t.Helper()
	if len(found) != 1 || found[0].Line != m.line || found[0].Key != m.key || !strings.Contains(found[0].String(), m.says) {
		t.Errorf("got %v\nwant one problem on line %d at %q that says %q", found, m.line, m.key, m.says)
	}
}

func expectErrors(t *testing.T, mistakes []mistake) {
	t.Helper()
	for _, m := range mistakes {
		t.Run(m.name, func(t *testing.T) {
			_, err := Parse("f.yaml", []byte(m.text))
			m.expect(t, errorsIn(t, err))
		})
	}
}
