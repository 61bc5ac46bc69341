package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var pastedContents = map[string]string{
	`{"private_key": "hunter2"}`:             "holds JSON, not a path",
	"-----BEGIN PRIVATE KEY----- hunter2":    "holds PEM text, not a path",
	"sasl.username=a\nsasl.password=hunter2": "holds several lines, not a path",
}

func expectPastedContentRefused(t *testing.T, err error, key, message string) {
	t.Helper()
	if !slices.ContainsFunc(errorsIn(t, err), func(found Diagnostic) bool { return found.Key == key && found.Message == message }) {
		t.Errorf("want %s: %s, got %v", key, message, err)
	}
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%s is shown: %v", key, err)
	}
}

func TestEveryFileKeyRefusesPastedContent(t *testing.T) {
	for _, leaf := range leafFields(reflect.TypeFor[Config]()) {
		if !strings.HasSuffix(leaf.key, "_file") {
			continue
		}
		for content, message := range pastedContents {
			text := fmt.Sprintf("%q", content)
			for _, key := range slices.Backward(strings.Split(leaf.key, ".")) {
				text = "{" + key + ": " + text + "}"
			}
			_, err := Parse("elsewhere/topicferry.yaml", []byte(text))
			expectPastedContentRefused(t, err, leaf.key, message)
		}
	}
}

func TestPastedContentIsRefusedBesideAndInsideAPropertiesFile(t *testing.T) {
	folder := t.TempDir()
	properties := "schema.registry.url=https://registry:8081\n" +
		"bearer.auth.credentials.source=CUSTOM\nbearer.auth.custom.provider.class=GcpBearerAuthCredentialProvider\n" +
		"security.protocol=SSL\nssl.keystore.location=-----BEGIN PRIVATE KEY----- hunter2\n"
	if err := os.WriteFile(filepath.Join(folder, "client.properties"), []byte(properties), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Parse(filepath.Join(folder, "topicferry.yaml"), []byte(`
kafka: {brokers: [a:1], properties_file: client.properties}
pubsub: {project: p}
schema_registry: {properties_file: client.properties, google: {credentials_file: '{"private_key": "hunter2"}'}}
`))
	expectPastedContentRefused(t, err, "schema_registry.google.credentials_file", "holds JSON, not a path")
	expectPastedContentRefused(t, err, "ssl.keystore.location", "holds PEM text, not a path")
}
