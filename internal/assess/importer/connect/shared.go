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

// claim fills the field of a config's key, unless a flag, a variable or another connector has.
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

// warnOfBorrowing tells a connector that left a key unsaid that another's value will serve it.
func (im *importation) warnOfBorrowing() {
	for _, c := range im.routed {
		for _, key := range c.unsaid {
			if lender := im.shared.origins[key]; lender != nil {
				c.unwritten(lender.Property).warn("a config has one "+key+", so this route uses that from "+lender.Place.String(),
					"check that it suits this connector, or import the two apart with --connector")
			}
		}
	}
}
