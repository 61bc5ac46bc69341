package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// emulatorVariable names the script that starts Google's emulator, for a machine with no gcloud on PATH.
const emulatorVariable = "TOPICFERRY_E2E_EMULATOR"

// StartEmulator starts Google's Pub/Sub emulator, which needs Java and ends with the test, and returns its address.
// A machine without one fails the test.
func StartEmulator(t testing.TB) string {
	t.Helper()
	script, err := findEmulator()
	must(t, err, "find Google's emulator; install the Cloud SDK's pubsub-emulator, or set "+emulatorVariable)
	port := freePorts(t, 1)
	var log syncBuffer
	cmd := exec.Command(script, "--host=127.0.0.1", fmt.Sprint("--port=", port))
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), &log, &log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Java is the script's child
	must(t, cmd.Start(), "start Google's emulator")
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // fails if it has already ended
		_ = cmd.Wait()                                      // reports the kill
	})
	Eventually(t, func() error {
		conn, err := net.Dial("tcp", loopback(port))
		if err != nil {
			return fmt.Errorf("%w; the emulator said:\n%s", err, &log)
		}
		return conn.Close()
	})
	return loopback(port)
}

// findEmulator follows the link gcloud to the SDK's root. It never runs gcloud, which may call Google.
func findEmulator() (string, error) {
	if script := os.Getenv(emulatorVariable); script != "" {
		return exec.LookPath(script)
	}
	link, lookErr := exec.LookPath("gcloud")
	gcloud, err := filepath.EvalSymlinks(link)
	if err := cmp.Or(lookErr, err); err != nil {
		return "", err
	}
	return exec.LookPath(filepath.Join(filepath.Dir(gcloud), "..", "platform", "pubsub-emulator", "bin", "cloud-pubsub-emulator"))
}

// StartSandbox runs the command sandbox until the test ends, and returns the address of its Pub/Sub.
func StartSandbox(t testing.TB) string {
	t.Helper()
	box := Spawn(t, nil, "sandbox", "--port", "0", "--output", "json")
	var served struct {
		Addr string `json:"pubsub_emulator_host"`
	}
	box.Eventually(func() error { return json.Unmarshal([]byte(box.Stdout()), &served) })
	return served.Addr
}
