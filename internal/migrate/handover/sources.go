package handover

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// Sources returns every link of the configuration as Kafka has it now, without asking Pub/Sub and without Inbound.
// One whose Kafka topic does not exist, or may not be described, has no Partitions.
func (c *Client) Sources(ctx context.Context) ([]Source, error) {
	clusterID, topics, err := c.listTopics(ctx)
	if err != nil {
		return nil, fmt.Errorf("list Kafka's topics: %w", err)
	}
	var sources []Source
	for _, link := range c.cfg.Links(slices.Collect(maps.Keys(topics))) {
		topic := topics[link.KafkaTopic]
		sources = append(sources, Source{Link: link, ClusterID: clusterID, TopicID: topic.TopicID, Partitions: int32(len(topic.Partitions))})
	}
	return sources, nil
}
