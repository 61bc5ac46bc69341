package harness

import (
	"testing"
	"time"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// Timeout is how long the harness waits for anything. It bounds a hang and says nothing about speed.
// It is longer than the rig's, because Apache Kafka takes a while to start and to fail over.
const Timeout = 2 * time.Minute

// Eventually polls check until it returns nil, and ends the test with its last error after Timeout.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	var last error
	passes := func() bool {
		last = check()
		return last == nil
	}
	if !rig.Within(Timeout, passes) {
		t.Fatalf("still so after %v: %v", Timeout, last)
	}
}

// must is rig.Must with the step that failed, since one of a test's calls to the harness takes many steps.
func must(t testing.TB, err error, doing string) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", doing, err)
	}
}
