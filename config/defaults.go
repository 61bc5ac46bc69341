package config

import (
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/topicferry/topicferry/mapping"
)

const (
	defaultStateTopic = "_topicferry"
	globalPubSubHost  = "pubsub.googleapis.com"
)

var builtInDefaults = settings{
	"kafka.state_topic":      defaultStateTopic,
	"kafka.session_timeout":  45 * time.Second,
	"kafka.refresh_interval": 10 * time.Second,
	"kafka.compression":      "none",
	"pubsub.endpoint":        globalPubSubHost + ":443",
	"pubsub.compression":     "none",
	"pubsub.ack_deadline":    30 * time.Second,
	"http.listen":            "127.0.0.1:9464",
	"log.level":              "info",
	"log.format":             "auto",
	"drain_timeout":          15 * time.Second,

	"defaults.kafka.start":              Earliest,
	"defaults.kafka.partitioner":        mapping.Murmur2,
	"defaults.kafka.key":                mapping.KeyFromOrderingKey,
	"defaults.kafka.partition_by":       mapping.ByKey,
	"defaults.kafka.attributes":         mapping.AsHeaders,
	"defaults.kafka.key_format":         mapping.FormatBytes,
	"defaults.kafka.value_format":       mapping.FormatBytes,
	"defaults.pubsub.delivery":          Streaming,
	"defaults.ordering":                 mapping.OrderByKey,
	"defaults.lanes":                    16,
	"defaults.linger":                   DefaultLinger,
	"defaults.retry.initial_backoff":    100 * time.Millisecond,
	"defaults.retry.max_backoff":        30 * time.Second,
	"defaults.dead_letter.max_attempts": 5,
	"defaults.dead_letter.breaker":      10,
}

// inheritDefaults gives each route the settings that it does not write itself, and checks the defaults.
// Viper's defaults do not reach into lists.
func (c *Config) inheritDefaults(top section, files []fileDefaults) {
	shared := top.in("defaults")
	c.Defaults.implyKeySource(shared)
	for i := range files {
		file := &files[i]
		at := top.in(file.path)
		file.giveWayToVariables(at, &c.Defaults, shared)
		file.defaults.inherit(at, &c.Defaults, shared)
	}
	c.files = map[string]string{}
	for route, at := range items(top, "routes", c.Routes) {
		from, fromAt := &c.Defaults, shared
		file := top.report.origins[at.path].file
		c.files[route.Name] = file
		if i := slices.IndexFunc(files, func(f fileDefaults) bool { return f.file == file }); i >= 0 {
			from, fromAt = &files[i].defaults, top.in(files[i].path)
		}
		route.inherit(at, from, fromAt)
		for consumer, item := range items(at, "consumers", route.Consumers) {
			consumer.inherit(item, &route.ConsumerDefaults, at.in("consumer_defaults"))
		}
	}
	c.Defaults.checkAsDefaults(shared)
	if len(c.Routes) == 0 { // Otherwise each route checks them, with its consumer_defaults.
		c.Defaults.checkConsumers(shared)
	}
	for i := range files {
		files[i].defaults.checkAsDefaults(top.in(files[i].path))
	}
}

func (r *Route) checkAsDefaults(at section) {
	if at.has("name") {
		at.fail("name", "routes cannot share a name", "name each route itself")
	}
	if at.has("retired") {
		at.fail("retired", "would also retire the next route that is added", "remove it; topicferry retire marks each route itself")
	}
	r.checkSettings(at)
}

// giveWayToVariables keeps the rule that a variable wins over what a file says under defaults.
func (f *fileDefaults) giveWayToVariables(at section, shared *Route, from section) {
	for _, leaf := range routeLeaves {
		if at.report.origins[joinKey(from.path, leaf.key)].variable != "" {
			delete(at.report.origins, joinKey(at.path, leaf.key))
			copyUnwritten(&f.defaults, at, shared, from, []field{leaf}, nil)
		}
	}
}

var (
	routeLeaves        = leafFields(reflect.TypeFor[Route]())
	consumerLeaves     = leafFields(reflect.TypeFor[Consumer]())
	subscriptionLeaves = leafFields(reflect.TypeFor[SubscriptionSettings]())
)

func (r *Route) inherit(at section, defaults *Route, from section) {
	r.implyKeySource(at)
	ownConsumers := at.has("consumers")
	copyUnwritten(r, at, defaults, from, routeLeaves, r.replacedDefaults(at))
	r.Labels = defaults.Labels.With(r.Labels)
	if ownConsumers || len(defaults.Consumers) == 0 {
		return
	}
	// A copy, since each route fills in its own consumer_defaults.
	r.Consumers = make([]Consumer, len(defaults.Consumers))
	for i := range r.Consumers {
		key := itemKey("consumers", i)
		inheritPlace(at, from, key)
		copyUnwritten(&r.Consumers[i], at.in(key), &defaults.Consumers[i], from.in(key), consumerLeaves, nil)
	}
}

// subscriptionPlaceholder lets one default give each consumer a dead-letter topic of its own.
const subscriptionPlaceholder = "{subscription}"

func (c *Consumer) inherit(at section, defaults *SubscriptionSettings, from section) {
	copyUnwritten(&c.SubscriptionSettings, at, defaults, from, subscriptionLeaves, c.replacedDefaults(at))
	for _, name := range []*string{&c.DeadLetter.PubSubTopic, &c.DeadLetter.Subscription} {
		*name = strings.ReplaceAll(*name, subscriptionPlaceholder, path.Base(c.Subscription))
	}
}

// replacedDefaults lists the keys and sections that a consumer does not inherit, as it has chosen an alternative to them.
func (c *Consumer) replacedDefaults(at section) (replaced []string) {
	if slices.ContainsFunc([]string{"push.endpoint", "bigquery.table", "cloud_storage.bucket"}, at.has) {
		replaced = append(replaced, "exactly_once")
		// A consumer that names only its own endpoint, table or bucket still takes the defaults beside that key.
		for delivery, chosen := range map[string]string{"push": c.Push.Endpoint, "bigquery": c.BigQuery.Table, "cloud_storage": c.CloudStorage.Bucket} {
			if chosen == "" {
				replaced = append(replaced, delivery)
			}
		}
	}
	if c.CloudStorage.Bucket != "" { // Its deadline follows from how long a file stays open.
		replaced = append(replaced, "ack_deadline")
	}
	switch {
	case !at.has("dead_letter.pubsub_topic"):
	case c.DeadLetter.PubSubTopic == "":
		replaced = append(replaced, "dead_letter")
	default:
		replaced = append(replaced, "dead_letter.subscription")
	}
	return replaced
}

// copyUnwritten copies each leaf that at does not have, unless it or its section is replaced.
func copyUnwritten[T any](target *T, at section, defaults *T, from section, leaves []field, replaced []string) {
	for _, leaf := range leaves {
		if at.has(leaf.key) || slices.Contains(replaced, leaf.key) || slices.Contains(replaced, parentKey(leaf.key)) {
			continue
		}
		reflect.ValueOf(target).Elem().FieldByIndex(leaf.index).Set(reflect.ValueOf(defaults).Elem().FieldByIndex(leaf.index))
		inheritPlace(at, from, leaf.key)
	}
}

// inheritPlace lets a problem with an inherited setting point to where that is written.
func inheritPlace(at, from section, key string) {
	if place, ok := at.report.origins[joinKey(from.path, key)]; ok {
		place.inherited = true
		at.report.origins[joinKey(at.path, key)] = place
	}
	if from.failed(key) {
		at.report.failed[joinKey(at.path, key)] = true
	}
}

func (r *Route) implyKeySource(at section) {
	if r.Kafka.KeyAttribute != "" && !at.has("kafka.key") {
		r.Kafka.Key = mapping.KeyFromAttribute
	}
}

// replacedDefaults lists the keys that a route does not inherit because it has chosen an alternative to them.
func (r *Route) replacedDefaults(at section) []string {
	replaced := []string{"name", "retired"}
	if slices.ContainsFunc(topicKeys, at.has) {
		replaced = append(replaced, topicKeys...)
	}
	if at.has("dead_letter.kafka_topic") || at.has("dead_letter.pubsub_topic") || r.DeadLetter.Halt {
		replaced = append(replaced, "dead_letter.kafka_topic", "dead_letter.pubsub_topic", "dead_letter.subscription", "dead_letter.halt")
	}
	if r.Kafka.KeyAttribute != "" {
		replaced = append(replaced, "kafka.key")
	}
	if at.has("kafka.key") && bareWord(string(r.Kafka.Key)) != string(mapping.KeyFromAttribute) {
		replaced = append(replaced, "kafka.key_attribute")
	}
	return replaced
}
