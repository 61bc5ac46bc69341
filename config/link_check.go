package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/problem"
)

// A stand-in takes the place of whichever topic a pattern finds. No Kafka topic has a tilde in its name,
// so what collides for a stand-in collides for every topic.
const standInFormat = "any~%d~topic"

var standIn = regexp.MustCompile(`any~\d+~topic`)

// checkLinks reports the collisions that need no cluster to be seen, among the routes whose names are sound.
func (c *Config) checkLinks(top section) {
	broken := map[string]bool{}
	for key := range top.report.failed {
		if route, setting, ok := strings.Cut(key, "]."); ok && shapesLinks(setting) {
			broken[route+"]"] = true
		}
	}
	places := map[*Route]section{}
	standIns := map[string]string{}
	var links []Link
	var named []string
	for i := range c.Routes {
		route, at := &c.Routes[i], top.in(itemKey("routes", i))
		if broken[at.path] || at.failed("") {
			continue
		}
		places[route] = at
		for _, topic := range route.namedTopics() {
			links, named = append(links, c.link(route, topic)), append(named, topic)
		}
		if pattern := route.Kafka.TopicPattern; pattern != "" {
			if standIns[pattern] == "" {
				standIns[pattern] = fmt.Sprintf(standInFormat, i)
			}
			links = append(links, c.link(route, standIns[pattern]))
		}
	}
	c.refuseCollisions(links)
	reportRefusals(SeverityError, links, places)

	// A pattern that also finds a topic which another route names gives way to that route, so this only warns.
	if top.report.errors == 0 && len(standIns) > 0 {
		reportRefusals(SeverityWarning, c.Links(named), places)
	}
}

func reportRefusals(severity Severity, links []Link, places map[*Route]section) {
	for _, link := range links {
		if refused := problem.As(link.Refused); refused != nil {
			at := places[link.Route]
			message := standIn.ReplaceAllLiteralString(refused.Cause, placeholder)
			at.report.add(severity, at.report.locate(joinKey(at.path, link.refusedKey)), message, refused.Cure)
		}
	}
}

// shapesLinks reports whether an error in a route's setting makes its links meaningless.
func shapesLinks(setting string) bool {
	prefixes := []string{
		"direction", "kafka.topic", "kafka.group", "pubsub", "consumers",
		"dead_letter.kafka_topic", "dead_letter.pubsub_topic", "dead_letter.subscription",
	}
	return setting == "kafka" || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(setting, prefix) })
}
