package handover

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/ui/suggest"
	"github.com/topicferry/topicferry/mapping"
)

// A Target is one of a group's subscriptions, with every Kafka topic that it stands for.
type Target struct {
	Group string
	// Configured has every setting, also those that wait for a cutover.
	Configured *pubsubpb.Subscription
	Sources    []Source
}

// Name returns the subscription's full name.
func (t Target) Name() string { return t.Configured.GetName() }

// A Source is a link whose Kafka topic exists. Its PubSubTopic is always set, and its Group is the bridge's.
type Source struct {
	config.Link
	ClusterID  string
	TopicID    [16]byte
	Partitions int32
	// Generations come from the bridge's commits. Only Resolve sets them.
	Generations map[int32]mapping.Generations
	// Inbound are the links that may copy the Pub/Sub topic to the Kafka topic: this one, or those of other routes.
	Inbound []config.Link
}

// Encoding says how the bridge makes messages of the source's records.
func (s Source) Encoding() mapping.EncoderConfig {
	encoding := s.EncoderConfig(s.ClusterID, s.TopicID)
	encoding.Generations = s.Generations
	return encoding
}

// Publishes reports whether the bridge copies the Kafka topic to Pub/Sub.
func (s Source) Publishes() bool { return s.Route.Publishes() }

// Receives reports whether the bridge copies the Pub/Sub topic to Kafka.
func (s Source) Receives() bool { return s.Route.Receives() }

// Resolve returns the group's subscriptions on the named routes, or on all without a name, sorted.
// A subscription moves as a whole, so it comes with all its sources, even those of routes that are not named.
func (c *Client) Resolve(ctx context.Context, group string, routes []string) ([]Target, error) {
	if err := checkNames(c.cfg, group, routes); err != nil {
		return nil, err
	}
	clusterID, topics, err := c.listTopics(ctx)
	if err != nil {
		return nil, fmt.Errorf("list Kafka's topics: %w", err)
	}
	links, chosen := map[string][]config.Link{}, map[string]bool{}
	all := c.cfg.Links(slices.Collect(maps.Keys(topics)))
	for _, link := range all {
		for _, consumer := range link.Route.Consumers {
			if consumer.Group == group && link.Refused == nil {
				name := c.cfg.PubSub.SubscriptionName(consumer.Subscription, link.KafkaTopic)
				links[name] = append(links[name], link)
				chosen[name] = chosen[name] || len(routes) == 0 || slices.Contains(routes, link.Route.Name)
			}
		}
	}
	cluster := provision.Cluster{Topics: map[string]provision.ClusterTopic{}}
	for name := range topics {
		cluster.Topics[name] = provision.ClusterTopic{}
	}
	desired := provision.Desire(c.cfg, cluster)
	for _, found := range desired.Problems {
		if found.Severity == provision.Conflict && chosen[found.Resource] {
			return nil, problem.New(problem.Invalid, "%s: %s; %s", found.Resource, found.Message, found.Cure)
		}
	}
	var targets []Target
	for _, sub := range desired.Subscriptions {
		if !chosen[sub.Name()] {
			continue
		}
		target := Target{Group: group, Configured: sub.Configured}
		for _, link := range links[sub.Name()] {
			source, err := c.source(ctx, link, clusterID, topics)
			if err != nil {
				return nil, err
			}
			source.Inbound = inbound(source, all)
			target.Configured.Topic, target.Sources = source.PubSubTopic, append(target.Sources, source)
		}
		targets = append(targets, target)
	}
	if len(targets) == 0 {
		return nil, problem.New(problem.Invalid, "the routes of group %s match no Kafka topic", group)
	}
	return targets, nil
}

// inbound includes a link that names only its subscription, since that may be on the same topic.
func inbound(source Source, all []config.Link) []config.Link {
	return slices.DeleteFunc(slices.Clone(all), func(link config.Link) bool {
		return !link.Route.Receives() || link.Refused != nil || link.KafkaTopic != source.KafkaTopic ||
			link.PubSubTopic != "" && link.PubSubTopic != source.PubSubTopic
	})
}

func (c *Client) source(ctx context.Context, link config.Link, clusterID string, topics map[string]kmsg.MetadataResponseTopic) (Source, error) {
	topic, exists := topics[link.KafkaTopic]
	if !exists {
		return Source{}, fmt.Errorf("the Kafka topic %s of route %s does not exist, or may not be described", link.KafkaTopic, link.Route.Name)
	} else if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
		return Source{}, fmt.Errorf("describe the Kafka topic %s: %w", link.KafkaTopic, err)
	}
	if link.PubSubTopic == "" {
		own, err := c.Subscriptions.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: link.Subscription})
		if err != nil {
			return Source{}, fmt.Errorf("find the topic of %s: %w", link.Subscription, err)
		}
		link.PubSubTopic = own.GetTopic()
	}
	source := Source{Link: link, ClusterID: clusterID, TopicID: topic.TopicID, Partitions: int32(len(topic.Partitions))}
	if source.Publishes() {
		commits, err := c.Offsets(ctx, link.Group)
		if err != nil {
			return Source{}, err
		}
		source.Generations = note.Generations(commits, link.KafkaTopic, topic.TopicID)
	}
	return source, nil
}

func checkNames(cfg *config.Config, group string, routes []string) error {
	var groups []string
	for _, route := range cfg.Routes {
		listed := false
		for _, consumer := range route.Consumers {
			groups, listed = append(groups, consumer.Group), listed || consumer.Group == group
		}
		if !listed && slices.Contains(routes, route.Name) {
			return problem.New(problem.Invalid, "route %s does not list group %q under consumers", route.Name, group)
		}
	}
	if slices.Contains(groups, group) {
		return nil
	}
	hint := "add it with its subscription, and run topicferry apply"
	if closest, ok := suggest.Closest(group, groups); ok {
		hint = "did you mean " + closest + "?"
	}
	return problem.New(problem.Invalid, "no route lists group %q under consumers; %s", group, hint)
}

// listTopics never answers from a cache, as kadm would.
func (c *Client) listTopics(ctx context.Context) (clusterID string, topics map[string]kmsg.MetadataResponseTopic, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c.kafka)
	if err != nil {
		return "", nil, err
	}
	if response.ClusterID != nil {
		clusterID = *response.ClusterID
	}
	topics = map[string]kmsg.MetadataResponseTopic{}
	for _, topic := range response.Topics {
		if topic.Topic != nil {
			topics[*topic.Topic] = topic
		}
	}
	return clusterID, topics, nil
}
