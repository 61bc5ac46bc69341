package config

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/topicferry/topicferry/mapping"
)

// topicKeys are the three ways to say which Kafka topics a route has.
var topicKeys = []string{"kafka.topic", "kafka.topics", "kafka.topic_pattern"}

// routeName keeps names usable as flag values, metric labels and headers.
var routeName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)

func (c *Config) checkRoutes(top section) {
	if len(c.Routes) == 0 && len(c.Topics) == 0 {
		top.warn("routes", "there are no routes, so run has nothing to move", "add one with a name, a direction and its topics")
	}

	names := map[string]section{}
	for route, at := range items(top, "routes", c.Routes) {
		switch first, taken := names[route.Name]; {
		case route.Name == "":
			at.fail("name", "is missing", "name the route, for logs, metrics and --route")
		case !routeName.MatchString(route.Name) || utf8.RuneCountInString(route.Name) > 255:
			at.fail("name", quote(route.Name)+" is not a route name", "use at most 255 letters, digits, dots, dashes and underscores")
		case taken:
			at.fail("name", fmt.Sprintf("%s is also the name of %s", quote(route.Name), first.seenFrom(at)), "rename one; that resends nothing")
		default:
			names[route.Name] = at
		}
		keyword(at, "direction", &route.Direction, ToPubSub, ToKafka, Both)
		if route.Publishes() && route.PubSub.Topic == "" && route.Kafka.Topic == "" {
			route.PubSub.Topic = placeholder
		}
		route.checkSettings(at)
		route.checkConsumers(at)
		route.checkRetired(at)
		c.PubSub.checkLabelCount(at, route.Labels)
		route.checkEnds(at)
	}
	c.checkGroups(top)
	c.checkLinks(top)
	c.checkConsumersHaveOneTopic(top)
	c.checkEndpointKeepsOrder(top)
	c.checkDeliveries(top)
	c.checkSchemas(top)
}

// checkSettings checks each value by itself, which also suits the incomplete route under defaults.
func (r *Route) checkSettings(at section) {
	if r.Direction != "" {
		keyword(at, "direction", &r.Direction, ToPubSub, ToKafka, Both)
	}
	r.Kafka.checkSettings(at.in("kafka"))
	checkPubSubName(at, "pubsub.topic", r.PubSub.Topic, topicsCollection)
	checkPubSubName(at, "pubsub.subscription", r.PubSub.Subscription, subscriptionsCollection)
	keyword(at, "ordering", &r.Ordering,
		mapping.OrderByKey, mapping.OrderByLanes, mapping.OrderByPartition, mapping.OrderByPartitionNumber, mapping.OrderNone)
	requirePositive(at, "lanes", r.Lanes)
	if r.Linger > maxLinger {
		at.fail("linger", fmt.Sprintf("is more than %v", maxLinger), "use a few milliseconds, such as 10ms, or 0s to wait for nothing")
	}
	keyword(at, "pubsub.delivery", &r.PubSub.Delivery, Streaming, Pull, Push)
	r.Schema.checkSettings(at.in("schema"))
	r.Retry.checkSettings(at.in("retry"))
	r.DeadLetter.checkSettings(at.in("dead_letter"))
	checkTopicRetention(at, "pubsub.retention", r.PubSub.Retention)
}

func (r *Route) checkConsumers(at section) {
	for consumer, item := range items(at, "consumers", r.Consumers) {
		consumer.checkConsumer(item)
	}
}

func (k *RouteKafka) checkSettings(at section) {
	if k.Topic != "" {
		checkKafkaTopic(at, "topic", k.Topic)
	}
	listed := map[string]bool{}
	for i, topic := range k.Topics {
		checkKafkaTopic(at, itemKey("topics", i), topic)
		if listed[topic] {
			at.fail(itemKey("topics", i), quote(topic)+" is listed twice", "remove one")
		}
		listed[topic] = true
	}
	checkPattern(at, "topic_pattern", k.TopicPattern)
	if strings.ContainsAny(k.Group, "{}") {
		at.fail("group", "is not a template", "write the name out, or remove it to give each topic a group of its own")
	}
	if k.MaxMessageBytes > math.MaxInt32 {
		at.fail("max_message_bytes", "is more than Kafka allows", "use less than 2GiB")
	}
	keyword(at, "start", &k.Start, Earliest, Latest)
	keyword(at, "partitioner", &k.Partitioner,
		mapping.Murmur2, mapping.SourcePartition, mapping.CRC32, mapping.FNV1a, mapping.JavaHash, mapping.LiteSHA256)
	keyword(at, "key", &k.Key, mapping.KeyFromOrderingKey, mapping.KeyFromOrderingKeyOrEmpty, mapping.KeyFromAttribute, mapping.KeyNone)
	keyword(at, "partition_by", &k.PartitionBy, mapping.ByKey, mapping.ByKeyOnly, mapping.ByOrderingKey)
	keyword(at, "attributes", &k.Attributes, mapping.AsHeaders, mapping.AsOtherHeaders, mapping.AsFields)
	keyword(at, "key_format", &k.KeyFormat, mapping.FormatBytes, mapping.FormatJSON, mapping.FormatJSONEnvelope)
	keyword(at, "value_format", &k.ValueFormat, mapping.FormatBytes, mapping.FormatJSON, mapping.FormatJSONEnvelope)
	if strings.HasPrefix(k.OrderingKeyAttribute, "ferry_") {
		at.fail("ordering_key_attribute", "names that start with ferry_ are the bridge's own", "choose another, such as orderingKey")
	}
	if k.KeyAttribute != "" && k.Key != mapping.KeyFromAttribute {
		at.fail("key", fmt.Sprintf("%s contradicts key_attribute", k.Key), "remove one of the two")
	}
}

func (r Retry) checkSettings(at section) {
	requirePositive(at, "initial_backoff", r.InitialBackoff)
	requirePositive(at, "max_backoff", r.MaxBackoff)
	if r.InitialBackoff > r.MaxBackoff && !at.failed("max_backoff") {
		key := "initial_backoff"
		if !at.has(key) {
			key = "max_backoff"
		}
		at.fail(key, fmt.Sprintf("the first wait, %v, is longer than the longest, %v", r.InitialBackoff, r.MaxBackoff),
			"lower initial_backoff or raise max_backoff")
	}
}

func (d DeadLetter) checkSettings(at section) {
	switch {
	case d.KafkaTopic != "" && d.PubSubTopic != "":
		at.fail("pubsub_topic", "kafka_topic is set too", "keep one dead-letter topic")
	case d.Halt && d.KafkaTopic+d.PubSubTopic != "":
		at.fail("halt", "contradicts the dead-letter topic beside it", "remove one of the two")
	}
	if d.KafkaTopic != "" && checkPlaceholder(at, "kafka_topic", d.KafkaTopic) && !isKafkaName(expand(d.KafkaTopic, "t")) {
		at.fail("kafka_topic", quote(d.KafkaTopic)+" is not a name that Kafka allows", kafkaNameRule)
	}
	checkPubSubName(at, "pubsub_topic", d.PubSubTopic, topicsCollection)
	checkPubSubName(at, "subscription", d.Subscription, subscriptionsCollection)
	requirePositive(at, "max_attempts", d.MaxAttempts)
	requirePositive(at, "breaker", d.Breaker)
}

// chosenTopicKeys returns those of topicKeys that have a value. A sound route has exactly one.
func (r *Route) chosenTopicKeys() (chosen []string) {
	for i, set := range []bool{r.Kafka.Topic != "", len(r.Kafka.Topics) > 0, r.Kafka.TopicPattern != ""} {
		if set {
			chosen = append(chosen, topicKeys[i])
		}
	}
	return chosen
}

// checkEnds checks that a route has what its direction needs.
func (r *Route) checkEnds(at section) {
	switch chosen := r.chosenTopicKeys(); {
	case len(chosen) > 1:
		at.fail(chosen[1], chosen[0]+" is set too", "keep one of topic, topics and topic_pattern")
	case len(chosen) == 0 && !slices.ContainsFunc(topicKeys, at.failed):
		at.fail("kafka.topic", "is missing", "set topic, topics or topic_pattern under the route's kafka")
	}
	if r.Kafka.Key == mapping.KeyFromAttribute && r.Kafka.KeyAttribute == "" {
		at.fail("kafka.key_attribute", "is missing", "name the attribute that holds the key")
	}
	if r.Publishes() && r.PubSub.Topic == "" {
		at.fail("pubsub.topic", "is missing", `name the Pub/Sub topic, or write "{topic}" to keep the Kafka name`)
	}
	if r.Receives() {
		r.checkSubscription(at)
		r.checkShape(at)
	}
	if r.DeadLetter.Subscription != "" && r.DeadLetter.PubSubTopic == "" && !at.failed("dead_letter.pubsub_topic") {
		at.warn("dead_letter.subscription", "has no effect without pubsub_topic", "remove it, or name a Pub/Sub dead-letter topic")
	}
	r.warnOfIdleKeys(at)
}

func (r *Route) checkSubscription(at section) {
	const key = "pubsub.subscription"
	several := len(r.Kafka.Topics) > 1 || r.Kafka.TopicPattern != ""
	switch {
	case r.PubSub.Subscription == "":
		at.fail(key, "is missing", "name a subscription that only the bridge reads")
	case several && !isTemplate(r.PubSub.Subscription):
		at.fail(key, "one subscription cannot feed several Kafka topics, as each would get only some of its messages",
			`put {topic} in the name, as in "{topic}-ferry"`)
	case several && r.PubSub.Topic != "" && !isTemplate(r.PubSub.Topic):
		at.warn("pubsub.topic", "every message on this one topic is copied into each of the route's Kafka topics",
			"put {topic} in the name unless you mean that")
	}
}

func (r *Route) checkShape(at section) {
	if r.Kafka.Attributes == mapping.AsFields && r.Kafka.ValueFormat == mapping.FormatBytes {
		at.fail("kafka.attributes", "fields need a value in JSON", "set kafka.value_format to json or json-envelope")
	}
	if r.Kafka.Shape().Reshapes() && r.Schema.Encoding != "" {
		at.fail("schema.encoding", "cannot be combined with kafka.attributes, ordering_key_attribute, key_format or value_format",
			"remove the schema, or those keys")
	}
}

// warnOfIdleKeys points out keys that the route writes itself and does not use, which often means a wrong direction.
func (r *Route) warnOfIdleKeys(at section) {
	if r.Direction == ToPubSub {
		at.warnIfWritten("on a to-pubsub route", "set direction: both",
			"pubsub.subscription", "kafka.partitioner", "kafka.key", "kafka.key_attribute", "kafka.partitions",
			"kafka.partition_by", "kafka.partition_limit", "kafka.timestamp_attribute", "kafka.lite_event_time", "kafka.retention",
			"kafka.attributes", "kafka.ordering_key_attribute", "kafka.key_format", "kafka.value_format")
	}
	if r.Direction == ToKafka {
		at.warnIfWritten("on a to-kafka route", "set direction: both",
			"kafka.group", "kafka.start", "pubsub.omit_metadata", "pubsub.omit_headers")
	}
	if r.Ordering != mapping.OrderByLanes && !at.failed("ordering") {
		at.warnIfWritten("with ordering: "+string(r.Ordering), "set ordering: lanes", "lanes")
	}
}

func (c *Config) checkGroups(top section) {
	migrating := c.migratingGroups()
	for route, at := range items(top, "routes", c.Routes) {
		if group := route.Kafka.Group; group != "" && route.Publishes() && migrating[group] {
			at.fail("kafka.group", quote(group)+" is also listed under consumers, and the bridge would take that application's partitions",
				"give the bridge a group of its own, or remove the key to get one")
		}
	}
}

func (c *Config) checkEndpointKeepsOrder(top section) {
	if os.Getenv("PUBSUB_EMULATOR_HOST") != "" || !strings.HasPrefix(strings.ToLower(c.PubSub.Endpoint), globalPubSubHost+":") {
		return
	}
	for i := range c.Routes {
		if route := &c.Routes[i]; route.Publishes() && !route.Retired && route.Ordering != mapping.OrderNone {
			top.warn("pubsub.endpoint",
				fmt.Sprintf("route %q is ordered, but Pub/Sub keeps order only within a region, and the global endpoint may use several", route.Name),
				"use a regional endpoint, such as us-east1-pubsub.googleapis.com:443")
			return
		}
	}
}
