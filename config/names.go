package config

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/topicferry/topicferry/mapping"
)

const (
	placeholder             = "{topic}"
	topicsCollection        = "topics"
	subscriptionsCollection = "subscriptions"

	maxKafkaNameLength = 249
	kafkaNameRule      = "use 1 to 249 ASCII letters, digits, dots, dashes and underscores"
)

// TopicName returns the full resource name of a short or full topic name, with kafkaTopic in place of {topic}.
// A filled-in name that Pub/Sub forbids goes through mapping.PubSubName. An empty name stays empty.
func (p *PubSub) TopicName(name, kafkaTopic string) string {
	return p.resourceName(topicsCollection, name, kafkaTopic)
}

// SubscriptionName is TopicName for a subscription.
func (p *PubSub) SubscriptionName(name, kafkaTopic string) string {
	return p.resourceName(subscriptionsCollection, name, kafkaTopic)
}

func (p *PubSub) resourceName(collection, name, kafkaTopic string) string {
	if name == "" {
		return ""
	}
	parent, id := path.Split(name)
	if parent == "" {
		parent = "projects/" + p.Project + "/" + collection + "/"
	}
	if isTemplate(id) {
		id = mapping.PubSubName(expand(id, kafkaTopic))
	}
	return parent + id
}

func isTemplate(name string) bool { return strings.Contains(name, placeholder) }

func expand(template, kafkaTopic string) string {
	return strings.ReplaceAll(template, placeholder, kafkaTopic)
}

var kafkaNameCharacters = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

func isKafkaName(name string) bool {
	return len(name) <= maxKafkaNameLength && name != "." && name != ".." && kafkaNameCharacters.MatchString(name)
}

func checkKafkaTopic(at section, key, name string) {
	if isKafkaName(name) {
		return
	}
	cure := kafkaNameRule
	switch {
	case strings.Contains(name, ","):
		cure = "list several topics as in topics: [first, second]"
	case strings.ContainsAny(name, "*|"):
		cure = "put a regular expression in topic_pattern"
	}
	at.fail(key, quote(name)+" is not a name that Kafka allows", cure)
}

// checkPlaceholder reports whether name is fixed, or has one {topic} and nothing else that looks like a placeholder.
func checkPlaceholder(at section, key, name string) bool {
	rest := expand(name, "")
	switch {
	case strings.ContainsAny(rest, "{}$<>*") || strings.Contains(rest, "%s") || strings.Contains(rest, "%(topic)"):
		at.fail(key, quote(name)+" has an unknown placeholder", `the only one is {topic}, as in "{topic}-copy"; variables are not expanded`)
	case strings.Count(name, placeholder) > 1:
		at.fail(key, quote(name)+" has {topic} more than once", "keep one")
	default:
		return true
	}
	return false
}

// checkPubSubName accepts an empty name. A forbidden name that the user wrote out is refused rather than mapped,
// since the resource that they mean cannot exist.
func checkPubSubName(at section, key, name, collection string) {
	if name == "" || !checkPlaceholder(at, key, name) {
		return
	}
	parent, id := path.Split(name)
	if parent != "" {
		project, isFull := strings.CutPrefix(parent, "projects/")
		project, inCollection := strings.CutSuffix(project, "/"+collection+"/")
		if !isFull || !inCollection || !projectID.MatchString(project) {
			at.fail(key, quote(name)+" is neither a short nor a full name", fmt.Sprintf("write NAME or projects/PROJECT/%s/NAME", collection))
			return
		}
	}
	if sample := expand(id, "abc"); mapping.PubSubName(sample) != sample {
		at.fail(key, quote(id)+" is not a name that Pub/Sub allows",
			"use 3 to 255 letters, digits and -_.~+%, starting with a letter and not with goog; in a route, {topic} maps any Kafka name")
	}
}
