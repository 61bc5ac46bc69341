package config

import (
	"testing"
	"time"
)

func withConsumer(settings string) string {
	return withRoutes(ordersRoute + ", consumers: [{group: g, subscription: sub, " + settings + "}]")
}

func TestSubscriptionMistakes(t *testing.T) {
	const push = "push: {endpoint: 'https://a.example'}"
	var mistakes []mistake
	for _, m := range []struct{ settings, key, says string }{
		{`filter: "attributes.a = 1"`, "filter", "double quotes"},
		{"ack_deadline: 5s", "ack_deadline", "10s to 600s"},
		{"ack_deadline: 10.5s", "ack_deadline", "whole number"},
		{"retention: 32d", "retention", "10m to 31d"},
		{"retention: 0", "retention", "10m to 31d"},
		{"expire_after: 2d", "expire_after", "at least the subscription's retention"},
		{"retry: {initial_backoff: 1m, max_backoff: 1s}", "retry.initial_backoff", "up to max_backoff"},
		{"dead_letter: {max_attempts: 10}", "dead_letter.pubsub_topic", "is missing"},
		{"dead_letter: {pubsub_topic: dead, max_attempts: 4}", "dead_letter.max_attempts", "5 to 100"},
		{"dead_letter: {pubsub_topic: google}", "dead_letter.pubsub_topic", "not with goog"},
		{"push: {endpoint: 'http://a.example'}", "push.endpoint", "HTTPS"},
		{"push: {endpoint: 'https://a.example', audience: a}", "push.service_account", "is missing"},
		{"push: {endpoint: 'https://a.example', service_account: 'serviceAccount:a@b.c'}", "push.service_account", "email address"},
		{"push: {endpoint: 'https://a.example', write_metadata: true}", "push.write_metadata", "unwrapped"},
		{push + ", exactly_once: true", "exactly_once", "pulled"},
		{push + ", bigquery: {table: a.b.c}", "bigquery", "push is set too"},
		{"bigquery: {table: b.c}", "bigquery.table", "PROJECT.DATASET.TABLE"},
		{"bigquery: {table: a.b.c, use_topic_schema: true, use_table_schema: true}", "bigquery.use_table_schema", "keep one"},
		{"cloud_storage: {bucket: 'gs://abc'}", "cloud_storage.bucket", "without gs://"},
		{"cloud_storage: {bucket: abc, write_metadata: true}", "cloud_storage.format", "avro"},
		{"cloud_storage: {bucket: abc, max_duration: 11m}", "cloud_storage.max_duration", "1m to 10m"},
		{"cloud_storage: {bucket: abc}, ack_deadline: 1m", "ack_deadline", "shorter than"},
	} {
		mistakes = append(mistakes, mistake{m.settings, withConsumer(m.settings), 4, "routes[0].consumers[0]." + m.key, m.says})
	}
	expectErrors(t, append(mistakes,
		mistake{"topic retention", withRoutes("name: r, direction: to-pubsub, kafka: {topics: [a]}, pubsub: {retention: 1m}"), 4, "routes[0].pubsub.retention", "0 for none"},
		mistake{"one subscription for two topics", withRoutes("name: r, direction: to-pubsub, kafka: {topics: [a, b]}, consumers: [{group: g, subscription: sub}]"),
			4, "routes[0].consumers[0].subscription", "put {topic}"},
		mistake{"inherited consumer", withRoutes(ordersRoute) + "defaults: {consumers: [{group: g, subscription: sub, ack_deadline: 1s}]}",
			5, "defaults.consumers[0].ack_deadline", "10s to 600s"},
		mistake{"dead letters in the consumer's own subscription", withConsumer("dead_letter: {pubsub_topic: dead, subscription: sub}"),
			4, "routes[0].consumers", "both consumer group g"},
		mistake{"two dead-letter topics, one subscription", withRoutes(ordersRoute + ", dead_letter: {pubsub_topic: dead}, " +
			"consumers: [{group: g, subscription: sub, dead_letter: {pubsub_topic: failed, subscription: dead}}]"),
			4, "routes[0].dead_letter.subscription", "the dead letters in projects/p/topics/failed"},
		mistake{"topic twice", head + "topics: [{name: abc}, {name: projects/p/topics/abc}]", 3, "topics[1].name", "also declared"},
		mistake{"template without a route", head + "topics: [{name: abc, subscriptions: [{name: '{topic}-a'}]}]", 3, "topics[0].subscriptions[0].name", "no Kafka topic"},
	))
}

func TestConsumersMayShareADeadLetterTopic(t *testing.T) {
	parsed(t, withRoutes("name: r, direction: to-pubsub, kafka: {topics: [a, b]}, dead_letter: {pubsub_topic: dead}, consumers: ["+
		"{group: g, subscription: '{topic}-g', dead_letter: {pubsub_topic: dead}}, "+
		"{group: h, subscription: '{topic}-h', dead_letter: {pubsub_topic: '{topic}-dead'}}]"))
}

func TestOnlyAFileOfTopicsNeedsNoBrokers(t *testing.T) {
	const project, topics = "pubsub: {project: p}\n", "topics: [{name: abc}]\n"
	parsed(t, project+topics)
	expectErrors(t, []mistake{
		{"nothing", project, 1, "kafka.brokers", "is missing"},
		{"a route", project + topics + "routes: [{" + ordersRoute + "}]", 1, "kafka.brokers", "is missing"},
		{"a principal", project + topics + "principals: [{kafka: 'User:a', iam: 'user:a@example.com'}]", 1, "kafka.brokers", "is missing"},
	})
}

func TestSubscriptionDefaultsAreThoseOfPubSub(t *testing.T) {
	settings := func(text string) SubscriptionSettings {
		return parsed(t, withConsumer(text)).Routes[0].Consumers[0].SubscriptionSettings
	}
	for text, want := range map[string]time.Duration{
		"retain_acked: true": 10 * time.Second, "exactly_once: true": time.Minute, "cloud_storage: {bucket: abc}": 5 * time.Minute,
	} {
		if got := settings(text).AckDeadline; got != want {
			t.Errorf("with %s, the ack deadline is %v", text, got)
		}
	}
	got := settings("retention: 1.5d, retry: {initial_backoff: 0}, dead_letter: {pubsub_topic: projects/q/topics/dead}, bigquery: {table: 'example.com:p:d.t'}")
	if *got.Retention != 36*time.Hour || *got.Retry.InitialBackoff != 0 || *got.Retry.MaxBackoff != 10*time.Minute ||
		got.DeadLetter.Subscription != "dead" || got.DeadLetter.MaxAttempts != 5 || got.BigQuery.Table != "example.com:p.d.t" {
		t.Errorf("got %+v", got)
	}
}

func TestRetentionTellsNoneFromUnset(t *testing.T) {
	t.Setenv("TOPICFERRY_DEFAULTS_PUBSUB_RETENTION", "3d")
	text := withRoutes(ordersRoute, "name: s, direction: to-pubsub, kafka: {topics: [b]}, pubsub: {retention: 0}")
	cfg, err := loadText(t, text)
	if err != nil {
		t.Fatal(err)
	}
	if inherited, none := *cfg.Routes[0].PubSub.Retention, *cfg.Routes[1].PubSub.Retention; inherited != 3*24*time.Hour || none != 0 {
		t.Errorf("got %v and %v", inherited, none)
	}
	if unset := parsed(t, text).Routes[0].PubSub.Retention; unset != nil {
		t.Errorf("got %v", *unset)
	}
}
