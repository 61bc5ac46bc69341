package draft

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/internal/ui/yamlpage"
	"github.com/topicferry/topicferry/mapping"
)

const placeholder = "{topic}"

// consumerDefaults have no dead-letter policy, which takes a message out of its key's order. Pub/Sub's own are a deadline
// of 10s and no backoff. The first wait is short, since it also delays the messages that a cutover hands back.
const consumerDefaults = "{ack_deadline: 60s, retry: {initial_backoff: 1s, max_backoff: 60s}}"

// Defaults returns a section of defaults that suits the topics. Without a group, each topic gets its own.
func Defaults(topics []assess.Topic, direction config.Direction, group string) string {
	var p yamlpage.Page
	p.Line(0, "defaults:")
	p.Comment(1, "labels: {team: payments}%s", yamlpage.Remark("for --label and the totals of status; a route can have its own"))
	if direction == config.Both {
		p.Line(1, "direction: both")
	} else {
		p.Comment(1, "Before a topic's producers move, give its route direction: both, and uncomment its partitioner if it has one.")
		p.Line(1, "direction: to-pubsub")
	}
	p.Line(1, "kafka:")
	if group != "" {
		p.Line(2, "group: %s%s", yamlpage.Text(group), yamlpage.Remark("one for all routes saves connections; a config that is deployed apart needs another"))
	}
	p.Line(2, "partitioner: %s%s", usualPartitioner(topics), yamlpage.Remark("for direction: both; a route that differs names its own"))
	p.Line(1, "pubsub:")
	p.Line(2, `topic: "{topic}"`)
	p.Line(2, `subscription: "{topic}%s"%s`, assess.SubscriptionSuffix, yamlpage.Remark("the bridge's own, for direction: both"))
	p.Line(1, "dead_letter:")
	p.Line(2, `kafka_topic: "{topic}%s"%s`, assess.DeadLetterSuffix, yamlpage.Remark("apply creates it"))
	p.Comment(1, `Where order does not matter, consumers can also have dead_letter: {pubsub_topic: "{subscription}-dead"}.`)
	p.Line(1, "consumer_defaults: %s", consumerDefaults)
	return p.String()
}

// usualPartitioner is the one that most topics show, which is also the best guess for those that show none.
func usualPartitioner(topics []assess.Topic) mapping.Partitioner {
	usual, votes := mapping.Murmur2, map[mapping.Partitioner]int{}
	for _, topic := range topics {
		if p := topic.Placement; p.Outcome == sample.Fits && p.Confidence != sample.Low {
			votes[p.Partitioners[0]]++
			if votes[p.Partitioners[0]] > votes[usual] {
				usual = p.Partitioners[0]
			}
		}
	}
	return usual
}

var startsBadly = regexp.MustCompile(`^[.-]`)

// RouteNames returns the topics' names, changed only where a route's name cannot start like that, or is in use.
func RouteNames(topics []assess.Topic, used []string) []string {
	names, taken := make([]string, len(topics)), map[string]bool{}
	for _, name := range used {
		taken[name] = true
	}
	for i, topic := range topics {
		if !taken[topic.Name] && !startsBadly.MatchString(topic.Name) {
			names[i], taken[topic.Name] = topic.Name, true
		}
	}
	for i, topic := range topics {
		for n := 1; names[i] == ""; n++ {
			name := fmt.Sprintf("%s-%d", topic.Name, n+1)
			if startsBadly.MatchString(topic.Name) {
				name = fmt.Sprintf("t%d%s", n, topic.Name)
			}
			if !taken[name] {
				names[i], taken[name] = name, true
			}
		}
	}
	return names
}

// A Place is where routes go. They write only what they would not inherit there.
type Place struct {
	// Defaults are the inherited settings. Without an ordering, each route writes its own.
	Defaults  config.Route
	Direction config.Direction
}

// IsTemplate reports whether a name is one of its own for each Kafka topic.
func IsTemplate(name string) bool { return strings.Contains(name, placeholder) }

// PubSubTopic is the routes' pubsub.topic. A fixed default does not apply, as it would pour a topic into another's.
func (at Place) PubSubTopic() string {
	if IsTemplate(at.Defaults.PubSub.Topic) {
		return at.Defaults.PubSub.Topic
	}
	return placeholder
}

// Subscription is the routes' pubsub.subscription, now or once they have direction: both.
func (at Place) Subscription() string {
	if IsTemplate(at.Defaults.PubSub.Subscription) {
		return at.Defaults.PubSub.Subscription
	}
	return placeholder + assess.SubscriptionSuffix
}

// Ordering follows a default that someone chose, unless the topic's own keeps an order that it would lose.
func (at Place) Ordering(topic assess.Topic) mapping.Ordering {
	chosen := at.Defaults.Ordering
	if chosen == "" || chosen == mapping.OrderNone || topic.Ordering.Mode != mapping.OrderByKey && (chosen == mapping.OrderByKey || chosen == mapping.OrderByLanes) {
		return topic.Ordering.Mode
	}
	return chosen
}

// InheritsConsumers reports whether the defaults give each of the topic's groups a subscription of the topic's own,
// with all its records in order.
func (at Place) InheritsConsumers(topic assess.Topic) bool {
	shared := at.Defaults.Consumers
	return !slices.ContainsFunc(shared, func(c config.Consumer) bool { return !IsTemplate(c.Subscription) }) &&
		!slices.ContainsFunc(topic.Consumers, func(found assess.Consumer) bool {
			return !slices.ContainsFunc(shared, func(c config.Consumer) bool {
				return c.Group == found.Group && len(undo(c.SubscriptionSettings))+len(undo(at.Defaults.ConsumerDefaults)) == 0
			})
		})
}

// Route returns a topic's route as one YAML mapping, behind comments on the topic.
func (at Place) Route(name string, topic assess.Topic) string {
	var p yamlpage.Page
	p.Comment(0, "%s: %s", topic.Verdict.Words(), topic.Summary())
	for _, finding := range topic.Findings {
		p.Comment(0, "  %s: %s.", finding.Kind, finding)
		if finding.Verdict != assess.Ready {
			p.Comment(0, "    %s", finding.Advice)
		}
	}
	p.Line(0, "name: %s", yamlpage.Text(name))
	if at.Direction != at.Defaults.Direction {
		p.Line(0, "direction: %s", at.Direction)
	}
	at.writeKafka(&p, topic)
	at.writePubSub(&p, topic)
	at.writeOrdering(&p, topic)
	at.writeDeadLetter(&p, topic)
	if at.Defaults.Schema.Enabled() && topic.Unframed {
		p.Line(0, "schema: {encoding: none}%s", yamlpage.Remark("its values are not in a registry's framing"))
	} else if schema := at.Defaults.Schema; schema.Enabled() && schema.Tombstones == config.TombstonesDrop {
		p.Line(0, "schema: {tombstones: halt}%s", yamlpage.Remark("the default would drop them"))
	}
	at.writeConsumers(&p, topic)
	return p.String()
}

func (at Place) writeKafka(p *yamlpage.Page, topic assess.Topic) {
	p.Line(0, "kafka:")
	p.Line(1, "topic: %s", yamlpage.Text(topic.Name))
	if at.Defaults.Kafka.Start == config.Latest {
		p.Line(1, "start: %s%s", config.Earliest, yamlpage.Remark("the default would skip the records that Kafka holds"))
	}
	switch placement, usual := topic.Placement, at.Defaults.Kafka.Partitioner; {
	case len(placement.Partitioners) == 0:
	case placement.Partitioners[0] == usual || placement.Outcome == sample.SeveralFit && slices.Contains(placement.Partitioners, usual):
		if placement.Outcome != sample.Mixed {
			p.Comment(1, "%s", placement)
		}
	case at.Direction == config.Both:
		p.Line(1, "partitioner: %s%s", placement.Partitioners[0], yamlpage.Remark(placement.String()))
	default: // validate warns of a partitioner on a route that writes nothing to Kafka
		p.Comment(1, "partitioner: %s%s", placement.Partitioners[0], yamlpage.Remark(placement.String()))
	}
}

func (at Place) writePubSub(p *yamlpage.Page, topic assess.Topic) {
	var keys yamlpage.Page
	inherited := at.Defaults.PubSub
	if at.PubSubTopic() != inherited.Topic {
		keys.Line(1, "topic: %s", yamlpage.Text(at.PubSubTopic()))
	}
	if at.Direction == config.Both && at.Subscription() != inherited.Subscription {
		keys.Line(1, "subscription: %s", yamlpage.Text(at.Subscription()))
	}
	if inherited.Retention == nil && topic.RetentionDays > int(config.DefaultRetention/units.Day) {
		keys.Line(1, "retention: %dd", topic.RetentionDays)
	}
	if inherited.AcceptTransforms {
		keys.Line(1, "accept_transforms: false%s", yamlpage.Remark("the default would let a transform drop records"))
	}
	if keys.Len() > 0 {
		p.WriteString("pubsub:\n" + keys.String())
	}
}

func (at Place) writeOrdering(p *yamlpage.Page, topic assess.Topic) {
	ordering, how := at.Ordering(topic), "uncomment this"
	if ordering != at.Defaults.Ordering {
		p.Line(0, "ordering: %s%s", ordering, yamlpage.Remark(topic.Ordering.Reason))
		how = "replace the ordering above"
	}
	if ordering == mapping.OrderByPartition && topic.Ordering.Mode == ordering {
		p.Comment(0, "A producer that moves to Pub/Sub keeps that order only with the ordering key %s/0.", topic.Name)
	}
	offer := topic.Ordering.LanesOffer
	if offer == nil || ordering != mapping.OrderByKey {
		return
	}
	p.Comment(0, "Lanes put several keys in a request, which would save $%.2f a month and $%.2f of the backfill. But a producer that", offer.MonthlySaving, offer.BackfillSaving)
	p.Comment(0, "moves must then publish under its key's lane, %s/PARTITION/LANE, as topicferry's client libraries do.", topic.Name)
	p.Comment(0, "To choose that, %s before the first run:", how)
	p.Comment(0, "ordering: lanes")
	if offer.Lanes > assess.DefaultLanes {
		p.Comment(0, "lanes: %d%s", offer.Lanes, yamlpage.Remark("so that none nears 1 MB/s"))
	}
}

func (at Place) writeDeadLetter(p *yamlpage.Page, topic assess.Topic) {
	inherited := at.Defaults.DeadLetter
	expanded := strings.ReplaceAll(inherited.KafkaTopic, placeholder, topic.Name)
	chosen := inherited.KafkaTopic != "" && inherited.KafkaTopic != placeholder+assess.DeadLetterSuffix && len(expanded) <= assess.MaxKafkaName
	if chosen || inherited.Halt || inherited.PubSubTopic != "" || expanded == topic.DeadLetterTopic {
		return
	}
	note := ""
	if topic.DeadLetterTopic != topic.Name+assess.DeadLetterSuffix {
		note = yamlpage.Remark("the usual name would be too long")
	}
	p.Line(0, "dead_letter:")
	p.Line(1, "kafka_topic: %s%s", yamlpage.Text(topic.DeadLetterTopic), note)
}

func (at Place) writeConsumers(p *yamlpage.Page, topic assess.Topic) {
	switch {
	case at.InheritsConsumers(topic):
		return
	case len(topic.Consumers) == 0:
		p.Line(0, "consumers: []")
		return
	case at.Defaults.ConsumerDefaults == config.SubscriptionSettings{}:
		p.Line(0, "consumer_defaults: %s", consumerDefaults)
	}
	p.Line(0, "consumers:")
	for _, consumer := range topic.Consumers {
		p.Line(1, "- %s", Consumer(consumer, at.Defaults.ConsumerDefaults))
	}
}

// Consumer returns a consumer as one line of YAML, given the consumer_defaults of its route.
func Consumer(consumer assess.Consumer, inherited config.SubscriptionSettings) string {
	keys := []string{"group: " + yamlpage.Text(consumer.Group), "subscription: " + yamlpage.Text(consumer.Subscription)}
	var notes []string
	if safe := undo(inherited); len(safe) > 0 {
		keys, notes = append(keys, safe...), append(notes, "unlike consumer_defaults: every record, in order, by pull")
	}
	if consumer.Export {
		notes = append(notes, "priced as an export: add bigquery or cloud_storage")
	}
	line := "{" + strings.Join(keys, ", ") + "}"
	if len(notes) > 0 {
		line += yamlpage.Remark(strings.Join(notes, "; "))
	}
	return line
}

// undo returns the keys that keep settings which were chosen for others from dropping, reordering or diverting a new group's records.
func undo(inherited config.SubscriptionSettings) (keys []string) {
	add := func(needed bool, key string) {
		if needed {
			keys = append(keys, key)
		}
	}
	add(inherited.Ordered != nil && !*inherited.Ordered, "ordered: true")
	add(inherited.Filter != "", `filter: ""`)
	add(inherited.Push.Endpoint != "", `push: {endpoint: ""}`)
	add(inherited.BigQuery.Table != "", `bigquery: {table: ""}`)
	add(inherited.CloudStorage.Bucket != "", `cloud_storage: {bucket: ""}`)
	return keys
}

// Item makes a list's item of a mapping, indented by depth levels. The comments that open it stand above its dash.
func Item(depth int, text string) string {
	var p yamlpage.Page
	lead := ""
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		if lead != "" {
			lead = "  "
		} else if !strings.HasPrefix(line, "#") {
			lead = "- "
		}
		p.Line(depth, "%s", lead+line)
	}
	return p.String()
}
