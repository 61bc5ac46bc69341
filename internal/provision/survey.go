package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/provision/aclreader"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping/acl"
)

// Survey reads what Desire needs from Kafka. A configuration without routes needs nothing.
func (a *Admin) Survey(ctx context.Context) (Cluster, error) {
	if len(a.cfg.Routes) == 0 {
		return Cluster{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	listed, err := a.metadata(ctx, nil)
	if err != nil {
		return Cluster{}, fmt.Errorf("list Kafka's topics: %w", err)
	}
	cluster := Cluster{Topics: map[string]ClusterTopic{}}
	for name, topic := range listed {
		cluster.Topics[name] = ClusterTopic{Partitions: int32(len(topic.Partitions))}
	}
	links := linksOnceApplied(a.cfg, cluster)
	if err := a.readTopicSettings(ctx, cluster, links); err != nil {
		return Cluster{}, fmt.Errorf("read the settings of Kafka's topics: %w", err)
	}
	var migrating []string
	for _, link := range links {
		for _, consumer := range link.Route.Consumers {
			migrating = append(migrating, a.cfg.PubSub.SubscriptionName(consumer.Subscription, link.KafkaTopic))
		}
	}
	cluster.Phases, err = a.readPhases(ctx, migrating)
	if err != nil {
		return Cluster{}, fmt.Errorf("learn which groups are cut over: %w", err)
	}
	if len(a.cfg.Principals) > 0 {
		if err := a.translateACLs(ctx, &cluster); err != nil {
			return Cluster{}, err
		}
	}
	return cluster, nil
}

func (a *Admin) translateACLs(ctx context.Context, cluster *Cluster) error {
	acls, err := aclreader.Cluster(ctx, a.kafka)
	if errors.Is(err, aclreader.ErrForbidden) {
		cluster.Problems = append(cluster.Problems, Problem{Unknown, "principals",
			"their bindings are left out, as " + err.Error(), "run this as a Kafka user that has it"})
		return nil
	} else if err != nil && kafka.Lacks(ctx, a.kafka, kmsg.DescribeACLs) {
		cluster.Problems = append(cluster.Problems, Problem{Unknown, "principals",
			"their bindings are left out, as this Kafka service does not list ACLs", "remove principals, and make the bindings yourself"})
		return nil
	} else if err != nil {
		return err
	}
	topics := acl.Topics{Names: topicsOnceApplied(a.cfg, *cluster)}
	topics.Hidden, err = aclreader.Hidden(ctx, a.kafka, acl.Unlisted(a.cfg, topics.Names, acls))
	if err != nil {
		return err
	}
	result := acl.Translate(a.cfg, topics, acls)
	for _, binding := range result.Bindings {
		kind := KindTopic
		if strings.Contains(binding.Resource, "/subscriptions/") {
			kind = KindSubscription
		}
		cluster.Bindings = append(cluster.Bindings, Binding{Kind: kind, Resource: binding.Resource, Role: binding.Role, Member: binding.Member})
	}
	if !acls.NoAuthorizer {
		for _, principal := range a.cfg.Principals {
			cluster.Members = append(cluster.Members, principal.IAM)
		}
	}
	for _, warning := range result.Warnings {
		cluster.Problems = append(cluster.Problems, Problem{Warning, "principals", warning, "topicferry acl accounts for each ACL"})
	}
	return nil
}

// metadata describes the named topics, or all for nil. Unlike kadm, it never answers from a cache.
func (a *Admin) metadata(ctx context.Context, names []string) (map[string]kmsg.MetadataResponseTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, a.kafka)
	if err != nil {
		return nil, err
	}
	topics := make(map[string]kmsg.MetadataResponseTopic, len(response.Topics))
	for _, topic := range response.Topics {
		if topic.Topic != nil {
			topics[*topic.Topic] = topic
		}
	}
	return topics, nil
}

// readTopicSettings goes without the settings that it may not read, or that the service does not offer.
func (a *Admin) readTopicSettings(ctx context.Context, cluster Cluster, links []config.Link) error {
	names := []string{a.cfg.Kafka.StateTopic}
	for _, link := range links {
		names = append(names, link.KafkaTopic, link.DeadLetterKafkaTopic)
	}
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		_, exists := cluster.Topics[name]
		return !exists
	})
	read, err := kafka.ReadSettings(ctx, a.kafka, names, cleanupPolicy, maxMessageBytes)
	if err != nil && !kafka.Lacks(ctx, a.kafka, kmsg.DescribeConfigs) {
		return err
	}
	for name, settings := range read {
		topic := cluster.Topics[name]
		topic.CleanupPolicy = settings.Values[cleanupPolicy]
		topic.MaxMessageBytes, _ = strconv.ParseInt(settings.Values[maxMessageBytes], 10, 64) // zero means unknown
		cluster.Topics[name] = topic
	}
	return nil
}

// readPhases fails if the state topic is hidden. Taking that for "nobody is cut over" would switch live deliveries off.
func (a *Admin) readPhases(ctx context.Context, subscriptions []string) (map[string]state.Phase, error) {
	phases := map[string]state.Phase{}
	if len(subscriptions) == 0 {
		return phases, nil
	}
	store, err := state.Open(a.dialer, a.cfg.Kafka, state.Handovers.Kind)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	if err := store.Sync(ctx); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, err
	}
	for _, name := range subscriptions {
		switch handover, found, err := state.Handovers.Get(store, name); {
		case err != nil:
			return nil, err
		case !found:
			phases[name] = state.OnKafka
		case !slices.Contains([]state.Phase{state.OnKafka, state.CuttingOver, state.RollingBack, state.OnPubSub}, handover.Phase):
			return nil, fmt.Errorf("%s is in the phase %q, which only a newer topicferry knows", name, handover.Phase)
		default:
			phases[name] = handover.Phase
		}
	}
	return phases, nil
}
