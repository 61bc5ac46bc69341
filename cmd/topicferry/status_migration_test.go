package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/sandbox"
)

func TestStatusShowsTheMigrationAndKeepsItsExitCodes(t *testing.T) {
	box, err := sandbox.Start(sandbox.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer box.Close()
	for _, topic := range []string{"orders", "log1", "log2", "log3", "log4", "log5"} {
		if err := box.CreateKafkaTopic(topic, 2); err != nil {
			t.Fatal(err)
		}
	}
	stopped := serveStatus(t)
	stopped.Close()
	running := serveStatus(t, routeIn("orders", health.Running, "")).Addr()
	file := filepath.Join(t.TempDir(), "f.yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, `{kafka: {brokers: [%q]}, pubsub: {project: p}, http: {listen: %q},
  defaults: {direction: to-pubsub, pubsub: {topic: "{topic}"}}, routes: [
  {name: orders, kafka: {topic: orders}, consumers: [{group: billing, subscription: billing}]},
  {name: logs, kafka: {topic_pattern: "log."}}]}`, box.KafkaBrokers()[0], stopped.Addr()), 0o600); err != nil {
		t.Fatal(err)
	}
	expect := func(code int, stdout, stderr string, args ...string) {
		t.Helper()
		newRootRig().expect(t, append([]string{"status", "-c", file}, args...), code, stdout, stderr)
	}

	expect(exitUnreachable, "orders  orders  not-started  0 of 1    none           no      Run `topicferry apply`", "cannot reach the bridge")
	expect(exitUnreachable, `"phase": "on-kafka"`, "cannot reach the bridge", "-o", "json")
	expect(exitUnreachable, "", "cannot reach the bridge", "--kafka-timeout", "0")
	expect(exitOK, `
Topic orders: not-started
  Group:      billing is on-kafka
  Producers:  no producer's record was found
  Retire:     no: group billing is not cut over; route orders has not read it yet
  Next step:  Run`, "", "--address", running, "--route", "orders")
	box.Kafka.Close()
	expect(exitOK, "Migration: cannot ask Kafka", "", "--address", running, "--kafka-timeout", "50ms")
}
