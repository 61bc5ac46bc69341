package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// deadLetters is a runner whose route has a dead-letter topic.
type deadLetters struct {
	*harness.Runner
	t *testing.T
	// setting is the topic's line in the route's dead_letter.
	setting string
	config  string
}

type listedLetter struct {
	ID, State, Reason string
	Attempts          int
	Source            struct{ Offset int64 }
}

func withEachDeadLetterTopic(t *testing.T, test func(*testing.T, *deadLetters)) {
	t.Parallel()
	t.Run("in Kafka", func(t *testing.T) {
		t.Parallel()
		r := harness.NewRough(t)
		test(t, &deadLetters{Runner: r, t: t, setting: "kafka_topic: " + r.KafkaTopic("dead", 2, "max.message.bytes=100000")})
	})
	t.Run("in PubSub", func(t *testing.T) {
		t.Parallel()
		r := harness.NewRough(t)
		r.PubSubTopic("dead", "dead")
		test(t, &deadLetters{Runner: r, t: t, setting: "pubsub_topic: dead"})
	})
}

// bridge runs a route between the Kafka topic and the Pub/Sub topic orders until settled returns nil.
func (d *deadLetters) bridge(direction, topic string, settled func() error) {
	d.t.Helper()
	subscription := ""
	if direction != "to-pubsub" {
		subscription = ", subscription: ferry"
	}
	d.config = d.Config(`routes: [{name: orders, direction: %s, kafka: {topic: %s}, pubsub: {topic: orders%s},
  retry: {initial_backoff: 5ms}, dead_letter: {%s, max_attempts: 2, breaker: 1000}}]`, direction, topic, subscription, d.setting)
	process := d.Start(d.config)
	process.Eventually(settled)
	process.Stop()
}

func (d *deadLetters) args(args ...string) []string {
	return append([]string{"dlq", "--config", d.config, "--wait", "500ms"}, args...)
}

func (d *deadLetters) dlq(code int, words string, args ...string) (stdout string) {
	d.t.Helper()
	result := d.Run(d.args(args...)...)
	if result.Code != code || !strings.Contains(result.Stdout, words) {
		d.t.Fatalf("dlq %v: exit code %d, want %d and %q\n%.2000s%s", args, result.Code, code, words, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func (d *deadLetters) list(reasons ...string) []listedLetter {
	d.t.Helper()
	var listing struct{ Letters []listedLetter }
	rig.Must(d.t, json.Unmarshal([]byte(d.dlq(0, "", "list", "--output", "json")), &listing))
	if !slices.EqualFunc(listing.Letters, reasons, func(l listedLetter, reason string) bool { return l.Reason == reason && l.State == "waiting" }) {
		d.t.Fatalf("listed %+v, want the reasons %v", listing.Letters, reasons)
	}
	return listing.Letters
}

func (d *deadLetters) refuseValues(prefix string) {
	d.Server.RefuseMessages(func(topic string, m *pubsubpb.PubsubMessage) bool {
		return topic == sandbox.TopicName("orders") && bytes.HasPrefix(m.GetData(), []byte(prefix))
	})
}

func wantMessageData(t *testing.T, messages []*pubsub.Message, want ...string) {
	t.Helper()
	if !slices.EqualFunc(messages, want, func(m *pubsub.Message, data string) bool { return string(m.Data) == data }) {
		for _, m := range messages {
			t.Logf("%.40q", m.Data)
		}
		t.Fatalf("got the messages above, want %q", want)
	}
}

func TestDeadLettersTowardsPubSub(t *testing.T) {
	withEachDeadLetterTopic(t, func(t *testing.T, d *deadLetters) {
		topic := d.KafkaTopic("orders", 1, "max.message.bytes=12000000")
		d.PubSubTopic("orders", "reader")
		d.refuseValues("bad")
		huge := bytes.Repeat([]byte("0123456789"), 1_050_000)
		var headers []kgo.RecordHeader
		for n := range 300 {
			headers = append(headers, kgo.RecordHeader{Key: fmt.Sprint("h", n), Value: bytes.Repeat([]byte{0xff}, 400)})
		}
		records := []*kgo.Record{
			{Value: []byte("0")}, {Value: []byte("bad")}, {Value: []byte("2")}, {Value: huge},
			{Value: []byte("4")}, {Value: []byte("5"), Headers: headers}, {Value: []byte("6")},
		}
		for _, record := range records {
			record.Topic, record.Key = topic, []byte("k")
		}
		producer := d.KafkaClient(kgo.ProducerBatchMaxBytes(11_000_000))
		rig.Must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
		d.bridge("to-pubsub", topic, func() error { return d.Committed(topic) })
		inbox := d.Inbox("reader")
		wantMessageData(t, inbox.Await(4), "0", "2", "4", "6")

		letters := d.list("schema", "too-large", "too-many-headers")
		if got := letters[0]; got.Source.Offset != 1 || got.Attempts != 2 || letters[1].Attempts != 1 {
			t.Errorf("listed %+v", letters)
		}
		if d.dlq(0, "", "show", letters[1].ID, "--value") != string(huge) {
			t.Error("the large value did not come back whole")
		}
		d.dlq(0, `"h299": "\xff`, "show", letters[2].ID)

		d.dlq(1, "0 letters redriven, 3 stayed", "redrive", "--yes")
		d.Server.RefuseMessages(nil)
		d.dlq(1, "1 letter redriven, 2 stayed", "redrive", "--yes")
		d.dlq(0, "0 letters redriven", "redrive", "--yes", "--reason", "schema")
		d.list("too-large", "too-many-headers")

		messages := inbox.Await(5)
		wantMessageData(t, messages, "0", "2", "4", "6", "bad")
		wantID := strings.TrimSuffix(messages[0].Attributes["ferry_id"], "0") + "1"
		if got := messages[4].Attributes; got["ferry_id"] != wantID || got["ferry_resend"] != "1" {
			t.Errorf("redriven with %v, want ferry_id %s", got, wantID)
		}
		if ends, err := d.Admin.ListEndOffsets(t.Context(), topic); err != nil || ends[topic][0].Offset != int64(len(records)) {
			t.Errorf("the source has changed: %v, %v", ends, err)
		}
	})
}

func TestDeadLettersTowardsKafka(t *testing.T) {
	withEachDeadLetterTopic(t, func(t *testing.T, d *deadLetters) {
		topic := d.KafkaTopic("orders", 3, "max.message.bytes=2000")
		d.PubSubTopic("orders", "ferry", "reader")
		values := []string{"0", strings.Repeat("1", 3000), "2", strings.Repeat("3", 300_000), "4"}
		// The last two are as a client library writes them, and name a partition that their key does not hash to.
		const chosen = 1
		digest := sha256.Sum256([]byte(sandbox.TopicName("orders")))
		for i, value := range values {
			attributes := map[string]string{"a": "b"}
			if i >= 3 {
				attributes["key"], attributes["ferry_record"] = "k", fmt.Sprintf("1.%s.%016d.%d", base64.RawURLEncoding.EncodeToString(digest[:6]), i, chosen)
			}
			d.Publish("orders", &pubsub.Message{Data: []byte(value), OrderingKey: "k", Attributes: attributes})
		}
		wantRecords := func(indexes ...int) []*kgo.Record {
			t.Helper()
			records := d.KafkaRecords(topic)
			slices.SortStableFunc(records, func(a, b *kgo.Record) int { return int(b.Partition - a.Partition) })
			if !slices.EqualFunc(records, indexes, func(r *kgo.Record, i int) bool {
				placed := i < 3 && r.Partition == 2 || i >= 3 && r.Partition == chosen
				return string(r.Value) == values[i] && placed && harness.Header(r, "a") == "b"
			}) {
				t.Fatalf("Kafka has %d records, which are not the values %v on their partitions", len(records), indexes)
			}
			return records
		}
		d.bridge("both", topic, func() error { return d.Acked("ferry") })
		wantRecords(0, 2, 4)
		d.dlq(0, `"a": "b"`, "show", d.list("too-large", "too-large")[0].ID)
		d.dlq(1, "0 letters redriven, 2 stayed", "redrive", "--yes")

		raised := []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("1000000")}}
		if altered, err := d.Admin.AlterTopicConfigs(t.Context(), raised, topic); err != nil || altered[0].Err != nil {
			t.Fatalf("raise the limit: %v, %v", err, altered)
		}
		// A broker learns of the new limit a moment later.
		harness.Eventually(t, func() error {
			if result := d.Run(d.args("redrive", "--yes")...); result.Code != 0 {
				return fmt.Errorf("%+v", result)
			}
			return nil
		})
		d.dlq(0, "0 letters redriven", "redrive", "--yes")
		d.list()
		if redriven := wantRecords(0, 2, 1, 4, 3)[4]; harness.Header(redriven, "ferry_resend") != "1" {
			t.Errorf("redriven with the headers %v", redriven.Headers)
		}

		// The other direction knows the redriven records for echoes.
		d.bridge("both", topic, func() error { return d.Committed(topic) })
		wantMessageData(t, d.Inbox("reader").Await(len(values)), values...)
	})
}

func TestRedriveCanBeInterruptedAndRepeated(t *testing.T) {
	withEachDeadLetterTopic(t, func(t *testing.T, d *deadLetters) {
		const letters = 12
		topic := d.KafkaTopic("orders", 1)
		d.PubSubTopic("orders", "reader")
		d.refuseValues("bad")
		var values []string
		for n := range letters {
			values = append(values, fmt.Sprint("bad ", n))
			d.Produce(&kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte(values[n])})
		}
		d.bridge("to-pubsub", topic, func() error { return d.Committed(topic) })
		d.Server.RefuseMessages(nil)

		// The signal comes while the third letter of the run is on its way, which it completes.
		interrupt := func(signal syscall.Signal, args ...string) harness.Result {
			var publishes atomic.Int32
			reached, signalled := make(chan struct{}), make(chan struct{})
			d.Server.SetHook(func(call pubsubd.Call) pubsubd.Fault {
				if call.Method != pubsubd.MethodPublish || publishes.Add(1) != 3 {
					return pubsubd.Fault{}
				}
				close(reached)
				return pubsubd.Fault{Until: signalled}
			})
			before := d.Server.TopicStats(sandbox.TopicName("orders")).Messages
			process := harness.Spawn(t, d.Env(), d.args(append([]string{"redrive", "--yes"}, args...)...)...)
			select {
			case <-reached:
			case <-process.Exited():
				t.Fatalf("the redrive ended early: %+v", process.Wait())
			}
			process.Signal(signal)
			if signal == syscall.SIGKILL {
				process.Wait()
			}
			close(signalled)
			harness.Eventually(t, func() error {
				if got := d.Server.TopicStats(sandbox.TopicName("orders")).Messages - before; got < 3 {
					return fmt.Errorf("%d letters have arrived", got)
				}
				return nil
			})
			return process.Wait()
		}
		interrupt(syscall.SIGKILL)
		d.Server.ExpireLeases("")
		if result := interrupt(syscall.SIGINT, "--rate", "2"); result.Code != 1 || !strings.Contains(result.Stderr, "Run the command again") {
			t.Fatalf("after SIGINT: %+v", result)
		}
		d.dlq(0, "letters redriven", "redrive", "--yes")
		d.list()
		// Only the letter that was in flight at the kill comes twice.
		wantMessageData(t, d.Inbox("reader").Await(letters+1), slices.Concat(values[:3], values[2:])...)
	})
}
