package acl

import (
	"fmt"
	"strings"

	"github.com/topicferry/topicferry/config"
)

// anyHostByPrincipal has a key for each of the principals, and for everyone if there is one.
func anyHostByPrincipal(principals []config.Principal) map[string]bool {
	anyHost := map[string]bool{}
	for _, principal := range principals {
		for _, name := range []string{principal.Kafka, everyone} {
			anyHost[name] = anyHost[name] || principal.AnyHost
		}
	}
	return anyHost
}

// noteTopics marks the entries that cover a topic of the config. A later note replaces an earlier one.
func (t *translation) noteTopics() {
	note := func(topic, reason string) {
		for _, entries := range t.kafka.entriesOf(resource{Topic, topic}) {
			for _, entry := range entries {
				entry.inConfig, entry.topicReason = true, reason
			}
		}
	}
	for _, link := range t.cfg.Links(t.topics.Names) {
		if link.DeadLetterKafkaTopic != "" {
			note(link.DeadLetterKafkaTopic, "dead letters stay in this Kafka topic, where the ACL still applies")
		}
		if link.Refused != nil {
			note(link.KafkaTopic, fmt.Sprintf("the topic's route cannot run: %v", link.Refused))
		}
	}
	for _, link := range t.layout.links {
		note(link.KafkaTopic, "")
	}
}

// whyUnmapped says why an entry gave no binding.
func (t *translation) whyUnmapped(entry *trackedEntry, anyHosts map[string]bool) string {
	anyHost, known := anyHosts[entry.Principal]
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
	case entry.topicReason != "":
		return entry.topicReason
	case entry.inConfig && entry.Operation == Read:
		return "the topic's route lists no consumers, and READ maps only to a group's own subscription"
	case entry.inConfig:
		return "the topic's route has no pubsub.topic to grant it on"
	case t.topics.Unknown && len(patternRoutes(t.cfg)) > 0:
		return "no route names such a topic, and routes with a pattern are not evaluated offline"
	default:
		return "no route carries such a topic"
	}
}
