package config

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/topicferry/topicferry/internal/problem"
)

func TestAnInvalidConfigExitsWith2(t *testing.T) {
	_, unreadable := Load(filepath.Join(t.TempDir(), "missing.yaml"))
	_, wrong := Parse("f.yaml", []byte(head+"rutes: []\n"))
	for _, err := range []error{unreadable, wrong, fmt.Errorf("wrapped: %w", wrong)} {
		if code := problem.ExitCode(err); code != 2 {
			t.Errorf("%v: exit code %d, want 2", err, code)
		}
	}
}
