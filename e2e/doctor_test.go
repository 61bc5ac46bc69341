package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// doctorSays is nil if a check has a status, and its findings the words.
func doctorSays(r *harness.Runner, config, name, status, words string) error {
	result := r.Run("doctor", "--config", config, "--output", "json")
	var report struct {
		Checks []struct {
			Name, Status string
			Findings     []struct{ Resource, Message string }
		}
	}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		return fmt.Errorf("%w: %+v", err, result)
	}
	for _, check := range report.Checks {
		if check.Name == name && (check.Status != status || !strings.Contains(fmt.Sprint(check.Findings), words)) {
			return fmt.Errorf("got %v, want %s with %q", check, status, words)
		} else if check.Name == name {
			return nil
		}
	}
	return fmt.Errorf("there is no check %s", name)
}

func TestDoctorSeesRetentionOvertakeAStoppedBridge(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	topic := r.KafkaTopic("orders", 1, "retention.ms=36000000")
	config := r.Config("routes: [{name: orders, direction: to-pubsub, kafka: {topic: %s}, pubsub: {topic: orders}}]", topic)
	if result := r.Run("apply", "--yes", "--config", config); result.Code != 0 {
		t.Fatalf("%+v", result)
	}
	old := func() *kgo.Record {
		return &kgo.Record{Topic: topic, Value: []byte("v"), Timestamp: time.Now().Add(-9 * time.Hour)}
	}
	r.Produce(old(), old())
	bridge := r.Start(config)
	bridge.Eventually(func() error { return r.Committed(topic) })
	bridge.Stop()
	expect := func(status, words string) {
		t.Helper()
		rig.Must(t, doctorSays(r, config, "retention", status, words))
	}
	expect("pass", "")
	r.Produce(old(), old(), old())
	expect("warn", "3 offsets unread")
	if _, err := r.Admin.DeleteRecords(t.Context(), kadm.Offsets{topic: {0: {Topic: topic, At: 4}}}); err != nil {
		t.Fatal(err)
	}
	expect("fail", "offsets 2 to 3 were deleted")
}

// Apache Kafka, unlike kfake, answers newer requests about a group that does not exist yet without its operations.
func TestDoctorTestsRightsOnApacheKafka(t *testing.T) {
	t.Parallel()
	harness.NeedApacheKafka(t)
	broker := harness.StartCluster(t, 1, harness.Authorizer()+`
super.users=User:ANONYMOUS
listener.security.protocol.map=CLIENT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT
listener.name.client.sasl.enabled.mechanisms=PLAIN
listener.name.client.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_bridge="secret";
`)
	r := harness.NewOn(t, []string{broker.InternalAddr})
	r.KafkaTopic("orders", 1)
	r.Produce(&kgo.Record{Topic: "orders"})
	config := r.Config(`
kafka: {brokers: [%q], sasl: {mechanism: plain, username: bridge, password: secret}}
routes: [{name: orders, direction: to-pubsub, kafka: {topic: orders, group: ferry}, pubsub: {topic: orders}}]
`, broker.Addr)
	allow := func(acls *kadm.ACLBuilder, operations ...kadm.ACLOperation) {
		t.Helper()
		if _, err := r.Admin.CreateACLs(t.Context(), acls.Allow("User:bridge").ResourcePatternType(kadm.ACLPatternLiteral).Operations(operations...)); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(status, words string) {
		t.Helper()
		harness.Eventually(t, func() error { return doctorSays(r, config, "kafka-rights", status, words) })
	}
	expect("fail", "{group ferry no READ")

	allow(kadm.NewACLs().Topics("orders").Groups("ferry"), kadm.OpDescribe)
	harness.Eventually(t, func() error {
		if result := r.Run("init", "--config", config, "--dry-run"); !strings.Contains(result.Stdout, "could not tell what it holds: Kafka does not allow it") {
			return fmt.Errorf("%+v", result)
		}
		return nil
	})
	expect("fail", "{orders no READ")
	allow(kadm.NewACLs().Topics("orders"), kadm.OpRead)
	expect("fail", "[{group ferry no READ, which run needs to share partitions and commit offsets} {_topicferry")
	allow(kadm.NewACLs().Groups("ferry"), kadm.OpRead)
	expect("warn", "{_topicferry no WRITE")
	r.CreateStateTopic()
	allow(kadm.NewACLs().Topics(r.StateTopic), kadm.OpRead, kadm.OpWrite)
	if harness.KafkaBefore(2, 8) {
		expect("warn", "the cluster no IDEMPOTENT_WRITE")
		allow(kadm.NewACLs().Clusters(), kadm.OpIdempotentWrite)
	}
	expect("pass", "")
}
