package reference

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const schemaPath = "../../docs/topicferry.schema.json"

var described = sync.OnceValues(func() (*Key, error) { return Keys("../../config") })

func keys(t *testing.T) *Key {
	t.Helper()
	root, err := described()
	if root == nil {
		t.Fatal(err)
	}
	return root
}

func TestAMissingOrWrongCommentIsFound(t *testing.T) {
	dir := t.TempDir()
	source := `package config
type Kafka struct {
	// SessionTimeout is a wait (44s).
	SessionTimeout int
	// RefreshInterval is a wait (10s).
	RefreshInterval int
	// Compression is none, or gzip (the default).
	Compression string
	// StateTopic and InstanceID are names.
	StateTopic, InstanceID string
}`
	if err := os.WriteFile(filepath.Join(dir, "config.go"), []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Keys(dir)
	if err == nil {
		t.Fatal("nothing was found")
	}
	for fault, want := range map[string]bool{
		"kafka.session_timeout: the comment says that the default is 44s, but it is 45s": true,
		"kafka.compression: the comment says that the default is gzip, but it is none":   true,
		"give Kafka.Brokers a doc comment":                                               true,
		"give Kafka.StateTopic a doc comment":                                            true,
		"give Kafka.InstanceID a doc comment":                                            true,
		"kafka.refresh_interval":                                                         false,
	} {
		if strings.Contains(err.Error(), fault) != want {
			t.Errorf("reported %q: %v", fault, !want)
		}
	}
}

func TestAStaleFileNamesTheCure(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.md")
	if err := Keep(path, "old", true); err != nil {
		t.Fatal(err)
	}
	if err := Keep(path, "old", false); err != nil {
		t.Error(err)
	}
	if err := Keep(path, "new", false); err == nil || !strings.Contains(err.Error(), "go generate ./...") {
		t.Errorf("got %v", err)
	}
}
