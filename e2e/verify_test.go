package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// verified is the part of the report that scripts rely on.
type verified struct {
	Result                                                        string
	Records, Matched, Missing, Altered, Duplicates, Stale, Resent int
	OutOfOrder                                                    int `json:"out_of_order"`
	DeadLettered                                                  int `json:"dead_lettered"`
	SplitKeys                                                     int `json:"split_keys"`
	Foreign                                                       int
	ForeignOK                                                     int `json:"foreign_ok"`
}

// verifiedRoute sets up "orders" on both sides, with retention, and returns the Kafka topic and the config.
func verifiedRoute(t *testing.T, r *harness.Runner, settings string) (topic, config string) {
	t.Helper()
	topic = r.KafkaTopic("orders", 3)
	err := errors.Join(
		r.Server.CreateTopic(&pubsubpb.Topic{Name: sandbox.TopicName("orders"), MessageRetentionDuration: durationpb.New(24 * time.Hour)}),
		r.Server.CreateSubscription(&pubsubpb.Subscription{Name: sandbox.SubscriptionName("ferry"), Topic: sandbox.TopicName("orders"), EnableMessageOrdering: true}))
	rig.Must(t, err)
	return topic, r.Config("routes: [{name: orders, direction: both, kafka: {topic: %s}, pubsub: {topic: orders, subscription: ferry}, %s}]", topic, settings)
}

func runVerify(t *testing.T, r *harness.Runner, config string, code int, args ...string) (found verified) {
	t.Helper()
	result := r.Run(append([]string{"verify", "--config", config, "--output", "json", "--settle", "200ms"}, args...)...)
	if err := json.Unmarshal([]byte(result.Stdout), &found); err != nil || result.Code != code {
		t.Fatalf("verify ended with %d, want %d (%v):\n%s%s", result.Code, code, err, result.Stdout, result.Stderr)
	}
	return found
}

func TestVerifyAgreesWithTheBridgeAndNamesADeadLetter(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	r.MayBreakLimits = true
	r.CreateStateTopic()
	topic, config := verifiedRoute(t, r, fmt.Sprintf("dead_letter: {kafka_topic: %s, max_attempts: 1}", r.KafkaTopic("dead", 1)))
	r.Server.RefuseMessages(func(_ string, m *pubsubpb.PubsubMessage) bool { return string(m.GetData()) == "refused" })
	records := []*kgo.Record{{Topic: topic, Key: []byte("k0"), Value: []byte("refused")}}
	var messages []*pubsub.Message
	for i := range 200 {
		records = append(records, &kgo.Record{
			Topic: topic, Key: fmt.Append(nil, "k", i%7), Value: fmt.Append(nil, i), Headers: []kgo.RecordHeader{{Key: "binary", Value: []byte{0xff}}},
		})
		messages = append(messages, &pubsub.Message{OrderingKey: fmt.Sprint("p", i%7), Data: fmt.Append(nil, i)})
	}
	r.Produce(records...)
	r.Publish("orders", messages...)
	if got := runVerify(t, r, config, 3, "--timeout", "300ms"); got.Result != "unknown" || got.Missing != 0 {
		t.Errorf("before the bridge has run: %+v", got)
	}

	bridge := r.Start(config)
	bridge.Eventually(func() error { return errors.Join(r.Committed(topic), r.Acked("ferry")) })
	if got, want := runVerify(t, r, config, 1), (verified{Result: "different", Records: 401, Matched: 400, DeadLettered: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	r.Server.RefuseMessages(nil)
	if result := r.Run("dlq", "redrive", "--config", config, "--yes"); result.Code != 0 {
		t.Fatalf("redrive: %+v", result)
	}
	path := filepath.Join(t.TempDir(), "report.json")
	result := r.Run("verify", "--config", config, "--settle", "200ms", "--report", path)
	if result.Code != 0 || !strings.HasSuffix(result.Stdout, "Both sides agree: 401 of 401 records matched, resent 1.\n") {
		t.Errorf("after the redrive: %+v", result)
	}
	var kept verified
	report, err := os.ReadFile(path)
	if err = errors.Join(err, json.Unmarshal(report, &kept)); err != nil || kept != (verified{Result: "same", Records: 401, Matched: 401, Resent: 1}) {
		t.Errorf("the report: %+v, %v", kept, err)
	}
	bridge.Stop()
}

func TestVerifyEndsUnderLiveTraffic(t *testing.T) {
	t.Parallel()
	r := harness.NewRough(t)
	topic, config := verifiedRoute(t, r, "ordering: lanes")
	bridge := r.Start(config)
	sent := 0
	send := func() {
		sent++
		r.Produce(&kgo.Record{Topic: topic, Key: fmt.Append(nil, "k", sent%3), Value: fmt.Append(nil, sent)})
		r.Publish("orders", &pubsub.Message{OrderingKey: fmt.Sprint("p", sent%3), Data: fmt.Append(nil, sent)})
	}
	for range 20 {
		send()
	}
	verify := harness.Spawn(t, r.Env(), "verify", "--config", config, "--output", "json", "--settle", "200ms")
	for ended := false; !ended; send() {
		select {
		case <-verify.Exited():
			ended = true
		default:
		}
	}
	var got verified
	result := verify.Wait()
	if err := json.Unmarshal([]byte(result.Stdout), &got); err != nil || result.Code != 0 || got.Matched < 40 || got.Matched != got.Records {
		t.Errorf("%v: %+v", err, result)
	}
	bridge.Stop()
}

func TestAKilledVerifyIsCleanedUpByTheNextAndARunningOneIsNot(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	topic, config := verifiedRoute(t, r, "ordering: key")
	// With no bridge, this keeps a verify waiting.
	r.Produce(&kgo.Record{Topic: topic, Value: []byte("pending")})
	scratch := func() (names []string) {
		for subscription, err := range r.PubSub.SubscriptionAdminClient.ListSubscriptions(t.Context(),
			&pubsubpb.ListSubscriptionsRequest{Project: "projects/" + sandbox.Project}).All() {
			if err != nil {
				t.Fatal(err)
			} else if subscription.GetName() != sandbox.SubscriptionName("ferry") {
				names = append(names, subscription.GetName())
			}
		}
		return names
	}
	waiting := harness.Spawn(t, r.Env(), "verify", "--config", config, "--timeout", "1h")
	waiting.Eventually(func() error {
		if len(scratch()) == 0 {
			return errors.New("there is no scratch subscription")
		}
		return nil
	})
	runVerify(t, r, config, 3, "--timeout", "100ms")
	waiting.Signal(syscall.SIGKILL)
	waiting.Wait()
	if left := scratch(); len(left) != 1 {
		t.Fatalf("the killed run has left %v", left)
	}
	runVerify(t, r, config, 3, "--timeout", "100ms")
	if left := scratch(); len(left) != 0 {
		t.Errorf("the next run has left %v", left)
	}
}

func TestVerifyRefusesBadFlags(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	_, config := verifiedRoute(t, r, "ordering: key")
	for _, flags := range [][]string{
		{"--by", "key"}, {"--since", ""}, {"--since", "yesterday"}, {"--since", "1h", "--until", "2h"}, {"--since", "2999-01-01T00:00:00Z"},
		{"--timeout", "0"}, {"--route", "order"}, {"--report", filepath.Join(t.TempDir(), "absent", "report.json")},
	} {
		if result := r.Run(append([]string{"verify", "--config", config}, flags...)...); result.Code != 2 || result.Stdout != "" {
			t.Errorf("%v: %+v", flags, result)
		}
	}
}
