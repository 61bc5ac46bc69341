package connect_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/importer"
	"github.com/topicferry/topicferry/internal/assess/importer/connect"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	worker = `bootstrap.servers=PLAINTEXT://b1:9092, b2:9092
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.converters.ByteArrayConverter
`
	sink = `name=orders
connector.class=com.google.pubsub.kafka.sink.CloudPubSubSinkConnector
topics=orders
cps.project=my-project
cps.topic=out
`
	source = `name=payments
connector.class=com.google.pubsub.kafka.source.CloudPubSubSourceConnector
kafka.topic=payments
cps.project=my-project
cps.subscription=in-sub
`
)

// tryImport saves the texts as the files f0, f1 and so on, and imports them.
func tryImport(t *testing.T, options connect.Options, texts ...string) (*connect.Result, error) {
	t.Helper()
	dir := t.TempDir()
	var files []importer.File
	for i, text := range texts {
		path := filepath.Join(dir, fmt.Sprint("f", i))
		rig.Must(t, os.WriteFile(path, []byte(text), 0o600))
		file, err := importer.Read(path, nil)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return connect.Import(files, options)
}

func mustImport(t *testing.T, options connect.Options, texts ...string) (*config.Config, *connect.Result) {
	t.Helper()
	result, err := tryImport(t, options, texts...)
	rig.Must(t, err)
	cfg, err := config.Parse("imported", []byte(result.Config))
	if err != nil {
		t.Fatalf("%v\n%s\n%s", err, result.Config, report(result))
	}
	return cfg, result
}

func report(result *connect.Result) string {
	var lines []string
	for _, finding := range result.Findings {
		lines = append(lines, finding.String())
	}
	return strings.Join(lines, "\n")
}

func requireFinding(t *testing.T, result *connect.Result, want string) {
	t.Helper()
	if !slices.ContainsFunc(result.Findings, func(f connect.Finding) bool { return strings.Contains(f.String(), want) }) {
		t.Errorf("no finding holds %q:\n%s", want, report(result))
	}
}
