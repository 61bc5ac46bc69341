package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestInitReplacesAConfigOnlyWithYes(t *testing.T) {
	r, sh := startSecured(t)
	before := writeConnection(t, r, initPassword)
	sh.run("init", exitUsage, "Replace topicferry.yaml, and lose its routes and comments", "--yes")
	sh.run("init --project p --brokers "+r.KafkaBrokers()[0], exitUsage, "lose its routes, principals, connection settings")
	sh.run("init --dry-run", exitOK, "1 topic: 1 ready", "schema registry", `bad\x1b[2J\xff`, "It assumes")
	if printed := sh.run("init --out -", exitOK, "1 topic: 1 ready"); !strings.HasPrefix(printed, "# Written by") || strings.Contains(printed, "VERDICT") {
		t.Error(printed)
	}
	if readFile(t, "topicferry.yaml") != before {
		t.Fatal("the file was changed")
	}

	sh.run("init --yes --project other --region europe-west4", exitOK, "Wrote topicferry.yaml", "only you can read")
	requireFitsSchema(t, readFile(t, "topicferry.yaml"))
	cfg, err := config.Load("topicferry.yaml")
	rig.Must(t, err)
	info, err := os.Stat("topicferry.yaml")
	rig.Must(t, err)
	if cfg.PubSub.Project != "other" || cfg.PubSub.Endpoint != "europe-west4-pubsub.googleapis.com:443" || cfg.Kafka.SASL.Password != initPassword ||
		cfg.Routes[0].Consumers[0].Subscription != "orders-billing" || info.Mode().Perm() != 0o600 {
		t.Errorf("%v: %+v", info.Mode(), cfg)
	}
}

func TestInitConnectsByPropertiesOrVariables(t *testing.T) {
	r, sh := startSecured(t)
	rig.Must(t, os.Mkdir("deploy", 0o755))
	rig.Must(t, os.WriteFile("client.properties", fmt.Appendf(nil, "bootstrap.servers=%s\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"+
		`sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password=%q;`, r.KafkaBrokers()[0], initPassword), 0o600))
	sh.run("init --properties-file client.properties --project p --out deploy/a.yaml", exitOK)
	sh.run("init --config deploy/a.yaml --dry-run", exitOK, "1 topic")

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
	rig.Must(t, json.Unmarshal([]byte(sh.run("init --project p --price-storage 0.5 --output json", exitOK)), &result))
	if result.File != "topicferry.yaml" || fmt.Sprint(result.Topics) != "[{orders ready}]" || result.Cost.Prices["storage_per_gib_month"] != 0.5 {
		t.Errorf("%+v", result)
	}
	sh.run("validate", exitOK)
	if both := readFile(t, "deploy/a.yaml") + readFile(t, "topicferry.yaml"); strings.Contains(both, initPassword) || strings.Count(both, "brokers:") != 1 {
		t.Error(both)
	}
}

func TestInitExplainsMistakes(t *testing.T) {
	r, sh := startSecured(t)
	sh.run("init", exitUsage, "give --brokers", "with --project")
	sh.run("init --brokers nowhere --project p", exitUsage, "--brokers: error")
	writeConnection(t, r, "wrong")
	sh.run("init --dry-run", exitUnreachable, "Kafka refused")
	writeConnection(t, r, initPassword)
	// The file's password is not for a cluster that a flag names.
	sh.run("init --dry-run --project p --brokers "+r.KafkaBrokers()[0], exitUnreachable, "requires a SASL login")
	sh.run("init --out new.yaml --exclude orders", exitFailed, "found no topic", "(excluded): orders")
	for flags, word := range map[string]string{
		"--include *": "any text", "--direction to-kafka": "--direction", "--sample 0": "--sample", "--price-export NaN": "prices",
		"--region us": "not a region", "--out .": "not a regular file", "--out no/such.yaml": "cannot write", "--out - -o json": "both need stdout",
	} {
		sh.run("init "+flags, exitUsage, word)
	}
	if files, err := os.ReadDir("."); err != nil || len(files) != 1 {
		t.Errorf("left behind: %v, %v", files, err)
	}
}
