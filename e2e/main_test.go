// Package e2e tests the built binary from outside. docs/internals/testing.md says how to run and extend it.
package e2e

import (
	"os"
	"testing"

	"github.com/topicferry/topicferry/e2e/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
