package main

import (
	"net"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/migrate/idle"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestRunUntilIdleSumsUpBesideAnotherBridge(t *testing.T) {
	r, sh := startOrders(t, &pubsubpb.Topic{}, "dead_letter: {kafka_topic: dead, max_attempts: 1}", "drain_timeout: 100ms")
	rig.Must(t, r.CreateKafkaTopic("dead", 1))
	fill(r, 5)
	r.PubSub.RefuseMessages(func(_ string, m *pubsubpb.PubsubMessage) bool { return string(m.GetData()) == "1@2" })
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	defer taken.Close()
	t.Setenv("TOPICFERRY_HTTP_LISTEN", taken.Addr().String())

	sh.run("run --until-idle", exitOK, "going on without metrics", "1 dead letter; see topicferry dlq list --route orders", "Caught up: moved 9 records")
	sh.run("run --idle 1s", exitUsage, "needs --until-idle")
	sh.run("run --until-idle=5s", exitUsage, "--until-idle --idle 5s")
	sh.run("run --until-idle --timout 1s", exitUsage, "did you mean --timeout")
	sh.run("run --until-idle --timeout 0", exitUsage, "above 0")

	fill(r, 1)
	r.PubSub.SetOutage(true)
	report := decodeResult[idle.Report](t, sh.run("run --until-idle --patience 1ms -o json", exitUnreachable))
	if report.Result != idle.Unknown {
		t.Errorf("%+v", report)
	}
}
