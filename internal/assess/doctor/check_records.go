package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/mapping"
)

// eachLog visits those of the wanted routes' links whose Kafka topic exists.
func (c *Check) eachLog(f *facts, wanted func(*config.Route) bool, visit func(config.Link, *sample.Log)) {
	if !slices.ContainsFunc(f.routes, wanted) || !c.needsKafka(f) {
		return
	}
	for _, link := range f.linksThat(wanted) {
		if log := c.look(f, link.KafkaTopic); log != nil {
			visit(link, log)
		}
	}
}

// look counts a Kafka topic that exists and returns its log. It reports one that may not be described.
func (c *Check) look(f *facts, topic string) *sample.Log {
	if f.logs[topic] != nil {
		c.Checked++
	} else if err := f.topicAccess[topic].err; isForbidden(err) {
		c.add(Unknown, topic, fixDescribe, "cannot be described: %s", why(err))
	}
	return f.logs[topic]
}

// noSettings reports what is not known because a topic's settings could not be read.
func (c *Check) noSettings(log *sample.Log, unknown string) {
	c.add(Unknown, log.Topic, fixUnless(log.Settings.Err, fixDescribeConfigs), "%s: %s", unknown, why(log.Settings.Err))
}

func checkSizeLimits(f *facts, c *Check) {
	c.eachLog(f, func(*config.Route) bool { return true }, func(link config.Link, log *sample.Log) {
		if log.Settings.Err != nil {
			c.noSettings(log, "could not tell its max.message.bytes")
			return
		}
		halts := link.DeadLetterKafkaTopic == "" && link.DeadLetterPubSubTopic == ""
		fate := "becomes a dead letter"
		if halts {
			fate = "halts the route's partition or key"
		}
		limit := log.Settings.Number(kafka.MaxMessageBytes)
		// What apply gives a two-way topic is only a little over Pub/Sub's limit, for the bridge's headers.
		roomy := limit > rawproto.MaxPublishBytes && (!link.Route.Receives() || limit > 10<<20)
		switch unfit := f.samples[log.Topic].unfit; {
		case link.Route.Publishes() && len(unfit) > 0 && halts:
			c.add(Fail, log.Topic, "Give the route a dead_letter topic.", "the record at %s is too large for Pub/Sub, and %s", unfit[0], fate)
		case link.Route.Publishes() && len(unfit) > 0:
			c.add(Warn, log.Topic, "Have the producer split such records, or send a reference.", "the record at %s is too large for Pub/Sub, and %s", unfit[0], fate)
		case link.Route.Publishes() && roomy:
			c.add(Warn, log.Topic, "Keep records under 10 MB, and lower max.message.bytes so that their producers are told.",
				"takes %s and Pub/Sub 10 MB, so a larger record %s", units.Bytes(float64(limit)), fate)
		case link.Route.Receives() && limit > 0 && limit <= rawproto.MaxPublishBytes:
			c.add(Warn, log.Topic, "If publishers send more, set max.message.bytes=10485760 on the topic with kafka-configs.sh.",
				"takes %s and Pub/Sub 10 MB, so a larger message %s", units.Bytes(float64(limit)), fate)
		}
	})
}

func checkPartitioner(f *facts, c *Check) {
	c.eachLog(f, receives, func(link config.Link, log *sample.Log) {
		s, configured := f.samples[log.Topic], link.Route.Kafka.Partitioner
		placement, at := s.placement, ""
		c.judgePartitionLimit(link, log)
		if misplaced := s.misplaced[link.Route]; len(misplaced) > 0 {
			at = fmt.Sprintf(" (at %s)", misplaced[0])
		}
		const fixTogether = "Move the topic's producers to Pub/Sub all at once, so that a key is never written both ways."
		// Under source, only a message born in Pub/Sub is placed by its key.
		effective, severity := configured.OfKeys(), Fail
		if configured == mapping.SourcePartition {
			severity = Warn
		}
		switch {
		case placement.Outcome == sample.OnePartition:
		case placement.Outcome == sample.NoKeys && s.err != nil:
			c.add(Unknown, log.Topic, fixUnless(s.err, "Run doctor with READ on the topic."), "could not sample its keys: %s", why(s.err))
		case placement.Outcome == sample.NoneFits || placement.Outcome == sample.Mixed:
			c.add(Warn, log.Topic, fixTogether, "%s, so route %s may split a key over two partitions%s", placement, link.Route.Name, at)
		case placement.Outcome == sample.NoKeys:
			c.Checked-- // there is no evidence either way
		case slices.Contains(placement.Partitioners, effective):
		default:
			if placement.Confidence == sample.Low {
				severity = Warn
			}
			c.add(severity, log.Topic, fmt.Sprintf("Set kafka.partitioner: %s on the route.", placement.Partitioners[0]),
				"route %s uses %s, but %s, so a key would be split over two partitions%s", link.Route.Name, configured, placement, at)
		}
	})
}

func (c *Check) judgePartitionLimit(link config.Link, log *sample.Log) {
	switch limit, count := int(link.Route.Kafka.PartitionLimit), len(log.Partitions); {
	case limit > count:
		c.add(Warn, log.Topic, fmt.Sprintf("Set kafka.partition_limit: %d on the route, which changes nothing now.", count),
			"has %s and route %s has kafka.partition_limit: %d, so adding partitions would move keys", units.Count(count, "partition"), link.Route.Name, limit)
	case limit > 0 && limit < count:
		c.add(Warn, log.Topic, "Keep the limit if a connector wrote that way. Removing it moves keys, so first stop the bridge and let the consumers catch up.",
			"has %s and route %s has kafka.partition_limit: %d, so the others get none of its records", units.Count(count, "partition"), link.Route.Name, limit)
	}
}

func checkRetention(f *facts, c *Check) {
	c.eachLog(f, publishes, func(link config.Link, log *sample.Log) {
		commits := f.commits[link.Group]
		if commits.Err != nil && !errors.Is(commits.Err, kerr.GroupIDNotFound) {
			c.add(Unknown, log.Topic, fixUnless(commits.Err, "Run doctor with DESCRIBE on the bridge's group."),
				"could not tell how far the bridge has come: %s", why(commits.Err))
			return
		}
		for _, p := range log.Partitions {
			committed, topicID := note.Find(commits.Fetched, log.Topic, p.Number), state.TopicID(log.ID)
			// With neither an offset nor an entry, the bridge has not started, and has missed nothing.
			switch source, seen, err := f.source(state.PartitionName(link.Group, log.Topic, p.Number)); {
			case committed.In(topicID):
				c.judgeLag(f, link, log, p, committed.Offset)
			case committed.Offset >= 0, seen && state.Recreated(source.TopicID, topicID):
				c.add(Fail, placeOf(log, p), fixSkip(link, p), "the topic was deleted and re-created, and the bridge may not have read all of the old one")
			case seen:
				c.judgeLag(f, link, log, p, source.Offset)
			case err != nil:
				c.add(Unknown, f.cfg.Kafka.StateTopic, fixUnless(err, "Run doctor with READ on the state topic."),
					"could not tell whether the bridge's offsets have expired: %s", why(err))
			}
		}
	})
	// Pub/Sub's API does not show a backlog's age, so only the setting can be judged.
	c.eachSubscription(f, isBridges, func(want provision.Subscription, have *pubsubpb.Subscription) {
		if kept := cmp.Or(have.GetMessageRetentionDuration().AsDuration(), config.DefaultRetention); kept < config.DefaultRetention {
			c.add(Warn, have.GetName(), fixByApply(want, "raises it to 31 days."),
				"keeps a message for %s, so a longer outage of the bridge or of Kafka loses messages", units.Span(kept))
		}
	})
}

func placeOf(log *sample.Log, p sample.Partition) string {
	return fmt.Sprintf("%s/%d", log.Topic, p.Number)
}

func fixSkip(link config.Link, p sample.Partition) string {
	return fmt.Sprintf("Accept the gap: topicferry skip --route %s --topic %s --partition %d --to %d",
		link.Route.Name, terminal.ShellWord(link.KafkaTopic), p.Number, p.Start)
}

func (c *Check) judgeLag(f *facts, link config.Link, log *sample.Log, p sample.Partition, next int64) {
	const fixCatchUp = "Raise the topic's retention now. Then start the bridge, or see topicferry status for what holds it."
	place, unread := placeOf(log, p), units.Count(p.StableEnd-next, "offset")
	maxBytes, fresh := log.Settings.Number(kafka.RetentionBytes), f.fresh[log.Topic]
	switch {
	case p.Err != nil:
		c.add(Unknown, place, fixFor(p.Err), "could not tell its offsets: %s", why(p.Err))
	case next < p.Start:
		c.add(Fail, place, fixSkip(link, p), "offsets %d to %d were deleted before the bridge had read them", next, p.Start-1)
	case next >= p.StableEnd:
	case log.Settings.Err != nil:
		c.noSettings(log, "the bridge is behind, and its retention is not known")
	case log.Settings.Deletes() && maxBytes > 0 && p.Start > 0 && float64(p.StableEnd-next) > retentionUsed*float64(p.StableEnd-p.Start):
		c.add(Warn, place, fixCatchUp, "%s unread, which is most of the %s that retention.bytes keeps", unread, units.Bytes(float64(maxBytes)))
	case log.Retention() == kafka.Forever:
	case fresh[p.Number].Err != nil:
		c.add(Unknown, place, fixFor(fresh[p.Number].Err), "could not tell the age of its unread records")
	case next < fresh[p.Number].Firsts[0].Offset:
		c.add(Warn, place, fixCatchUp, "%s unread, and retention can delete the oldest within %s", unread,
			units.Span(time.Duration((1-retentionUsed)*float64(log.Retention()))))
	}
}
