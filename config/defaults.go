package config

import (
	"reflect"
	"slices"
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
	"defaults.retry.initial_backoff":    100 * time.Millisecond,
	"defaults.retry.max_backoff":        30 * time.Second,
	"defaults.dead_letter.max_attempts": 5,
	"defaults.dead_letter.breaker":      10,
}

// inheritDefaults gives each route the settings that it does not write itself. Viper's defaults do not reach into lists.
func (c *Config) inheritDefaults(top section) {
	defaults := top.in("defaults")
	c.Defaults.implyKeySource(defaults)
	leaves := leafFields(reflect.TypeFor[Route]())
	for route, at := range items(top, "routes", c.Routes) {
		route.implyKeySource(at)
		own := route.replacedDefaults(at)
		for _, leaf := range leaves {
			if at.has(leaf.key) || slices.Contains(own, leaf.key) {
				continue
			}
			reflect.ValueOf(route).Elem().FieldByIndex(leaf.index).Set(reflect.ValueOf(c.Defaults).FieldByIndex(leaf.index))
			from, to := joinKey(defaults.path, leaf.key), joinKey(at.path, leaf.key)
			if defaults.has(leaf.key) {
				top.report.origins[to] = top.report.origins[from]
			}
			if defaults.failed(leaf.key) {
				top.report.failed[to] = true
			}
		}
	}
}

func (r *Route) implyKeySource(at section) {
	if r.Kafka.KeyAttribute != "" && !at.has("kafka.key") {
		r.Kafka.Key = mapping.KeyFromAttribute
	}
}

// replacedDefaults lists the keys that a route does not inherit because it has chosen an alternative to them.
func (r *Route) replacedDefaults(at section) []string {
	replaced := []string{"name"}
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
