package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// awkwardTopics returns 200 names that bear the runner's prefix, though not always at their start.
func awkwardTopics(r *harness.Runner) []string {
	var topics []string
	for _, name := range []string{"_audit", "3d", "eu", "google-ads", "GOOG", "true", "null", "007", "-dash", ".dot", "a-b", "a", "Orders", "orders"} {
		topics = append(topics, name+r.Name(""))
	}
	longest := r.Name(strings.Repeat("x", 249))[:248]
	topics = append(topics, longest+"1", longest+"2")
	for len(topics) < 200 {
		topics = append(topics, r.Name(fmt.Sprintf("shop.t%d", len(topics))))
	}
	return topics
}

func TestInitApplyAndRunMoveAClusterWithNoEditing(t *testing.T) {
	t.Parallel()
	const recordsPerTopic = 6
	r := harness.New(t)
	topics := awkwardTopics(r)
	created, err := r.Admin.CreateTopics(t.Context(), 2, -1, nil, topics...)
	if err != nil || created.Error() != nil {
		t.Fatal(err, created.Error())
	}
	var records []*kgo.Record
	for _, topic := range topics {
		for i := range recordsPerTopic {
			records = append(records, &kgo.Record{Topic: topic, Key: fmt.Appendf(nil, "key-%d", i), Value: fmt.Appendf(nil, "%s %d", topic, i)})
		}
	}
	r.Produce(records...)
	readers := map[string][]string{"billing": topics}
	for _, group := range []string{"b-c", "c", "Team A/eu: #1", "Team A/eu: #2", "two\nlines", "null", "请求", strings.Repeat("g", 230)} {
		readers[group] = topics[:16]
	}
	subscriptions := 0
	for group, read := range readers {
		offsets := kadm.Offsets{}
		for _, topic := range read {
			offsets.AddOffset(topic, 0, 0, -1)
		}
		harness.Eventually(t, func() error { return r.Admin.CommitAllOffsets(t.Context(), r.Name(group), offsets) })
		subscriptions += len(read)
	}

	config := filepath.Join(t.TempDir(), "topicferry.yaml")
	env := append(r.Env(), "TOPICFERRY_CONFIG="+config)
	run := func(args ...string) string {
		t.Helper()
		result := harness.Spawn(t, append(env, "TOPICFERRY_KAFKA_STATE_TOPIC="+r.StateTopic), args...).Wait()
		if result.Code != 0 {
			t.Fatalf("%s: exit %d\n%s%s", args[0], result.Code, result.Stdout, result.Stderr)
		}
		return result.Stdout
	}
	initialize := []string{"init", "--brokers", r.Brokers[0], "--project", sandbox.Project, "--region", "us-east1", "--include", ".*" + regexp.QuoteMeta(r.Name("")) + ".*"}
	var scan struct {
		Topics []struct {
			Name, Verdict string
			PubSubTopic   string `json:"pubsub_topic"`
			Consumers     []struct{ Subscription string }
		}
	}
	if err := json.Unmarshal([]byte(run(append(initialize, "--output", "json")...)), &scan); err != nil || len(scan.Topics) != len(topics) {
		t.Fatalf("init found %d topics: %v", len(scan.Topics), err)
	}
	if got := run("validate"); !strings.HasSuffix(got, "is valid: 200 routes\n") {
		t.Error(got)
	}
	run("apply", "--yes")
	run("plan", "--check")

	var mu sync.Mutex
	arrived := map[string]string{}
	defer r.Server.Observe(func(topic string, message *pubsubpb.PubsubMessage) {
		mu.Lock()
		defer mu.Unlock()
		arrived[string(message.GetData())] = topic
	})()
	bridge := r.Start(config, "TOPICFERRY_HTTP_LISTEN=127.0.0.1:0")
	backlogs := map[string]bool{}
	bridge.Eventually(func() error {
		for _, topic := range scan.Topics {
			for _, consumer := range topic.Consumers {
				if backlog := r.Server.Backlog(sandbox.SubscriptionName(consumer.Subscription)); backlog != recordsPerTopic {
					return fmt.Errorf("%s holds %d messages", consumer.Subscription, backlog)
				}
				backlogs[consumer.Subscription] = true
			}
		}
		return nil
	})
	bridge.Stop()
	want := map[string]string{}
	for _, topic := range scan.Topics {
		if topic.Verdict != "ready" {
			t.Errorf("%s is %s", topic.Name, topic.Verdict)
		}
		for i := range recordsPerTopic {
			want[fmt.Sprintf("%s %d", topic.Name, i)] = sandbox.TopicName(topic.PubSubTopic)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	if len(backlogs) != subscriptions || !maps.Equal(arrived, want) {
		t.Errorf("%d of %d subscriptions; %d of %d records, each in its topic", len(backlogs), subscriptions, len(arrived), len(want))
	}

	run("plan", "--check")
	if got := run("doctor"); !strings.Contains(got, "0 failed, 0 unknown, 0 warned") {
		t.Error(got)
	}
	// A second scan must not take the bridge's new topics and groups for an application's.
	routes := func() []string {
		text, err := os.ReadFile(config)
		rig.Must(t, err)
		return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || strings.TrimSpace(line)[0] == '#' })
	}
	first := routes()
	run(append(initialize, "--yes")...)
	if !slices.Equal(routes(), first) {
		t.Error("the second scan wrote other routes")
	}
}
