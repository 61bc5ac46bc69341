package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

const initPassword = "hunter2"

// initRig is a cluster that wants a password, and an empty working folder.
type initRig struct {
	*rig.Rig
	t *testing.T
}

func newInitRig(t *testing.T) *initRig {
	t.Helper()
	r := &initRig{t: t, Rig: rig.Start(t, rig.Options{
		Kafka:  []kfake.Opt{kfake.EnableSASL(), kfake.Superuser("PLAIN", "admin", initPassword), kfake.SeedTopics(2, "orders", "_schemas")},
		Client: []kgo.Opt{kgo.SASL(plain.Auth{User: "admin", Pass: initPassword}.AsMechanism()), kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil))},
	})}
	t.Chdir(t.TempDir())
	r.Produce(&kgo.Record{Topic: "orders", Key: []byte("confidential\xff"), Value: []byte("confidential")})
	for _, group := range []string{"billing", "bad\x1b[2J\xff"} {
		r.Commit(group, "orders", 0)
	}
	return r
}

func (r *initRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *initRig) writeConnection(password string) string {
	text := fmt.Sprintf("kafka: {brokers: [%q], sasl: {mechanism: plain, username: admin, password: %s}}\npubsub: {project: sandbox}\n", r.KafkaBrokers()[0], password)
	r.must(os.WriteFile("topicferry.yaml", []byte(text), 0o644))
	return text
}

// run wants a code, and words on either stream. It returns stdout.
func (r *initRig) run(line string, code int, words ...string) string {
	r.t.Helper()
	var stdout, stderr bytes.Buffer
	got := newApp(strings.NewReader(""), &stdout, &stderr).execute(r.t.Context(), strings.Fields(line))
	all := stdout.String() + stderr.String()
	if got != code || strings.Contains(all, initPassword) || strings.Contains(all, "confidential") || terminal.SafeLines(all) != all {
		r.t.Fatalf("%s: exit %d, want %d with nothing secret or unsafe in:\n%s", line, got, code, all)
	}
	for _, word := range words {
		if !strings.Contains(all, word) {
			r.t.Errorf("%s: no %q in:\n%s", line, word, all)
		}
	}
	return stdout.String()
}

func (r *initRig) read(path string) string {
	r.t.Helper()
	text, err := os.ReadFile(path)
	r.must(err)
	return string(text)
}

func TestInitReplacesAConfigOnlyWithYes(t *testing.T) {
	r := newInitRig(t)
	before := r.writeConnection(initPassword)
	r.run("init", exitUsage, "Replace topicferry.yaml, and lose its routes and comments", "--yes")
	r.run("init --project p --brokers "+r.KafkaBrokers()[0], exitUsage, "lose its routes, principals, connection settings")
	r.run("init --dry-run", exitOK, "1 topic: 1 ready", "schema registry", `bad\x1b[2J\xff`, "It assumes")
	if printed := r.run("init --out -", exitOK, "1 topic: 1 ready"); !strings.HasPrefix(printed, "# Written by") || strings.Contains(printed, "VERDICT") {
		t.Error(printed)
	}
	if r.read("topicferry.yaml") != before {
		t.Fatal("the file was changed")
	}

	r.run("init --yes --project other --region europe-west4", exitOK, "Wrote topicferry.yaml", "only you can read")
	requireFitsSchema(t, r.read("topicferry.yaml"))
	cfg, err := config.Load("topicferry.yaml")
	r.must(err)
	info, err := os.Stat("topicferry.yaml")
	r.must(err)
	if cfg.PubSub.Project != "other" || cfg.PubSub.Endpoint != "europe-west4-pubsub.googleapis.com:443" || cfg.Kafka.SASL.Password != initPassword ||
		cfg.Routes[0].Consumers[0].Subscription != "orders-billing" || info.Mode().Perm() != 0o600 {
		t.Errorf("%v: %+v", info.Mode(), cfg)
	}
}

func TestInitConnectsByPropertiesOrVariables(t *testing.T) {
	r := newInitRig(t)
	r.must(os.Mkdir("deploy", 0o755))
	r.must(os.WriteFile("client.properties", fmt.Appendf(nil, "bootstrap.servers=%s\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"+
		`sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password=%q;`, r.KafkaBrokers()[0], initPassword), 0o600))
	r.run("init --properties-file client.properties --project p --out deploy/a.yaml", exitOK)
	r.run("init --config deploy/a.yaml --dry-run", exitOK, "1 topic")

	for name, value := range map[string]string{"BROKERS": r.KafkaBrokers()[0], "SASL_MECHANISM": "plain", "SASL_USERNAME": "admin", "SASL_PASSWORD": initPassword} {
		t.Setenv("TOPICFERRY_KAFKA_"+name, value)
	}
	var result struct {
		File   string
		Topics []struct{ Name, Verdict string }
		Cost   struct {
			Prices map[string]float64
		}
	}
	r.must(json.Unmarshal([]byte(r.run("init --project p --price-storage 0.5 --output json", exitOK)), &result))
	if result.File != "topicferry.yaml" || fmt.Sprint(result.Topics) != "[{orders ready}]" || result.Cost.Prices["storage_per_gib_month"] != 0.5 {
		t.Errorf("%+v", result)
	}
	r.run("validate", exitOK)
	if both := r.read("deploy/a.yaml") + r.read("topicferry.yaml"); strings.Contains(both, initPassword) || strings.Count(both, "brokers:") != 1 {
		t.Error(both)
	}
}

func TestInitExplainsMistakes(t *testing.T) {
	r := newInitRig(t)
	r.run("init", exitUsage, "give --brokers", "with --project")
	r.run("init --brokers nowhere --project p", exitUsage, "--brokers: error")
	r.writeConnection("wrong")
	r.run("init --dry-run", exitUnreachable, "Kafka refused")
	r.writeConnection(initPassword)
	// The file's password is not for a cluster that a flag names.
	r.run("init --dry-run --project p --brokers "+r.KafkaBrokers()[0], exitUnreachable, "requires a SASL login")
	r.run("init --out new.yaml --exclude orders", exitFailed, "found no topic", "(excluded): orders")
	for flags, word := range map[string]string{
		"--include *": "any text", "--direction to-kafka": "--direction", "--sample 0": "--sample", "--price-export NaN": "prices",
		"--region us": "not a region", "--out .": "not a regular file", "--out no/such.yaml": "cannot write", "--out - -o json": "both need stdout",
	} {
		r.run("init "+flags, exitUsage, word)
	}
	if files, err := os.ReadDir("."); err != nil || len(files) != 1 {
		t.Errorf("left behind: %v, %v", files, err)
	}
}
