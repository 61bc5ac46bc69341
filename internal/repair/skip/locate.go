package skip

import (
	"slices"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem"
)

// Locate sets the move's group and topic from a route's link. The topic may be left out if the route has only one.
func (m *Move) Locate(cfg *config.Config, route string) error {
	if !slices.ContainsFunc(cfg.Routes, func(r config.Route) bool { return r.Name == route && r.Publishes() }) {
		return problem.New(problem.Invalid,
			"route %s reads no Kafka partition; to pass a refused message, give it a dead_letter topic", route)
	}
	links := slices.DeleteFunc(cfg.Links([]string{m.Topic}), func(l config.Link) bool {
		return l.Route.Name != route || l.KafkaTopic == "" || m.Topic != "" && l.KafkaTopic != m.Topic
	})
	switch {
	case len(links) == 1:
		m.Topic, m.Group = links[0].KafkaTopic, links[0].Group
		return nil
	case m.Topic == "":
		return problem.New(problem.Invalid, "route %s reads several topics; name one with --topic", route)
	default:
		return problem.New(problem.Invalid, "route %s does not read topic %q", route, m.Topic)
	}
}
