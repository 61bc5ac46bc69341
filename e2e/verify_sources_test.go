package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/issuer"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestVerifyAgreesWithEverySourceAndWithAReplay(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	tokens, err := issuer.Start()
	rig.Must(t, err)
	t.Cleanup(tokens.Close)
	r.Server.SetPushIssuer(tokens)
	r.Server.SetPushPace(pubsubd.PushPace{MaxBackoff: time.Second})
	out := r.KafkaTopic("out", 1)
	routes := []string{fmt.Sprintf("{name: out, direction: to-pubsub, kafka: {topic: %s}, pubsub: {topic: orders}}", out)}
	sources := map[string]string{
		"pulled": "topic: orders, delivery: pull", "once": "topic: orders, exactly_once: true", "wrapped": "topic: orders, delivery: push",
		"unwrapped": "topic: clicks, delivery: push, unwrapped: true",
	}
	for name, settings := range sources {
		routes = append(routes, fmt.Sprintf("{name: %[1]s, direction: to-kafka, kafka: {topic: %[2]s}, pubsub: {subscription: %[1]s, %[3]s}}",
			name, r.KafkaTopic(name, 1), settings))
	}
	config := r.Config(`{routes: [%s], push: {listen: "127.0.0.1:0", url: "https://ferry.example.com", keys_url: %q,
  service_account: push@sandbox.iam.gserviceaccount.com}}`, strings.Join(routes, ", "), tokens.KeysURL())
	if result := r.Run("apply", "--config", config, "--yes"); result.Code != 0 {
		t.Fatalf("apply: %+v", result)
	}
	r.Produce(&kgo.Record{Topic: out, Key: []byte("k"), Value: []byte("1")}, &kgo.Record{Topic: out, Key: []byte("k")})
	for _, topic := range []string{"orders", "clicks"} {
		r.Publish(topic, &pubsub.Message{OrderingKey: "p", Data: []byte("2"), Attributes: map[string]string{"Trace-ID": "t", "Content-Type": "text/plain"}})
	}

	bridge := r.Start(config)
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(bridge.AwaitLog("listening for push"))
	rig.Must(t, r.Server.RoutePush("ferry.example.com", "http://"+address))
	settled := func() error {
		err := r.Committed(out)
		for name := range sources {
			err = errors.Join(err, r.Acked(name))
		}
		return err
	}
	bridge.Eventually(settled)
	if result := r.Run("replay", "--config", config, "--route", "out", "--partition", "0", "--offset", "0", "--yes"); result.Code != 0 {
		t.Fatalf("replay: %+v", result)
	}
	bridge.Eventually(settled)
	got := runVerify(t, r, config, 0, "--allow-foreign")
	if got.Records != 12 || got.Matched != 12 || got.Resent < 4 {
		t.Errorf("got %+v, want 12 records, and one resent on each route of orders", got)
	}
	bridge.Stop()
}
