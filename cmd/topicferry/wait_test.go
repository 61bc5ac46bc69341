package main

import (
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/migrate/wait"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestWaitExitsZeroOnlyOnceTheBridgeHasCopiedAll(t *testing.T) {
	r, sh := startOrders(t, &pubsubpb.Topic{}, "dead_letter: {kafka_topic: dead, max_attempts: 1}", "")
	r.KafkaTopic("dead", 1)
	r.PubSub.RefuseMessages(func(_ string, m *pubsubpb.PubsubMessage) bool { return string(m.GetData()) == "poison" })
	r.Produce(&kgo.Record{Topic: "orders", Value: []byte("paid")}, &kgo.Record{Topic: "orders", Value: []byte("poison")})

	sh.run("wait --route orders --direction to-kafka", 2, "route orders copies nothing to-kafka")
	sh.run("wait --direction to-kafka", 2, "no route that copies to-kafka")
	sh.run("wait --direction both", 2, "use to-pubsub or to-kafka")
	sh.run("wait --route order", 2, "did you mean orders?")
	sh.run("wait --timeout 0s", 2, "--timeout must be above 0")
	sh.run("wait --route orders --timeout 1ms", 1, "orders to-pubsub: unfinished, 2 offsets left", "start topicferry run", "Do not move")

	sh.run("run --until-idle", 0)
	sh.run("wait --route orders", 1, "not copied: 1 dead letter", "topicferry dlq redrive --route orders, then repeat", "Do not move")
	sh.run("wait --route orders --leave-dead-letters", 0, "were not looked for", "may not have copied")
	r.PubSub.RefuseMessages(nil)
	sh.run("dlq redrive --yes", 0)
	sh.run("wait", 0, "all of it is copied")
	report := decodeResult[wait.Report](t, sh.run("wait --output json", 0))
	rig.Equal(t, "the result", report.Result, wait.Done)
	rig.Equal(t, "dead letters", *report.Routes[0].DeadLetters, 0)
}

func TestWaitCannotTellWithoutTimeForASnapshot(t *testing.T) {
	r, sh := startOrders(t, &pubsubpb.Topic{}, "direction: to-kafka, pubsub: {subscription: billing}", "")
	r.PubSub.SetCreationDelay(0)
	r.PubSub.SetExpiryError(0, 0)
	sh.run("wait --timeout 1ms", 3, "give --timeout more than", "Could not tell")
}
