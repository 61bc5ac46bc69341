package idle

import (
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestAJobSaysOnceWhatItWaitsFor(t *testing.T) {
	core, logged := observer.New(zap.InfoLevel)
	show := showProgress(nil, zap.New(core))
	show(Progress{})
	for range 2 {
		show(Progress{Silence: 40 * time.Second, BehindTransaction: true})
	}
	if logged.Len() != 2 || logged.FilterMessageSnippet("40 seconds").FilterMessageSnippet("--idle").Len() != 1 || logged.FilterMessageSnippet("transaction").Len() != 1 {
		t.Errorf("logged %v", logged.All())
	}
}
