package main

import (
	"os"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestEachCommandGivesTheCureForAMissingLoginOnce(t *testing.T) {
	r, sh := startSecured(t)
	broker := r.KafkaBrokers()[0]
	sh.run("init --project sandbox --brokers "+broker, exitUnreachable, "--brokers brings no TLS or login")

	rig.Must(t, os.WriteFile("topicferry.yaml", []byte(`kafka: {brokers: ["`+broker+`"]}
pubsub: {project: sandbox}
routes: [{name: orders, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}, dead_letter: {kafka_topic: dead}}]
`), 0o600))
	for _, line := range []string{"plan", "dlq list", "skip --route orders --partition 0 --to 1"} {
		call := newInvocation()
		call.expect(t, strings.Fields(line), exitUnreachable, "", "kafka.sasl")
		if strings.Count(call.stderr.String(), "The Kafka broker") != 1 {
			t.Errorf("%s: want the cause once in %q", line, &call.stderr)
		}
	}
}

func TestAMissingCAFileHasACure(t *testing.T) {
	t.Setenv("PUBSUB_EMULATOR_HOST", "127.0.0.1:1")
	t.Setenv("TOPICFERRY_KAFKA_BROKERS", "127.0.0.1:1")
	t.Setenv("TOPICFERRY_KAFKA_TLS_CA_FILE", "absent.pem")
	newInvocation().expect(t, []string{"plan", "-c", twoRouteFile(t, "")}, exitUsage, "", "absent.pem: no such file or directory; correct the path")
}

func TestStatusExplainsAWrongPassword(t *testing.T) {
	r, sh := startSecured(t)
	text := writeConnection(t, r, "wrong") + `http: {listen: "127.0.0.1:1"}
routes: [{name: orders, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}}]
`
	rig.Must(t, os.WriteFile("topicferry.yaml", []byte(text), 0o600))
	sh.run("status", exitUnreachable, "cannot ask Kafka: Kafka refused", "kafka.sasl")
}
