package pubsubd

import (
	"cmp"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"
)

const (
	schemaCollection = "schemas"
	deletedSchema    = "_deleted-schema_"

	maxDefinitionBytes = 300_000
	maxRevisions       = 20
)

// A definition is a parsed schema of one type.
type definition interface {
	acceptsBinary(data []byte) bool
	acceptsJSON(data []byte) bool
	// follows says why the definition cannot be a revision beside an earlier one of its type.
	follows(earlier definition) error
}

func parseDefinition(config *pubsubpb.Schema) (parsed definition, err error) {
	text := config.GetDefinition()
	if len(text) > maxDefinitionBytes {
		return nil, invalid("The schema definition has %d bytes; the limit is %d.", len(text), maxDefinitionBytes)
	}
	switch config.GetType() {
	case pubsubpb.Schema_AVRO:
		parsed, err = parseAvro(text)
	case pubsubpb.Schema_PROTOCOL_BUFFER:
		parsed, err = parseProtobuf(text)
	default:
		return nil, invalid("The schema's type must be AVRO or PROTOCOL_BUFFER.")
	}
	if err != nil {
		return nil, invalid("Invalid %s schema definition: %v", config.GetType(), err)
	}
	return parsed, nil
}

type schema struct {
	revisions []*schemaRevision // oldest first, never empty
	// places numbers every revision that was ever committed. Deleted ones stay, because a topic's range
	// of revisions still applies after its first or last one is deleted.
	places map[string]int
	policy policy
}

// A schemaRevision never changes, so it may be used outside mu.
type schemaRevision struct {
	config *pubsubpb.Schema
	definition
}

func (r *schemaRevision) accepts(data []byte, encoding pubsubpb.Encoding) bool {
	if encoding == pubsubpb.Encoding_JSON {
		return r.acceptsJSON(data)
	}
	return r.acceptsBinary(data)
}

func (r *schemaRevision) describe(view pubsubpb.SchemaView) *pubsubpb.Schema {
	shown := proto.CloneOf(r.config)
	if view != pubsubpb.SchemaView_FULL {
		shown.Definition = ""
	}
	return shown
}

func (s *schema) newest() *schemaRevision { return s.revisions[len(s.revisions)-1] }

// index is -1 for a revision that does not exist.
func (s *schema) index(id string) int {
	return slices.IndexFunc(s.revisions, func(r *schemaRevision) bool { return r.config.GetRevisionId() == id })
}

// within lists the revisions in a topic's range, newest first.
func (s *schema) within(settings *pubsubpb.SchemaSettings) (allowed []*schemaRevision) {
	first, last := s.places[settings.GetFirstRevisionId()], cmp.Or(s.places[settings.GetLastRevisionId()], len(s.places))
	for _, revision := range slices.Backward(s.revisions) {
		if place := s.places[revision.config.GetRevisionId()]; first <= place && place <= last {
			allowed = append(allowed, revision)
		}
	}
	return allowed
}

// checkSchemaSettings checks what a topic is about to be given. The caller holds mu.
func (s *Server) checkSchemaSettings(settings *pubsubpb.SchemaSettings) error {
	if settings == nil {
		return nil
	}
	bound, err := s.schema(settings.GetSchema())
	if err != nil {
		return err
	}
	if encoding := settings.GetEncoding(); encoding != pubsubpb.Encoding_JSON && encoding != pubsubpb.Encoding_BINARY {
		return invalid("The schema settings must have an encoding of JSON or BINARY.")
	}
	for _, id := range []string{settings.GetFirstRevisionId(), settings.GetLastRevisionId()} {
		if id != "" && bound.index(id) < 0 {
			return notFound(settings.GetSchema() + "@" + id)
		}
	}
	if len(bound.within(settings)) == 0 {
		return invalid("The first revision must not be newer than the last revision.")
	}
	return nil
}

// validate marks each message with the newest revision that it fits, or refuses them all.
func (s *Server) validate(parsed batch) error {
	var settings *pubsubpb.SchemaSettings
	var allowed []*schemaRevision
	s.mu.Lock()
	if t := s.topics[parsed.topic]; t != nil {
		settings = t.config.GetSchemaSettings()
	}
	if bound := s.schemas[settings.GetSchema()]; bound != nil {
		allowed = bound.within(settings)
	}
	s.mu.Unlock()
	switch {
	case settings == nil:
		return nil
	case len(allowed) == 0:
		return invalid("The topic's schema, or every revision that the topic allows, has been deleted.")
	}
	for _, m := range parsed.messages {
		data := m.decode().GetData()
		fit := slices.IndexFunc(allowed, func(r *schemaRevision) bool { return r.accepts(data, settings.GetEncoding()) })
		if fit < 0 {
			return mismatch(allowed[0].config.GetType(), settings.GetEncoding())
		}
		// Appending one encoded message to another merges their attributes.
		marks, err := proto.Marshal(&pubsubpb.PubsubMessage{Attributes: map[string]string{
			"googclient_schemaname":       settings.GetSchema(),
			"googclient_schemaencoding":   settings.GetEncoding().String(),
			"googclient_schemarevisionid": allowed[fit].config.GetRevisionId(),
		}})
		if err != nil {
			return err
		}
		m.encoded = append(m.encoded, marks...)
	}
	return nil
}
