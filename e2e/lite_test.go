package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func saveLiteFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	rig.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestLiteMovesToPubSubWithoutKafka(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	imported := r.Run("import", "lite", filepath.Join(harness.Root(), "examples/lite/main.tf"), "--project", sandbox.Project)
	expectPlanExit(t, imported, 0, "add-iam-policy-binding orders")
	config := saveLiteFile(t, "topicferry.yaml", imported.Stdout)
	expectPlanExit(t, r.Run("apply", "-c", config, "--yes"), 0, "5 done, 0 failed")
	expectPlanExit(t, r.Run("plan", "-c", config, "--check"), 0, "Nothing to change")

	sub, err := r.PubSub.SubscriptionAdminClient.GetSubscription(t.Context(), &pubsubpb.GetSubscriptionRequest{Subscription: sandbox.SubscriptionName("billing")})
	if err != nil || sub.GetTopic() != sandbox.TopicName("orders") || !sub.GetEnableMessageOrdering() || sub.GetMessageRetentionDuration().AsDuration() != 14*24*time.Hour {
		t.Errorf("the subscription is %v: %v", sub, err)
	}
}

func TestLiteMovesToKafkaWithItsPartitionsAndEventTimes(t *testing.T) {
	t.Parallel()
	const partitions, keys, count = 7, 40, 120
	r := harness.New(t)
	topic := r.Name("orders")
	inventory := saveLiteFile(t, "topics.json", fmt.Sprintf(`[{"name": "projects/42/locations/us-east1-b/topics/%s",
  "partitionConfig": {"count": "%d", "scale": 1}, "retentionConfig": {"perPartitionBytes": "32212254720", "period": "7776000s"}}]`, topic, partitions))
	imported := r.Run("import", "lite", inventory, "--to", "kafka", "--project", sandbox.Project, "--brokers", strings.Join(r.Brokers, ","))
	expectPlanExit(t, imported, 0, "--export-pubsub-topic="+sandbox.TopicName(topic))
	config := r.Config("%s", imported.Stdout)
	expectPlanExit(t, r.Run("apply", "-c", config, "--yes"), 0, "0 failed")
	r.AwaitPartitions(topic, partitions)
	harness.Eventually(t, func() error {
		described, err := r.Admin.DescribeTopicConfigs(t.Context(), topic)
		if err != nil {
			return err
		}
		for _, setting := range described[0].Configs {
			if setting.Key == "retention.ms" && setting.MaybeValue() == "7776000000" {
				return nil
			}
		}
		return fmt.Errorf("%s does not have Lite's retention", topic)
	})

	// An export makes the key the ordering key. Event times are as the Go and Java clients write them, or Python's, or absent.
	began := time.Now().Truncate(time.Millisecond)
	eventTime := func(i int) time.Time { return began.Add(-40*24*time.Hour + time.Duration(i)*1001*time.Millisecond) }
	messages := make([]*pubsub.Message, count)
	for i := range messages {
		messages[i] = &pubsub.Message{Data: []byte(strconv.Itoa(i)), OrderingKey: fmt.Sprintf("clé-%d", i%keys)}
		switch at := eventTime(i); i % 3 {
		case 0:
			encoded, err := proto.Marshal(timestamppb.New(at))
			rig.Must(t, err)
			messages[i].Attributes = map[string]string{"x-goog-pubsublite-event-time-timestamp-proto": base64.StdEncoding.EncodeToString(encoded)}
		case 1:
			messages[i].Attributes = map[string]string{"x-goog-pubsublite-event-time": fmt.Sprintf("%d,%d", at.Unix(), at.Nanosecond())}
		}
	}
	r.Publish(topic, messages...)
	bridge := r.Start(config)
	bridge.Eventually(func() error { return r.Acked(topic + "-ferry") })
	bridge.Stop()

	next, seen := map[string]int{}, map[int]bool{}
	for _, record := range r.KafkaRecords(topic) {
		i, _ := strconv.Atoi(string(record.Value))
		if seen[i] {
			continue // Delivery is at least once.
		}
		key, digest := messages[i].OrderingKey, sha256.Sum256([]byte(messages[i].OrderingKey))
		place := new(big.Int).Mod(new(big.Int).SetBytes(digest[:]), big.NewInt(partitions)).Int64()
		if string(record.Key) != key || int64(record.Partition) != place || i/keys != next[key] {
			t.Errorf("message %d is number %d of key %q on partition %d; Lite has %q on %d", i, next[key], record.Key, record.Partition, key, place)
		}
		if hasEventTime := i%3 != 2; hasEventTime && !record.Timestamp.Equal(eventTime(i)) || !hasEventTime && record.Timestamp.Before(began.Add(-time.Hour)) {
			t.Errorf("message %d has the timestamp %v", i, record.Timestamp)
		}
		seen[i], next[key] = true, next[key]+1
	}
	if len(seen) != count {
		t.Errorf("%d of %d messages arrived", len(seen), count)
	}
}
