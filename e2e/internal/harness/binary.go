package harness

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

// The environment variables that steer the suite.
const (
	// binaryVariable names a prebuilt binary to test, such as one built with -race.
	binaryVariable = "TOPICFERRY_E2E_BINARY"
	// BrokersVariable names a Kafka cluster to use instead of kfake: host:port, comma-separated.
	BrokersVariable = "TOPICFERRY_E2E_BROKERS"
	// upgradeVariable asks for the tests that need the git history, on kfake too.
	upgradeVariable = "TOPICFERRY_E2E_UPGRADE"
)

// A Binary is the path of a build of topicferry.
type Binary string

var (
	root       string
	binaryPath string
)

// Main builds the binary, runs the package's tests and returns their exit code. Call it from TestMain.
func Main(m *testing.M) int {
	// The tests mostly wait for timeouts, so more can run at once than there are cores. -parallel overrides this.
	_ = flag.Set("test.parallel", strconv.Itoa(max(6, runtime.GOMAXPROCS(0))))

	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
	}
	return code
}

func run(m *testing.M) (int, error) {
	// A client or process that is given no runner's address finds an empty server, and never Google.
	fallback, err := pubsubd.Start(pubsubd.Options{})
	if err != nil {
		return 1, err
	}
	defer fallback.Close()
	dir, err := os.MkdirTemp("", "topicferry-e2e-")
	if err != nil {
		return 1, err
	}
	defer os.RemoveAll(dir)
	if err := errors.Join(os.Setenv("PUBSUB_EMULATOR_HOST", fallback.Addr()), findBinary(dir)); err != nil {
		return 1, err
	}
	return m.Run(), nil
}

// findBinary takes the prebuilt binary, or else builds one in dir.
func findBinary(dir string) error {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("find the module: %w", err)
	}
	root = filepath.Dir(strings.TrimSpace(string(module)))

	binaryPath = os.Getenv(binaryVariable)
	if binaryPath != "" {
		if !filepath.IsAbs(binaryPath) {
			binaryPath = filepath.Join(root, binaryPath)
		}
		_, err := os.Stat(binaryPath)
		return err
	}
	binaryPath = filepath.Join(dir, "topicferry")
	return runTool(root, nil, "go", "build", "-o", binaryPath, "./cmd/topicferry")
}

// BuildRelease builds a commit from the git history. That takes a while, so on kfake the test is
// skipped unless upgradeVariable is set. Where it runs, a checkout without the commit fails it.
func BuildRelease(t testing.TB, commit string) Binary {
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
		if err := runTool(dir, nil, args[0], args[1:]...); err != nil {
			t.Fatalf("build commit %s, which a shallow clone lacks until git fetch --unshallow: %v", commit, err)
		}
	}
	return Binary(binary)
}

// runTool runs a program in dir, with env added to the environment. If that fails, the error has its output.
func runTool(dir string, env []string, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return nil
}

// Root is the folder of the checkout.
func Root() string { return root }

// dependOnSources keeps go test from reusing a result after the product has changed. Its cache
// cannot see into the build that Main runs, but does track what a running test reads.
var dependOnSources = sync.OnceFunc(func() {
	_ = os.Getenv(binaryVariable)
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return filepath.SkipDir
		}
		return err
	})
})
