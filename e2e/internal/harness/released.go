package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// upgradeVariable asks for the tests that need the git history, on kfake too.
const upgradeVariable = "TOPICFERRY_E2E_UPGRADE"

// A Release is the binary of an earlier commit.
type Release struct{ path string }

// BuildRelease builds a commit from the git history. That takes a while, so on kfake the test is
// skipped unless upgradeVariable is set. Where it runs, a checkout without the commit fails it.
func BuildRelease(t testing.TB, commit string) Release {
	t.Helper()
	if os.Getenv(BrokersVariable) == "" && os.Getenv(upgradeVariable) == "" {
		t.Skipf("needs the git history: run make e2e, or set %s=1", upgradeVariable)
	}
	dir := t.TempDir()
	archive, binary := filepath.Join(dir, "source.tar"), filepath.Join(dir, "topicferry")
	for _, args := range [][]string{
		{"git", "-C", root, "archive", "--output", archive, commit},
		{"tar", "-xf", archive},
		{"go", "build", "-buildvcs=false", "-o", binary, "./cmd/topicferry"},
	} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("build commit %s, which a shallow clone lacks until git fetch --unshallow: %v: %v\n%s", commit, cmd, err, output)
		}
	}
	return Release{path: binary}
}

// Spawn is the package's Spawn, for this binary.
func (release Release) Spawn(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	return spawn(t, release.path, env, args)
}
