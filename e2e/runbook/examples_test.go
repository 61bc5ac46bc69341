//go:build runbook

package runbook

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/e2e/internal/harness"
)

// examples are the commands that start one language's programs.
type examples struct {
	language                     string
	kafkaConsumer, kafkaProducer []string
	consumer, producer           []string
}

// build runs a tool in the checkout, and returns what it has printed.
func build(t *testing.T, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = harness.Root(), os.Stderr
	printed, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, printed)
	}
	return strings.TrimSpace(string(printed))
}

// findPython returns an interpreter that has Google's client and Confluent's.
func findPython(t *testing.T) string { return build(t, "e2e/python.sh", "subscriber") }

// buildExamples installs each library from the checkout, with its language's own tool.
func buildExamples(t *testing.T) (java, python, golang examples) {
	installed, clients := t.TempDir(), filepath.Join(harness.Root(), "clients")

	build(t, "mvn", "--batch-mode", "--quiet", "--file", "clients/java", "package", "-Dquick")
	class := func(name string) []string {
		return []string{
			"java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", // starts fastest
			"-cp", clients + "/java/examples/target/lib/*", "io.github.topicferry.examples." + name,
		}
	}
	java = examples{"java", class("KafkaConsumerExample"), class("KafkaProducerExample"), class("Consumer"), class("Producer")}

	interpreter := findPython(t)
	build(t, interpreter, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps", "--target", installed, "./clients/python")
	script := func(name string) []string {
		return []string{"env", "PYTHONPATH=" + installed, interpreter, clients + "/python/examples/" + name + ".py"}
	}
	python = examples{"python", script("kafka_consumer"), script("kafka_producer"), script("consumer"), script("producer")}

	// Go's module depends on no Kafka client, so its application begins as Python's.
	build(t, "go", "build", "-C", "clients/go", "-o", installed, "./examples/...")
	golang = examples{"go", python.kafkaConsumer, python.kafkaProducer, []string{installed + "/consumer"}, []string{installed + "/producer"}}
	return java, python, golang
}
