//go:build deploy

package deploy

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestDockerContextHoldsEveryPackage(t *testing.T) {
	t.Parallel()
	const module = "github.com/topicferry/topicferry/"
	packages, err := output(exec.Command("go", "list", "-deps", module+"cmd/topicferry"))
	rig.Must(t, err)
	ignore := readFile(t, "../.dockerignore")
	for name := range strings.FieldsSeq(packages) {
		path, ours := strings.CutPrefix(name, module)
		if folder, _, _ := strings.Cut(path, "/"); ours && !strings.Contains(ignore, "\n!"+folder+"\n") {
			t.Errorf(".dockerignore leaves out %s, which the binary needs", path)
		}
	}
}

func TestDockerfileHasTheModulesGo(t *testing.T) {
	_, rest, _ := strings.Cut(readFile(t, "../go.mod"), "\ngo 1.")
	minor, _, _ := strings.Cut(strings.Fields(rest)[0], ".")
	if image := " golang:1." + minor + " "; !strings.Contains(readFile(t, "../Dockerfile"), image) {
		t.Errorf("go.mod asks for the image%s", image)
	}
}
