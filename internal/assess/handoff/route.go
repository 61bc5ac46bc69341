package handoff

import (
	"context"
	"fmt"
	"slices"

	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/mapping"
)

// sampledRecords is three times what is judged, since a sample has the start and the middle of a log too.
const sampledRecords = 600

// readSamples samples the Kafka topics whose ordering keys name a partition, and calls each for them.
func (r *reading) readSamples(ctx context.Context, pairs []pair, each func(pair, *sample.Sample)) {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	byTopic := map[string][]pair{}
	var topics []string
	for _, p := range pairs {
		if p.Route.Ordering.NamesPartition() && p.CheckTopic() == nil {
			byTopic[p.KafkaTopic], topics = append(byTopic[p.KafkaTopic], p), append(topics, p.KafkaTopic)
		}
	}
	if len(topics) == 0 {
		return
	}
	cluster, err := sample.Open(ctx, r.env.Dialer)
	if err != nil {
		r.unknown("Kafka", "", "the partitions are not known", err)
		return
	}
	defer cluster.Close()
	options := sample.Options{Records: sampledRecords, Destination: func(topic string) string { return byTopic[topic][0].PubSubTopic }}
	cluster.Read(ctx, cluster.Logs(ctx, slices.Compact(slices.Sorted(slices.Values(topics)))), options, func(s *sample.Sample) {
		for _, p := range byTopic[s.Topic] {
			each(p, s)
		}
	})
}

type pairName struct{ kafka, pubsub string }

func (p pair) name() pairName { return pairName{p.KafkaTopic, p.PubSubTopic} }

// placements puts what it finds on a sheet.
func (r *reading) placements(ctx context.Context, pairs []pair, sheet *Sheet) map[pairName]*Placement {
	placements := map[pairName]*Placement{}
	r.readSamples(ctx, pairs, func(p pair, s *sample.Sample) { placements[p.name()] = place(p, s, sheet) })
	return placements
}

// place chooses the partitioner that gives a moved producer the ordering keys of its older records.
// The route's setting has a default, so only the records can say whether that is the producers'.
func place(p pair, s *sample.Sample, sheet *Sheet) *Placement {
	route := p.Route
	if p.back != nil {
		route = p.back.Route
	}
	configured, partitions := route.Kafka.Partitioner, len(s.Partitions)
	if configured == mapping.SourcePartition {
		configured = mapping.Murmur2 // as for any message born in Pub/Sub
	}
	if limit := int(route.Kafka.PartitionLimit); limit > 0 {
		partitions = min(partitions, limit)
	}
	found := s.LatestPlacement(partitions)
	placement := &Placement{Partitions: partitions, Partitioner: configured, Evidence: found.String()}
	report := func(severity provision.Severity, cure, format string, args ...any) {
		sheet.report(severity, p.KafkaTopic, cure, format, args...)
	}
	const askProducers = "see that it is the producers': murmur2 for Java and franz-go, crc32 for librdkafka, fnv1a for Sarama; if not, set kafka.partitioner on the route"
	grown, sure := len(found.EarlierPartitions) > 0, found.Outcome == sample.Fits && found.Confidence != sample.Low
	fits := !grown && found.Outcome != sample.Mixed && slices.Contains(found.Partitioners, configured)
	switch {
	case found.Outcome == sample.OnePartition, fits && sure:
		placement.Checked = true
	case s.Err != nil && (fits || found.Outcome == sample.NoKeys):
		report(provision.Unknown, "take the sheet with READ on the topic", "the partitioner %s is unchecked, since the records could not be read: %s", configured, kafka.Why(s.Err))
	case fits || found.Outcome == sample.NoKeys:
		report(provision.Warning, askProducers, "the partitioner %s is unchecked, since the topic has too few keys to tell", configured)
	case sure && !grown:
		placement.Partitioner, placement.Checked = found.Partitioners[0], true
		cure := fmt.Sprintf("set kafka.partitioner: %s on route %s", placement.Partitioner, route.Name)
		if p.back != nil {
			report(provision.Conflict, cure+" and restart the bridge, before any producer moves",
				"the producers use %s and the route %s, so Kafka would get a moved producer's keys in other partitions, and out of order", placement.Partitioner, configured)
		} else {
			report(provision.Warning, cure+", so that a sheet says the same when the records are gone",
				"the producers use %s, so this sheet has that and not the route's %s", placement.Partitioner, configured)
		}
	default:
		placement.Partitions, placement.Partitioner = len(s.Partitions), ""
		switch {
		case grown:
			placement.Evidence = fmt.Sprintf("some of the latest keys were placed among %d partitions, and the topic has %d", found.EarlierPartitions[0], partitions)
		case found.Outcome == sample.Fits || found.Outcome == sample.SeveralFit:
			placement.Evidence = fmt.Sprintf("%s does not fit, and there are too few keys to tell what does", configured)
		}
		report(provision.Warning, "have the producer give the library each record's partition, which must be the one that its key has in Kafka",
			"the library cannot work out a key's partition: %s", placement.Evidence)
		if p.back != nil {
			report(provision.Warning, "move the topic's producers all at once, when the groups on Kafka have caught up",
				"route %s places messages by %s, so Kafka may get a moved producer's keys in other partitions", route.Name, configured)
		}
	}
	return placement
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
