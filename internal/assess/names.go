package assess

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/topicferry/topicferry/mapping"
)

// The ends of the names of what the bridge needs for each topic.
const (
	DeadLetterSuffix   = ".ferry-dead"
	SubscriptionSuffix = "-ferry"
)

const maxKafkaName, maxPubSubName = 249, 255

var unusable = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// nameSubscriptions gives each consumer TOPIC-GROUP. If that loses part of the group's name, or is not its alone,
// it ends in a digest, so that a later scan never hands one group's subscription to another.
func nameSubscriptions(topics []Topic) {
	plain := func(topic *Topic, group string) string { return topic.PubSubTopic + "-" + group }
	claims := map[string]int{}
	for i := range topics {
		claims[mapping.PubSubName(topics[i].Name+SubscriptionSuffix)]++
		for _, consumer := range topics[i].Consumers {
			claims[plain(&topics[i], consumer.Group)]++
		}
	}
	for i := range topics {
		for j := range topics[i].Consumers {
			topic, consumer := &topics[i], &topics[i].Consumers[j]
			name := plain(topic, consumer.Group)
			if claims[name] > 1 || len(name) > maxPubSubName || unusable.MatchString(consumer.Group) {
				readable := strings.TrimRight(plain(topic, strings.Trim(unusable.ReplaceAllString(consumer.Group, "-"), "-")), "-")
				// No plain name has a tilde so near its end.
				name = withDigest(readable, "~", topic.Name+"\n"+consumer.Group, maxPubSubName)
			}
			consumer.Subscription = name
		}
	}
}

func deadLetterTopic(topic string) string {
	if len(topic+DeadLetterSuffix) > maxKafkaName {
		topic = withDigest(topic, "-", topic, maxKafkaName-len(DeadLetterSuffix))
	}
	return topic + DeadLetterSuffix
}

func withDigest(name, separator, identity string, limit int) string {
	sum := sha256.Sum256([]byte(identity))
	suffix := separator + hex.EncodeToString(sum[:5])
	return name[:min(len(name), limit-len(suffix))] + suffix
}
