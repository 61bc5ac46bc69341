package main

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

// startWithLetter gives a route one dead letter, whose every text tries to control a terminal.
func startWithLetter(t *testing.T) (*rig.Rig, shell, deadletter.Letter) {
	t.Helper()
	r := rig.Start(t, rig.Options{PubSub: pubsubd.Options{Rough: true}})
	letter := deadletter.Letter{
		Direction: config.ToPubSub, Source: deadletter.Source{Topic: "orders", Partition: 2, Offset: 7},
		Destination: sandbox.TopicName("orders"), Reason: "odd\x1b[2J", Detail: "secret\x1b[2J", Attempts: 5, Time: time.Now().Add(-time.Hour),
		Value: []byte("secret\x1b[2J\xff"), Headers: []kgo.RecordHeader{{Key: "secret\x1b[2J", Value: []byte{}}},
	}
	r.KafkaTopic("dead", 1)
	r.PubSubTopic("orders")
	r.Subscription("orders-app", "orders")
	const routes = `
defaults: {direction: to-pubsub}
routes:
  - {name: orders, kafka: {topic: orders}, pubsub: {topic: orders}, dead_letter: {kafka_topic: dead}}
  - {name: halts, kafka: {topic: clicks}, pubsub: {topic: clicks}}`
	systems, err := env.Open(r.Config(routes), nil, env.Dialer)
	rig.Must(t, err)
	writer, err := deadletter.NewWriter(systems.Dialer, nil)
	rig.Must(t, err)
	defer writer.Close()
	rig.Must(t, writer.Write(t.Context(), deadletter.Target{KafkaTopic: "dead"}, letter))
	return r, shell{t: t, file: r.ConfigFile(routes)}, letter
}

func TestDLQShowsPayloadsOnlyInShowAndAsText(t *testing.T) {
	_, sh, letter := startWithLetter(t)
	id := letter.ID()
	for _, args := range []string{"list", "list -o json", "redrive --dry-run"} {
		if out := sh.run("dlq "+args, exitOK, id); strings.Contains(out, "secret") || strings.Contains(out, "\x1b") {
			t.Errorf("dlq %s: %q", args, out)
		}
	}
	if out := sh.run("dlq show "+id, exitOK, `"secret\x1b[2J\xff"`); strings.Contains(out, "\x1b") {
		t.Errorf("dlq show: %q", out)
	}
	if out := sh.run("dlq show --value "+id, exitOK, ""); out != string(letter.Value) {
		t.Errorf("dlq show --value: %q", out)
	}
	var shown shownLetter
	rig.Must(t, json.Unmarshal([]byte(sh.run("dlq show -o json "+id, exitOK, "")), &shown))
	if got := shown.Record; got.Key != nil || got.Headers[0].Value == nil || !bytes.Equal(got.Value, letter.Value) {
		t.Errorf("dlq show -o json: %+v", got)
	}
}

func TestDLQRedriveChangesNothingUnasked(t *testing.T) {
	r, sh, letter := startWithLetter(t)
	published := func() int { return r.PubSub.TopicStats(letter.Destination).Messages }
	sh.run("dlq redrive", exitUsage, "Create the state topic")
	sh.run("dlq redrive --dry-run --yes", exitOK, "would try 1 letter")
	if published() != 0 || r.Kafka.TopicInfo("_topicferry") != nil {
		t.Fatal("something was changed")
	}
	sh.run("dlq redrive --yes --rate 100", exitOK, "1 letter redriven")
	sh.run("dlq redrive", exitOK, "0 letters redriven, 1 already redriven")
	sh.run("dlq redrive --id "+letter.ID(), exitOK, "1 already redriven")
	sh.run("dlq list", exitOK, "0 dead letters, besides 1 already redriven")
	sh.run("dlq list --all", exitOK, " redriven\n1 dead letter")
	if published() != 1 {
		t.Errorf("published %d messages, want 1", published())
	}
}

func TestDLQFlags(t *testing.T) {
	_, sh, _ := startWithLetter(t)
	for _, c := range []struct {
		args  string
		code  int
		words string
	}{
		{"list --since 2h --until 30m --topic orders --partition 1,2 --offset 3,5-", exitOK, "orders/2@7"},
		{"list --since 1d --until 2999-01-01T00:00:00+01:00 --offset 7-7", exitOK, "1 dead letter"},
		{"list --since 30m", exitOK, "0 dead letters"},
		{"list --offset 8-", exitOK, "0 dead letters"},
		{"list --reason schema", exitOK, "0 dead letters"},
		{"list --reason scheme", exitUsage, "too-large"},
		{"list --since yesterday", exitUsage, "neither a time"},
		{"list --since 1h --until 2h", exitUsage, "earlier than"},
		{"list --offset 9-3", exitUsage, "not an offset"},
		{"list --route halts", exitUsage, "no dead-letter topic"},
		{"list --route order", exitUsage, "did you mean orders"},
		{"list --subscription nowhere", exitUnreachable, "NotFound"},
		{"redrive --yes --subscription nowhere", exitUnreachable, "nothing was sent"},
		{"redrive --yes --id=", exitUsage, "--id is empty"},
		{"redrive --yes --rate -1", exitUsage, "--rate"},
		{"redrive --yes --id 0123456789abcdef", exitFailed, "found no dead letter"},
		{"show 0123456789abcdef", exitFailed, "found no dead letter"},
		{"show 0123", exitUsage, "16 hexadecimal digits"},
	} {
		sh.run("dlq "+c.args, c.code, c.words)
	}
}

func TestDLQCountsNothingThatItCouldNotRead(t *testing.T) {
	_, sh, _ := startWithLetter(t)
	if out := sh.run("dlq list --subscription nowhere", exitUnreachable, "NotFound"); out != "" {
		t.Errorf("it printed %q", out)
	}
}

func TestCommandsWorkStraightAfterApply(t *testing.T) {
	for _, line := range []string{
		"dlq list --wait 50ms",
		"snapshot create --subscription billing --yes",
		"replay --subscription billing --since 1h --count-timeout 0 --purge --no-snapshot --yes",
		"replay --offset 0- --yes",
	} {
		t.Run(line, func(t *testing.T) {
			r, sh := startOrders(t, nil, "dead_letter: {pubsub_topic: dead}, consumers: [{group: biller, subscription: billing}]", "")
			r.Produce(&kgo.Record{Topic: "orders", Value: []byte("v")})
			sh.run("apply --yes", exitOK)
			if strings.Contains(line, "--offset") {
				sh.run("run --until-idle", exitOK) // Only what the route has sent is sent again.
			}
			// From here on, what apply has made is found by a Get, and for a moment by nothing else.
			var once sync.Map
			r.PubSub.SetHook(func(call pubsubd.Call) (fault pubsubd.Fault) {
				_, again := once.LoadOrStore(call.Method, true)
				if !again && slices.Contains([]string{"Publish", "Pull", "StreamingPull", "Seek", "CreateSnapshot"}, call.Method) {
					fault.Err = status.Error(codes.NotFound, "not yet")
				}
				return fault
			})
			sh.run(line, exitOK)
		})
	}
}
