package harness

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// Config writes a configuration file and returns its path. The text is YAML with fmt verbs.
// The brokers, state topic, project and a free HTTP port are filled in wherever it leaves them out.
func (r *Runner) Config(format string, args ...any) string {
	r.t.Helper()
	defaults := fmt.Sprintf(`
kafka: {brokers: [%q], state_topic: %q}
pubsub: {project: %q}
http: {listen: "127.0.0.1:0"}
`, r.Brokers[0], r.StateTopic, sandbox.Project)
	path := filepath.Join(r.t.TempDir(), "topicferry.yaml")
	must(r.t, os.WriteFile(path, rig.FillIn(r.t, fmt.Sprintf(format, args...), defaults), 0o600), "write the config")
	return path
}
