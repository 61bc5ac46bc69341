package doctor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const fixFormat = "Once its consumers are of Kafka 0.11 or later, set " + kafka.MessageFormat + "=0.11.0 or later on it with kafka-configs.sh."

// eachWritten visits the Kafka topics that the bridge writes to, with what only they hold.
func (c *Check) eachWritten(f *facts, visit func(topic, holds string)) {
	if len(f.cfg.Routes) == 0 || !c.needsKafka(f) {
		return
	}
	written := map[string]string{}
	for _, link := range f.links {
		written[f.cfg.Kafka.StateTopic] = "what the bridge must remember"
		written[link.DeadLetterKafkaTopic] = "dead letters whose originals are settled"
		if link.Route.Receives() {
			written[link.KafkaTopic] = "messages that Pub/Sub has been told to forget"
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(written)) {
		if c.look(f, topic) != nil {
			visit(topic, written[topic])
		}
	}
}

func checkReplication(f *facts, c *Check) {
	c.eachWritten(f, func(topic, holds string) {
		partitions := f.metadata.Topics[topic].Partitions
		if len(partitions) == 0 {
			c.add(Unknown, topic, fixAgain, "could not count its replicas")
			return
		}
		replicas := slices.MinFunc(partitions, func(a, b kafka.Partition) int { return a.Replicas - b.Replicas }).Replicas
		possible := min(kafka.SafeReplicas, len(f.metadata.Brokers))
		fix := fmt.Sprintf("Give it %d with kafka-reassign-partitions.sh.", possible)
		switch chosen := f.cfg.Kafka.ReplicationFactor; {
		case replicas >= possible:
		case replicas > 1:
			c.add(Warn, topic, fix, "has %d replicas, so while one broker restarts, writes stop or have one copy", replicas)
		case chosen == 1:
			c.add(Warn, topic, fix, "has one replica, so one lost disk takes %s", holds)
		default:
			c.add(Fail, topic, fix+" If the service keeps copies in another way, set kafka.replication_factor: 1.",
				"has one replica, so one lost disk takes %s", holds)
		}
		c.judgeInSync(topic, holds, replicas, f.logs[topic].Settings)
	})
}

func (c *Check) judgeInSync(topic, holds string, replicas int, settings kafka.Settings) {
	if settings.Err != nil {
		if replicas > 1 {
			c.add(Unknown, topic, fixUnless(settings.Err, fixDescribeConfigs), "could not tell its %s: %s", kafka.MinInSync, why(settings.Err))
		}
		return
	}
	fix := fmt.Sprintf("Set %s=%d on it with kafka-configs.sh.", kafka.MinInSync, max(replicas-1, 1))
	switch inSync := int(settings.Number(kafka.MinInSync)); { // zero if the service hides it
	case inSync > replicas:
		c.add(Warn, topic, fix, "has %s and %s=%d, so Kafka may refuse every write", units.Count(replicas, "replica"), kafka.MinInSync, inSync)
	case inSync == replicas && replicas >= kafka.SafeReplicas:
		c.add(Warn, topic, fix, "has %d replicas and %s=%d, so writes stop whenever one broker restarts", replicas, kafka.MinInSync, inSync)
	case inSync == 1 && replicas >= kafka.SafeReplicas:
		c.add(Warn, topic, fix, "has %s=1, so Kafka may confirm a write that one broker has, and lose %s", kafka.MinInSync, holds)
	}
	if settings.Values[kafka.UncleanElections] == "true" && replicas > 1 {
		c.add(Warn, topic, "Set "+kafka.UncleanElections+"=false on it with kafka-configs.sh.",
			"allows unclean elections, so a replica that lags can become leader and drop %s", holds)
	}
}

// checkMessageFormat passes over settings that may not be read: size-limits reports those, and few brokers have this one.
func checkMessageFormat(f *facts, c *Check) {
	// Kafka 3 shows the setting even where it ignores it, and its protocol version takes a right on the cluster to read.
	severity, unless := Warn, ", unless inter.broker.protocol.version is 3.0 or later"
	if f.beforeKafka3 {
		severity, unless = Fail, ""
	}
	c.eachWritten(f, func(topic, _ string) {
		if format := f.logs[topic].Settings.Values[kafka.MessageFormat]; kafka.RefusesIdempotence(format) {
			c.add(severity, topic, fixFormat, "has %s=%s, so Kafka refuses the bridge's idempotent writes%s", kafka.MessageFormat, format, unless)
		}
	})
	c.eachLog(f, publishes, func(_ config.Link, log *sample.Log) {
		if format := log.Settings.Values[kafka.MessageFormat]; kafka.LacksTimestamps(format) {
			c.add(Warn, log.Topic, fixFormat, "has %s=%s, so its records have no time, which cutover and replay need%s", kafka.MessageFormat, format, unless)
		}
	})
}

func checkOldTimestamps(f *facts, c *Check) {
	c.eachLog(f, receives, func(link config.Link, log *sample.Log) {
		switch life, settings := produce.Lifetime(log.Settings), link.Route.Kafka; {
		case log.Settings.Err != nil:
			c.add(Unknown, log.Topic, fixUnless(log.Settings.Err, "Grant the bridge DESCRIBE_CONFIGS on the topic."),
				"could not tell its retention; a bridge that cannot either holds records over an hour old that go to an empty partition: %s", why(log.Settings.Err))
		case life == kafka.Forever:
		case settings.TimestampAttribute != "" || settings.LiteEventTime:
			c.add(Warn, log.Topic, produce.ExpiryCure, "deletes a record %s after its timestamp, and route %s keeps event times, so older ones can hold the route",
				units.Span(life), link.Route.Name)
		case life < units.Day:
			c.add(Warn, log.Topic, produce.ExpiryCure, "deletes a record %s after its timestamp, so an older backlog holds route %s",
				units.Span(life), link.Route.Name)
		}
	})
}
