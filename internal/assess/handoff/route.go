package handoff

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/store/continuity"
	"github.com/topicferry/topicferry/mapping"
)

// sampledRecords is as many keys as a sample judges, so that it leaves no stray one out.
const sampledRecords = 400

type pairName struct{ kafka, pubsub string }

func (p pair) name() pairName { return pairName{p.KafkaTopic, p.PubSubTopic} }

// placements samples the Kafka topics whose partitioner matters, and puts what it finds on a sheet.
// It returns those whose ordering keys name a partition.
func (r *reading) placements(ctx context.Context, pairs []pair, sheet *Sheet) map[pairName]*Placement {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	byTopic := map[string][]pair{}
	for _, p := range pairs {
		if (p.Route.Ordering.NamesPartition() || p.back != nil && r.Topic != "") && p.CheckTopic() == nil {
			byTopic[p.KafkaTopic] = append(byTopic[p.KafkaTopic], p)
		}
	}
	if len(byTopic) == 0 {
		return nil
	}
	cluster, err := sample.Open(ctx, r.env.Dialer)
	if err != nil {
		r.unknown("Kafka", "", "the partitions are not known", err)
		return nil
	}
	defer cluster.Close()
	placements := map[pairName]*Placement{}
	options := sample.Options{Records: sampledRecords, Destination: func(topic string) string { return byTopic[topic][0].PubSubTopic }}
	cluster.Read(ctx, cluster.Logs(ctx, slices.Sorted(maps.Keys(byTopic))), options, func(s *sample.Sample) {
		for _, p := range byTopic[s.Topic] {
			if placement := place(p, s, sheet); p.Route.Ordering.NamesPartition() {
				placements[p.name()] = placement
			}
		}
	})
	return placements
}

// judge takes the producers to use only the first so many partitions.
func judge(s sample.Sample, partitions int) (found sample.Placement, evidence string) {
	s.Log = &sample.Log{Partitions: s.Partitions[:partitions]}
	found = s.Placement()
	if found.Outcome == sample.OnePartition && len(s.Misplaced(mapping.Murmur2)) > 0 {
		return sample.Placement{Outcome: sample.NoneFits}, "keys lie beyond kafka.partition_limit"
	}
	return found, found.String()
}

const whoUsesWhich = "murmur2 for Java and franz-go, crc32 for librdkafka and so for confluent-kafka in Python, fnv1a for Sarama"

// place chooses the partitioner that keeps a moved producer's keys in their partitions.
// The route's setting has a default, so only the records can say whether that is the producers'.
func place(p pair, s *sample.Sample, sheet *Sheet) *Placement {
	route, inOrderingKey := p.Route, p.Route.Ordering.NamesPartition()
	if p.back != nil {
		route = p.back.Route
	}
	configured, partitions := route.Kafka.Partitioner.OfKeys(), len(s.Partitions)
	if limit := int(route.Kafka.PartitionLimit); limit > 0 {
		partitions = min(partitions, limit)
	}
	report := func(severity provision.Severity, cure, format string, args ...any) {
		sheet.report(severity, p.KafkaTopic, cure, format, args...)
	}
	found, evidence := judge(*s, partitions)
	placement := &Placement{Partitions: partitions, Partitioner: configured, Evidence: evidence}
	sure, fits := found.Outcome == sample.Fits && found.Confidence != sample.Low, found.Outcome != sample.Mixed && slices.Contains(found.Partitioners, configured)
	setIt := ""
	if sure && !fits {
		placement.Partitioner = found.Partitioners[0]
		setIt = fmt.Sprintf("set kafka.partitioner: %s on route %s", placement.Partitioner, route.Name)
		if p.back != nil {
			report(provision.Conflict, setIt+" and restart the bridge, before any producer moves",
				"the producers use %s and the route %s, so Kafka would get a moved producer's keys in other partitions, and out of order", placement.Partitioner, configured)
		}
	}
	const askProducers = "see that it is the producers': " + whoUsesWhich + "; if not, set kafka.partitioner on the route"
	switch noKeys := found.Outcome == sample.NoKeys; {
	case found.Outcome == sample.OnePartition:
		placement.Checked = true
	case s.Err != nil && (noKeys || fits && !sure):
		report(provision.Unknown, "take the sheet with READ on the topic", "the partitioner %s is unchecked, since the records could not be read: %s", configured, kafka.Why(s.Err))
	case noKeys && !inOrderingKey: // The topic may well never have keys.
	case !noKeys && !fits && !sure, found.Explained < found.Keys: // Even one stray key may be a nightly job's.
		if !fits && !sure && (found.Outcome == sample.Fits || found.Outcome == sample.SeveralFit) {
			placement.Evidence = fmt.Sprintf("%s does not fit, and there are too few keys to tell what does", configured)
		}
		placement.Partitions, placement.Partitioner = len(s.Partitions), ""
		cure := "find out each producer's: " + whoUsesWhich
		if inOrderingKey {
			cure = "each producer must add its own to FERRY_ROUTE as partitioner=NAME: " + whoUsesWhich +
				". Any other must give the library each record's partition: the one that its Kafka producer would choose now"
		}
		report(provision.Warning, cure, "no one partitioner is known to place every key: %s", placement.Evidence)
		if p.back != nil {
			report(provision.Warning, "a producer with another partitioner must give the library each record's partition, or all must move at once, when the groups on Kafka have caught up",
				"route %s places messages by %s, so Kafka may get a moved producer's keys in other partitions", route.Name, configured)
		}
	case len(found.EarlierPartitions) > 0: // Another producer's keys can fit an earlier count by luck, so this is no check.
		report(provision.Warning, askProducers, "some keys were placed among %d partitions, and the topic has %d. A moved producer's key goes where its Kafka producer would put it now, by %s. "+
			"As in Kafka, it is then in no order with its records from before the topic grew", found.EarlierPartitions[0], partitions, placement.Partitioner)
	case sure:
		placement.Checked = true
	default:
		report(provision.Warning, askProducers, "the partitioner %s is unchecked, since the topic has too few keys to tell", configured)
	}
	if setIt != "" && p.back == nil && placement.Partitioner != "" {
		report(provision.Warning, setIt+", so that a sheet says the same when the records are gone",
			"the producers use %s, so this sheet has that and not the route's %s", placement.Partitioner, configured)
	}
	return placement
}

// bridgeAgrees reports whether the bridge's commits are known not to contradict the config, which the sheet goes by.
func (r *reading) bridgeAgrees(ctx context.Context, pairs ...pair) bool {
	for _, p := range pairs {
		if !p.Route.Publishes() {
			continue
		} else if p.CheckTopic() != nil { // The sheet says so already.
			return false
		}
		commits, read := r.commits(ctx, p.Group)
		if !read {
			return false
		} else if continuity.Contradicted(p.Link.Link, commits) {
			r.sheet.report(provision.Conflict, p.KafkaTopic, "give handoff the bridge's own config; or see what topicferry plan says of the change, finish it with topicferry accept, and take a new sheet",
				"the bridge has copied it with another ordering or Pub/Sub topic than route %s has in this config", p.Route.Name)
			return false
		}
	}
	return true
}

// routeText returns nil if the Pub/Sub topic is not known, or the partitions that the ordering key names.
func (r *reading) routeText(p pair, placement *Placement) *string {
	ordering := p.Route.Ordering
	if p.PubSubTopic == "" || ordering.NamesPartition() && placement == nil {
		return nil
	}
	own := p.Route.Kafka
	if p.back != nil {
		own = p.back.Route.Kafka
	}
	route := mapping.ClientRoute{
		PubSubTopic: p.PubSubTopic, Endpoint: r.sheet.Endpoint, Ordering: ordering, KafkaTopic: p.KafkaTopic, Lanes: p.Route.Lanes,
		Key: own.Key, KeyAttribute: own.KeyAttribute, TimestampAttribute: own.TimestampAttribute,
	}
	if placement != nil {
		route.Partitions, route.Partitioner = placement.Partitions, placement.Partitioner
	}
	if p.back == nil && ordering.NamesPartition() { // The route's setting is then unused, and the ordering key is no key.
		route.Key, route.KeyAttribute = mapping.KeyFromAttribute, "key"
	}
	return new(route.String())
}
