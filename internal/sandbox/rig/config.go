package rig

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox"
)

// Config parses lines of YAML, such as "routes: [...]" and "kafka: {refresh_interval: 1s}". Where they leave out
// kafka.brokers, pubsub.project or a secured rig's kafka.sasl, it fills in the rig's. Only the first broker is named.
func (r *Rig) Config(lines ...string) *config.Config {
	r.t.Helper()
	return parse(r.t, r.configText(lines))
}

// ConfigFile writes what Config would parse to a temporary file, and returns its path.
func (r *Rig) ConfigFile(lines ...string) string {
	r.t.Helper()
	dir, err := os.MkdirTemp("", "rig")
	Must(r.t, err)
	r.t.Cleanup(func() { _ = os.RemoveAll(dir) })
	path := filepath.Join(dir, "topicferry.yaml")
	Must(r.t, os.WriteFile(path, r.configText(lines), 0o600))
	return path
}

// Config is Rig.Config for a test that starts no servers. The broker that it fills in refuses connections.
func Config(t Reporter, lines ...string) *config.Config {
	t.Helper()
	return parse(t, complete(t, lines, "127.0.0.1:1", false))
}

func (r *Rig) configText(lines []string) []byte {
	r.t.Helper()
	return complete(r.t, lines, r.KafkaBrokers()[0], r.options.Secured)
}

func complete(t Reporter, lines []string, broker string, secured bool) []byte {
	t.Helper()
	var login string
	if secured {
		login = "sasl: {mechanism: plain, username: admin, password: secret}"
	}
	defaults := fmt.Sprintf("kafka: {brokers: [%q], %s}\npubsub: {project: %s}", broker, login, sandbox.Project)
	return FillIn(t, strings.Join(lines, "\n"), defaults)
}

// FillIn returns a YAML document with every SECTION.KEY of defaults that it left out.
func FillIn(t Reporter, text, defaults string) []byte {
	t.Helper()
	document, sections := map[string]any{}, map[string]map[string]any{}
	Must(t, errors.Join(yaml.Unmarshal([]byte(text), &document), yaml.Unmarshal([]byte(defaults), &sections)))
	for name, section := range sections {
		given, isSection := document[name].(map[string]any)
		if isSection || document[name] == nil {
			maps.Copy(section, given)
			document[name] = section
		}
	}
	filled, err := yaml.Marshal(document)
	Must(t, err)
	return filled
}

func parse(t Reporter, text []byte) *config.Config {
	t.Helper()
	cfg, err := config.Parse("test.yaml", text)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return cfg
}
