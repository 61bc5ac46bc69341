package provision

import (
	"fmt"
	"testing"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestKafkaTopicsGetTheirRoutesRetention(t *testing.T) {
	desired := desire(t, `
defaults: {direction: to-kafka, pubsub: {topic: "{topic}", subscription: "{topic}"}}
routes:
  - {name: always, kafka: {topic: always, retention: 0}}
  - {name: month, kafka: {topic: month, retention: 30d}}
  - {name: usual, kafka: {topic: usual}}
`, nil)
	got := ""
	for _, topic := range desired.KafkaTopics {
		got += fmt.Sprintf("%s:%s ", topic.Name, topic.Configs[kafka.RetentionMillis])
	}
	rig.Equal(t, "retention", got, "_topicferry: always:-1 month:2592000000 usual: ")
}

func TestAnExistingTopicWithOtherPartitionsIsPointedOut(t *testing.T) {
	desired := desire(t, `
defaults: {direction: to-kafka, kafka: {partitions: 4}, pubsub: {topic: "{topic}", subscription: "{topic}"}}
routes: [{name: all, kafka: {topics: [absent, fewer, same]}}]
`, map[string]ClusterTopic{"fewer": {Partitions: 3}, "same": {Partitions: 4}})
	got := ""
	for _, problem := range desired.Problems {
		got += fmt.Sprintf("%s:%s ", problem.Severity, problem.Resource)
	}
	rig.Equal(t, "problems", got, "warning:fewer ")
}
