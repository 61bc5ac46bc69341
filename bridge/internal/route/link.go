package route

import (
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
)

// A Link is one direction of an env.Link.
type Link struct {
	env.Link
	// Owner is its route in that direction.
	Owner *Route
}

// Config is the link as the config alone has it.
func (l Link) Config() config.Link { return l.Link.Link }

// Same reports whether two links are of one route and one incarnation of a topic, with as many partitions.
func (l Link) Same(other Link) bool {
	return l.Owner == other.Owner && l.KafkaTopic == other.KafkaTopic && l.TopicID == other.TopicID && l.Partitions == other.Partitions
}
