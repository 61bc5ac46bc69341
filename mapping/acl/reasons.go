package acl

import (
	"fmt"
	"strings"
)

// An explainer says why an entry gave no binding.
type explainer struct {
	*translation
	// anyHost has a key for each principal of the config, and for everyone if there is one.
	anyHost map[string]bool
	// places says, for an entry that covers a topic of the config, why no binding may depend on that.
	places map[*trackedEntry]string
}

func (t *translation) explainer() explainer {
	e := explainer{translation: t, anyHost: map[string]bool{}, places: map[*trackedEntry]string{}}
	for _, principal := range t.cfg.Principals {
		for _, name := range []string{principal.Kafka, everyone} {
			e.anyHost[name] = e.anyHost[name] || principal.AnyHost
		}
	}
	// A later note replaces an earlier one.
	for _, link := range t.cfg.Links(t.topics.Names) {
		if link.DeadLetterKafkaTopic != "" {
			e.note(link.DeadLetterKafkaTopic, "dead letters stay in this Kafka topic, where the ACL still applies")
		}
		if link.Refused != nil {
			e.note(link.KafkaTopic, fmt.Sprintf("the topic's route cannot run: %v", link.Refused))
		}
	}
	for _, link := range t.layout.links {
		e.note(link.KafkaTopic, "")
	}
	return e
}

func (e explainer) note(topic, reason string) {
	for _, entries := range e.kafka.entriesOf(resource{Topic, topic}) {
		for _, entry := range entries {
			e.places[entry] = reason
		}
	}
}

func (e explainer) reason(entry *trackedEntry) string {
	anyHost, known := e.anyHost[entry.Principal]
	kind := strings.ToLower(strings.ReplaceAll(string(entry.ResourceType), "_", " "))
	switch {
	case entry.reason != "":
		return entry.reason
	case entry.Permission != Allow:
		return "a topic or subscription has no deny rules, and there is no binding that this one takes away"
	case entry.ResourceType != Topic && entry.ResourceType != Group:
		return fmt.Sprintf("Pub/Sub has nothing like a right on a %s", kind)
	case entry.Operation != All && entry.Operation != Read && (entry.Operation != Write || entry.ResourceType != Topic):
		return fmt.Sprintf("no Pub/Sub role is as narrow as %s on a %s", entry.Operation, kind)
	case entry.Principal == anonymous:
		return anonymous + " is whoever has not logged in, and no Google identity stands for that"
	case !known && entry.Principal == everyone:
		return everyone + " goes only to the config's principals, and there are none"
	case !known:
		return "the principal has no Google identity; add it to principals"
	case entry.Host != Wildcard && !anyHost:
		return "it holds for one host and a binding works from anywhere; set any_host: true on the principal to accept that"
	case entry.ResourceType == Group:
		return "no route that was evaluated lists such a group under consumers, so it has no subscription"
	default:
		return e.topicReason(entry)
	}
}

func (e explainer) topicReason(entry *trackedEntry) string {
	reason, inConfig := e.places[entry]
	switch {
	case reason != "":
		return reason
	case inConfig && entry.Operation == Read:
		return "the topic's route lists no consumers, and READ maps only to a group's own subscription"
	case inConfig:
		return "the topic's route has no pubsub.topic to grant it on"
	case e.topics.Unknown && len(patternRoutes(e.cfg)) > 0:
		return "no route names such a topic, and routes with a pattern are not evaluated offline"
	default:
		return "no route carries such a topic"
	}
}
