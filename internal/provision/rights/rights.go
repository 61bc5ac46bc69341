// Package rights lists the least that the bridge's own identities need for run, in Kafka and in Pub/Sub.
package rights

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/mapping"
	"github.com/topicferry/topicferry/mapping/acl"
	"github.com/topicferry/topicferry/mapping/iam"
)

// Rights holds each right once, sorted. Those on projects come last.
type Rights struct {
	Kafka  []Kafka  `json:"kafka"`
	PubSub []PubSub `json:"pubsub"`
}

// Kafka is an ALLOW on a literal name.
type Kafka struct {
	Operation    acl.Operation    `json:"operation"`
	ResourceType acl.ResourceType `json:"resource_type"`
	Name         string           `json:"resource_name"`
	Need
}

// PubSub is a role on a topic, a subscription, a schema or a project, named in full.
type PubSub struct {
	Resource string `json:"resource"`
	Role     string `json:"role"`
	// Permission is the one of the role that run uses, for TestIamPermissions.
	Permission string `json:"permission"`
	Need
}

// A Need says what a right is for.
type Need struct {
	// Optional says that records move without it.
	Optional bool `json:"optional"`
	// Purpose completes "the bridge needs it to".
	Purpose string `json:"purpose"`
}

// Of returns what run needs for some links of a config. Refused links need nothing.
func Of(cfg *config.Config, links []config.Link) Rights {
	r := Rights{Kafka: []Kafka{}, PubSub: []PubSub{}}
	for _, link := range links {
		if link.Refused != nil {
			continue
		}
		remember := optional("notice an edited route, a re-created topic or expired offsets after a restart, and obey skip")
		r.allow(acl.Read, acl.Topic, cfg.Kafka.StateTopic, remember)
		r.allow(acl.Write, acl.Topic, cfg.Kafka.StateTopic, remember)
		if link.Route.Publishes() {
			r.addToPubSub(cfg, link)
		}
		if link.Route.Receives() {
			r.addToKafka(link)
		}
		if link.DeadLetterKafkaTopic != "" {
			r.allow(acl.Write, acl.Topic, link.DeadLetterKafkaTopic, required("write dead letters"))
			r.allow(acl.Read, acl.Topic, link.DeadLetterKafkaTopic, optional("count the dead letters that wait"))
		}
		if link.DeadLetterPubSubTopic != "" {
			r.grant(link.DeadLetterPubSubTopic, iam.Publisher, "topics.publish", required("publish dead letters"))
			r.grantInspection(link.DeadLetterPubSubTopic)
		}
	}
	r.Kafka = distinct(r.Kafka, func(a, b Kafka) int {
		return cmp.Or(cmp.Compare(b.ResourceType, a.ResourceType), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Operation, b.Operation))
	})
	r.PubSub = distinct(r.PubSub, func(a, b PubSub) int {
		return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Role, b.Role))
	})
	r.grantListing()
	return r
}

// grantListing covers the projects in which run looks at so many topics, or subscriptions, that a call for each would be slow.
func (r *Rights) grantListing() {
	viewed := lists.Filter(r.PubSub, func(right PubSub) bool { return right.Role == iam.Viewer })
	var projects []string
	for collection, count := range lists.Tally(viewed, func(right PubSub) string { return path.Dir(right.Resource) }) {
		if count > pubsub.ManyResources {
			projects = append(projects, path.Dir(collection))
		}
	}
	for _, project := range distinct(projects, strings.Compare) {
		r.grant(project, iam.Viewer, "topics.list", optional("list its many topics and subscriptions in a few calls, and so start quickly within the admin quota"))
	}
}

// OnProject reports whether the right is on a whole project.
func (p PubSub) OnProject() bool { return path.Dir(p.Resource) == "projects" }

func (r *Rights) addToPubSub(cfg *config.Config, link config.Link) {
	r.allow(acl.Read, acl.Topic, link.KafkaTopic, required("read records"))
	r.allow(acl.Read, acl.Group, link.Group, required("share partitions and commit offsets"))

	r.grant(link.PubSubTopic, iam.Publisher, "topics.publish", required("publish records"))
	r.grantInspection(link.PubSubTopic)
	if schema := link.Route.Schema; schema.Enabled() && schema.Bind {
		r.grant(provision.SchemaName(link.PubSubTopic), iam.Viewer, "schemas.listRevisions",
			optional("hold a record until Pub/Sub has a revision for its schema version"))
	}
	if link.Route.Ordering == mapping.OrderNone {
		return
	}
	for _, subscription := range cfg.ConsumerSubscriptions(link) {
		r.grant(subscription, iam.Viewer, "subscriptions.get", optional("warn if the subscription has ordering off"))
	}
}

func (r *Rights) addToKafka(link config.Link) {
	r.allow(acl.Write, acl.Topic, link.KafkaTopic, required("write records"))
	r.allow(acl.DescribeConfigs, acl.Topic, link.KafkaTopic, optional("hold records that the topic's retention would delete at once"))
	if !link.Route.Pushed() {
		r.grant(link.Subscription, iam.Subscriber, "subscriptions.consume", required("receive and ack messages"))
	}
	look := optional("check that the subscription belongs to the route's topic, and has no transform")
	if link.PubSubTopic == "" {
		look = required("look up the subscription's topic, which the route does not name")
	}
	r.grant(link.Subscription, iam.Viewer, "subscriptions.get", look)
	if link.PubSubTopic != "" {
		r.grantInspection(link.PubSubTopic)
	}
}

func (r *Rights) grantInspection(topic string) {
	r.grant(topic, iam.Viewer, "topics.get", optional("see whether the topic would discard or transform messages, and wait if so"))
}

func required(purpose string) Need { return Need{Purpose: purpose} }

func optional(purpose string) Need { return Need{Optional: true, Purpose: purpose} }

func (r *Rights) allow(operation acl.Operation, kind acl.ResourceType, name string, need Need) {
	r.Kafka = append(r.Kafka, Kafka{operation, kind, name, need})
}

func (r *Rights) grant(resource, role, permission string, need Need) {
	r.PubSub = append(r.PubSub, PubSub{resource, role, "pubsub." + permission, need})
}

// distinct sorts, and keeps the first of equals. The config's rules keep one right from being both optional and required.
func distinct[Right any](rights []Right, compare func(a, b Right) int) []Right {
	slices.SortStableFunc(rights, compare)
	return slices.CompactFunc(rights, func(a, b Right) bool { return compare(a, b) == 0 })
}
