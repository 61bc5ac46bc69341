package rig

import "time"

// Timeout bounds every wait, so that a hang fails the test. It says nothing about speed.
const Timeout = time.Minute

// A Reporter is a testing.TB or a rapid.TB.
type Reporter interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Must ends the test if err is not nil.
func Must(t Reporter, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Equal fails the test if got is not want, and lets it go on.
func Equal[V comparable](t Reporter, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// Eventually polls until holds is true, and ends the test after Timeout. What completes "waiting until".
func Eventually(t Reporter, what string, holds func() bool) {
	t.Helper()
	if !Within(Timeout, holds) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// Within polls until holds is true, and reports whether that came in time.
// It is for a test that has more to say about a failure than Eventually does.
func Within(limit time.Duration, holds func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
