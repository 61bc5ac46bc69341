package handover

import (
	"context"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/ui/suggest"
)

// A Target is one of a group's subscriptions, with every Kafka topic that it stands for.
type Target struct {
	// Configured has every setting, also those that wait for a cutover.
	Configured *pubsubpb.Subscription
	Links      []Link
}

// Name returns the subscription's full name.
func (t Target) Name() string { return t.Configured.GetName() }

// A Link is one whose Kafka topic exists. Its PubSubTopic and Generations are set, and its Group is the bridge's.
type Link struct {
	env.Link
	// Inbound are the links that may copy the Pub/Sub topic to the Kafka topic: this one, or those of other routes.
	Inbound []config.Link
}

// Resolve returns the group's subscriptions on the named routes, or on all without a name, sorted.
// A subscription moves as a whole, so it comes with all its links, even those of routes that are not named.
func (c Client) Resolve(ctx context.Context, group string, routes []string) ([]Target, error) {
	if err := checkNames(c.Config, group, routes); err != nil {
		return nil, err
	}
	all, _, err := c.Links(ctx)
	if err != nil {
		return nil, err
	}
	links, chosen := map[string][]env.Link{}, map[string]bool{}
	cluster := provision.Cluster{Topics: map[string]provision.ClusterTopic{}}
	for _, link := range all {
		if link.Exists {
			cluster.Topics[link.KafkaTopic] = provision.ClusterTopic{}
		}
		for _, consumer := range link.Route.Consumers {
			if consumer.Group == group && link.Refused == nil {
				name := c.Config.PubSub.SubscriptionName(consumer.Subscription, link.KafkaTopic)
				links[name] = append(links[name], link)
				chosen[name] = chosen[name] || len(routes) == 0 || slices.Contains(routes, link.Route.Name)
			}
		}
	}
	desired := provision.Desire(c.Config, cluster)
	for _, found := range desired.Problems {
		if found.Severity == provision.Conflict && chosen[found.Resource] {
			return nil, &problem.Problem{Kind: problem.Invalid, Place: found.Resource, Cause: found.Message, Cure: found.Cure}
		}
	}
	var targets []Target
	groups := c.Groups()
	for _, sub := range desired.Subscriptions {
		if !chosen[sub.Name()] {
			continue
		}
		target := Target{Configured: sub.Configured}
		for _, link := range links[sub.Name()] {
			completed, err := c.complete(ctx, link, all, groups)
			if err != nil {
				return nil, err
			}
			target.Configured.Topic, target.Links = completed.PubSubTopic, append(target.Links, completed)
		}
		targets = append(targets, target)
	}
	if len(targets) == 0 {
		return nil, problem.New(problem.Invalid, "the routes of group %s match no Kafka topic", group)
	}
	return targets, nil
}

// complete adds to a link what only Pub/Sub, the bridge's commits and the other links can tell.
func (c Client) complete(ctx context.Context, resolved env.Link, all []env.Link, groups *env.Groups) (Link, error) {
	link := Link{Link: resolved}
	if err := link.CheckTopic(); err != nil {
		return link, problem.Wrap(problem.Unreachable, err) // Without the topic, nothing tells where the group stands.
	}
	if link.PubSubTopic == "" {
		own, err := c.Describe(ctx, link.Subscription)
		if err != nil {
			return link, err
		}
		link.PubSubTopic = own.GetTopic()
	}
	if link.Route.Publishes() {
		commits, err := groups.Commits(ctx, link.Group)
		if err != nil {
			return link, err
		}
		link.Generations = note.Generations(commits, link.KafkaTopic, link.TopicID)
	}
	for _, other := range all {
		// A link that names only its subscription counts, since that may be on the same topic.
		sameTopics := other.KafkaTopic == link.KafkaTopic && (other.PubSubTopic == "" || other.PubSubTopic == link.PubSubTopic)
		if sameTopics && other.Route.Receives() && other.Refused == nil {
			link.Inbound = append(link.Inbound, other.Link)
		}
	}
	return link, nil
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
	return problem.New(problem.Invalid, "no route lists group %q under consumers", group).WithCure("%s", hint)
}
