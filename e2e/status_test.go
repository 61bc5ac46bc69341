package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func monitorGet(t *testing.T, bridge *harness.Process, path string) (code int, body string) {
	t.Helper()
	client := http.Client{Timeout: harness.Timeout}
	response, err := client.Get("http://" + bridge.Addr() + path)
	rig.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	return response.StatusCode, string(text)
}

func requireProbes(t *testing.T, bridge *harness.Process, when string, wantReady int) {
	t.Helper()
	health, _ := monitorGet(t, bridge, "/healthz")
	ready, _ := monitorGet(t, bridge, "/readyz")
	if health != http.StatusOK || ready != wantReady {
		t.Fatalf("%s, /healthz answers %d and /readyz %d; want 200 and %d", when, health, ready, wantReady)
	}
}

// A rollout during an outage starts pods that reach nothing. They must come up, and stay up.
func TestProbesPassThroughOutages(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	c := r.ToPubSub(1)
	kafka := harness.NewKafkaProxy(t, r.Brokers[0])
	endKafkaOutage := kafka.Outage()
	r.Server.SetOutage(true)
	bridge := r.Start(r.Config("{kafka: {brokers: [%q]}, defaults: {retry: {max_backoff: 200ms}}, routes: [%s]}", kafka.Addr, c.Route))
	bridge.AwaitState(c.Name, "retrying")
	requireProbes(t, bridge, "with both systems down", http.StatusOK)

	c.Send(5)
	endKafkaOutage()
	bridge.AwaitLog("retrying", sandbox.TopicName("outbound"))
	requireProbes(t, bridge, "with Pub/Sub down", http.StatusOK)

	r.Server.SetOutage(false)
	c.RequireExactlyOnce()
	bridge.AwaitState(c.Name, "running")
	bridge.Stop()
}

func TestUnreadyWhileDraining(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	c := r.ToPubSub(1)
	publishing, release := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(publishing) })
	r.Server.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Publish == nil {
			return pubsubd.Fault{}
		}
		announce()
		return pubsubd.Fault{Until: release}
	})
	bridge := r.Start(r.Config("{drain_timeout: 2m, routes: [%s]}", c.Route))
	c.Send(1)
	select {
	case <-publishing:
	case <-bridge.Exited():
		t.Fatal("the bridge ended before it published")
	}
	requireProbes(t, bridge, "with a record in flight", http.StatusOK)
	bridge.AwaitMetric(1, "topicferry_memory_used_bytes")

	bridge.Signal(syscall.SIGTERM)
	bridge.AwaitMetric(1, "topicferry_draining")
	requireProbes(t, bridge, "while draining", http.StatusServiceUnavailable)
	close(release)
	if result := bridge.Wait(); result.Code != 0 {
		t.Errorf("the bridge exits %d", result.Code)
	}
}

func TestStatusAndMetricsFollowAHeldRoute(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	out, in := r.ToPubSub(2), r.ToKafka(1)
	r.Server.Deny(sandbox.TopicName("outbound"), "Publish")
	out.Send(30)
	in.Send(20)
	bridge := r.Start(r.Config("{defaults: {retry: {max_backoff: 200ms}}, routes: [%s, %s]}", out.Route, in.Route))
	status := func(args ...string) harness.Result {
		return r.Run(append([]string{"status", "--address", bridge.Addr()}, args...)...)
	}

	bridge.AwaitState(out.Name, "held")
	bridge.AwaitMetric(30, "topicferry_lag_records", `route="to-pubsub"`)
	for _, name := range []string{"lag_seconds", "oldest_unsettled_seconds", "streams", "partitions"} {
		bridge.AwaitMetric(0.001, "topicferry_"+name)
	}
	requireProbes(t, bridge, "with a held route", http.StatusOK)
	if held := status(); held.Code != 1 || !strings.Contains(held.Stdout, "to-pubsub: held for") || !strings.Contains(held.Stdout, "roles/pubsub.publisher") {
		t.Errorf("status exits %d, want 1 with the role to grant:\n%s%s", held.Code, held.Stdout, held.Stderr)
	}
	if other := status("--route", in.Name); other.Code != 0 {
		t.Errorf("status of the sound route exits %d:\n%s%s", other.Code, other.Stdout, other.Stderr)
	}

	r.Server.Allow(sandbox.TopicName("outbound"), "Publish")
	out.RequireExactlyOnce()
	in.RequireExactlyOnce()
	bridge.Eventually(func() error {
		var summary struct {
			Routes []struct {
				State      string
				LagRecords int `json:"lag_records"`
				Delivered  struct{ Records int }
				Latency    struct{ Count int }
			}
		}
		result := status("--output", "json")
		err := json.Unmarshal([]byte(result.Stdout), &summary)
		if got := fmt.Sprint(summary.Routes); err != nil || result.Code != 0 || got != "[{running 0 {30} {30}} {running 0 {20} {20}}]" {
			return fmt.Errorf("status exits %d with %s", result.Code, got)
		}
		return nil
	})
	if delivered, err := bridge.Metric("topicferry_records_total", `outcome="delivered"`); err != nil || delivered != 50 {
		t.Errorf("the metrics count %v deliveries, want 50: %v", delivered, err)
	}

	bridge.Stop()
	if gone := status(); gone.Code != 3 {
		t.Errorf("without a bridge, status exits %d, want 3", gone.Code)
	}
}

func TestNoPayloadOrSecretIsShown(t *testing.T) {
	t.Parallel()
	const password, value, key, header = "private-password", "private-value", "private-key", "private-header"
	cluster := rig.Cluster(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "ferry", password))
	r := harness.NewOn(t, cluster.ListenAddrs(), kgo.SASL(plain.Auth{User: "ferry", Pass: password}.AsMechanism()))
	r.MayBreakLimits = true
	lenient, strict, dead := r.KafkaTopic("lenient", 1), r.KafkaTopic("strict", 1), r.KafkaTopic("dead", 1)
	small := r.KafkaTopic("small", 1, "max.message.bytes=2000")
	r.PubSubTopic("out", "out-check")
	r.PubSubTopic("back", "in-ferry")

	// Every route gets a sound record, then one that its destination refuses.
	sound, refused := []byte(value), slices.Repeat([]byte(value), 1000)
	r.Server.RefuseMessages(func(topic string, message *pubsubpb.PubsubMessage) bool {
		return topic == sandbox.TopicName("out") && len(message.Data) > len(sound)
	})
	for _, data := range [][]byte{sound, refused} {
		for _, topic := range []string{lenient, strict} {
			r.Produce(&kgo.Record{Topic: topic, Key: []byte(key), Value: data, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte(header)}}})
		}
		r.Publish("back", &pubsub.Message{OrderingKey: key, Data: data, Attributes: map[string]string{"h": header}})
	}
	bridge := r.Start(r.Config(`
kafka: {sasl: {mechanism: plain, username: ferry, password: %s}}
log: {level: debug}
drain_timeout: 1s
defaults: {retry: {initial_backoff: 10ms, max_backoff: 50ms}}
routes:
- {name: lenient, direction: to-pubsub, kafka: {topic: %s}, pubsub: {topic: out}, dead_letter: {kafka_topic: %s}}
- {name: strict, direction: to-pubsub, kafka: {topic: %s}, pubsub: {topic: out}}
- {name: back, direction: to-kafka, kafka: {topic: %s}, pubsub: {topic: back, subscription: in-ferry}}
`, password, lenient, dead, strict, small))
	bridge.AwaitMetric(1, "topicferry_records_total", `route="lenient"`, `outcome="dead_lettered"`)
	bridge.AwaitState("strict", "halted")
	bridge.AwaitState("back", "halted")

	shown := map[string]string{"status": r.Run("status", "--address", bridge.Addr()).Stdout}
	for _, path := range []string{"/metrics", "/api/status", "/page/update"} {
		_, shown[path] = monitorGet(t, bridge, path)
	}
	bridge.Stop()
	shown["the log"] = bridge.Log()
	for place, text := range shown {
		if !strings.Contains(text, "strict") {
			t.Errorf("%s does not name the halted route:\n%s", place, text)
		}
		for line := range strings.Lines(text) {
			if strings.Contains(line, "private-") {
				t.Errorf("%s shows what is private: %.1500s", place, line)
			}
		}
	}
	for line := range strings.Lines(bridge.Log()) {
		var entry struct{ Severity, Time, Message string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Severity == "" || entry.Time == "" || entry.Message == "" {
			t.Errorf("Cloud Logging cannot read %s", line)
		}
	}
}
