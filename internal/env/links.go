package env

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/mapping"
)

// ErrNoTopic means that neither a route nor its subscription names the Pub/Sub topic.
var ErrNoTopic = errors.New("the route names no Pub/Sub topic, and neither does its subscription")

// A Link is a config.Link together with what the cluster says of its Kafka topic.
type Link struct {
	config.Link
	ClusterID string
	// Exists is false if the topic is missing, or if we may not describe it.
	Exists bool
	// TopicID and Partitions are zero unless the topic exists and the broker could describe it.
	TopicID    [16]byte
	Partitions int32
	// Generations come from the commits of the bridge's group. A caller that needs them sets them.
	Generations map[int32]mapping.Generations

	// describeErr is the broker's reason for not describing the topic.
	describeErr error
}

// Links resolves every route against a view of the cluster, in the order of config.Links.
// A topic that a route names has a link even if it does not exist.
func Links(cfg *config.Config, view *topology.View) (links []Link) {
	for _, link := range cfg.Links(slices.Collect(maps.Keys(view.Topics))) {
		topic, exists := view.Topics[link.KafkaTopic]
		links = append(links, Link{
			Link: link, ClusterID: view.ClusterID, Exists: exists, TopicID: topic.ID, Partitions: int32(len(topic.Leaders)),
		})
	}
	return links
}

// Links asks Kafka for its topics, never from a cache, and resolves every route against them.
// It needs the part Kafka. The cluster's ID is returned too, since there may be no link to carry it.
func (e *Env) Links(ctx context.Context) (links []Link, clusterID string, err error) {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	var cluster kafka.Metadata
	if HasPattern(e.Config) {
		cluster, err = kafka.ListTopics(ctx, e.Kafka)
	} else {
		cluster, err = kafka.DescribeTopics(ctx, e.Kafka, TopicsToDescribe(e.Config)...)
	}
	if err != nil {
		return nil, "", fmt.Errorf("reach Kafka: %w", err)
	}
	view := topology.ViewOf(cluster)
	maps.DeleteFunc(view.Topics, func(name string, _ topology.Topic) bool { return cluster.Topics[name].Internal })
	links = Links(e.Config, view)
	for i := range links {
		links[i].describeErr = cluster.Topics[links[i].KafkaTopic].Err
	}
	return links, cluster.ClusterID, nil
}

// Commits returns what a group has committed, which is nothing if it does not exist. It needs the part Kafka.
func (e *Env) Commits(ctx context.Context, group string) (kadm.OffsetResponses, error) {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	return kafka.Commits(ctx, e.Kafka, group)
}

// LinkCommits returns what a link's group has committed in its topic, without the cost of the group's other topics.
func (e *Env) LinkCommits(ctx context.Context, link Link) (kadm.OffsetResponses, error) {
	if link.Route.Kafka.Group == "" {
		return e.Commits(ctx, link.Group)
	}
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	return kafka.TopicCommits(ctx, e.Kafka, link.Group, link.KafkaTopic, link.Partitions)
}

// Extents measures each of a link's partitions, and fails if one fails. It needs the part Kafka.
func (e *Env) Extents(ctx context.Context, link Link, times ...time.Time) ([]kafka.Extent, error) {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	extents := kafka.Extents(ctx, e.Kafka, map[string]int{link.KafkaTopic: int(link.Partitions)}, times...)[link.KafkaTopic]
	if err := kafka.FirstErr(extents); err != nil {
		return nil, fmt.Errorf("list the offsets of the Kafka topic %s: %w", link.KafkaTopic, err)
	}
	return extents, nil
}

// HasPattern reports whether a route has a pattern, so that only the cluster can say what its links are.
func HasPattern(cfg *config.Config) bool {
	return slices.ContainsFunc(cfg.Routes, func(r config.Route) bool { return r.Kafka.TopicPattern != "" })
}

// TopicsToDescribe returns the Kafka topics that resolving the routes takes. Nil means all of them.
func TopicsToDescribe(cfg *config.Config) (topics []string) {
	if HasPattern(cfg) {
		return nil
	}
	for _, link := range cfg.Links(nil) {
		topics = append(topics, link.KafkaTopic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// CheckTopic returns an error unless the link's Kafka topic exists and its partitions are known.
func (l Link) CheckTopic() error {
	switch {
	case l.Exists && l.describeErr != nil:
		return fmt.Errorf("describe the Kafka topic %s: %w", l.KafkaTopic, l.describeErr)
	case l.Partitions == 0:
		return problem.New(problem.Refused, "the Kafka topic %s of route %s does not exist, or may not be described",
			l.KafkaTopic, l.Route.Name)
	}
	return nil
}

// Encoding says how the bridge makes messages of the link's records.
func (l Link) Encoding() mapping.EncoderConfig {
	encoding := l.EncoderConfig(l.ClusterID, l.TopicID)
	encoding.Generations = l.Generations
	return encoding
}

// SubscribedTopic returns a link's Pub/Sub topic, given the one that its subscription says it belongs to.
// The config's spelling wins, because the bridge's markers use it, and it may give the project by number.
// actual may be empty or pubsub.DeletedTopic, which contradict nothing. The error is ErrNoTopic or a Problem.
func SubscribedTopic(link config.Link, actual string) (string, error) {
	known := actual != "" && actual != pubsub.DeletedTopic
	switch {
	case link.PubSubTopic == "" && !known:
		return "", ErrNoTopic
	case link.PubSubTopic != "" && known && !pubsub.MayBeOneResource(link.PubSubTopic, actual):
		return "", problem.New(problem.Refused, "the subscription belongs to %s, not to %s", actual, link.PubSubTopic).
			At(link.Subscription).WithCure("correct the route's pubsub.topic or pubsub.subscription")
	}
	return cmp.Or(link.PubSubTopic, actual), nil
}
