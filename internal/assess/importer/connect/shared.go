package connect

import (
	"cmp"

	"github.com/topicferry/topicferry/internal/assess/importer"
)

// The keys of the connection that a connector may give.
const (
	brokersKey     = "kafka.brokers"
	endpointKey    = "pubsub.endpoint"
	credentialsKey = "pubsub.credentials_file"
)

// shared is what all routes of a config have in common.
type shared struct {
	importer.Connection
	brokerList string
	gzip       bool
	// workersLogin says that PropertiesFile is the worker's own.
	workersLogin bool
	// origins holds the property that gave each of those keys.
	origins map[string]*property
}

// claim sets a key of the connection from a property, unless a flag, a variable or another connector has set it.
func (s *shared) claim(field *string, key string, from *property, value string) {
	switch first := s.origins[key]; {
	case value == "":
	case *field == "" || *field == value:
		*field, s.origins[key] = value, cmp.Or(first, from)
		from.translate(key)
	case first == nil:
		from.drop("a flag or a variable gives " + key)
	default:
		from.refuse("differs from "+first.Place.String()+", and a config has one "+key, "import the connectors into two configs with --connector")
	}
}

// warnOfSharedKeys warns where a connector left a key of the connection at its default, and will get another's value.
func (im *importRun) warnOfSharedKeys() {
	for _, c := range im.routed {
		for _, key := range c.defaulted {
			if origin := im.shared.origins[key]; origin != nil {
				c.standIn(origin.Property).warn("a config has one "+key+", so this route uses that from "+origin.Place.String(),
					"check that it suits this connector, or import the two apart with --connector")
			}
		}
	}
}
