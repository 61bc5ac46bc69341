// Package revision relates the versions of a registry's schema to the revisions of a Pub/Sub schema. Only List does I/O.
//
// Pub/Sub takes one self-contained type, and lets it change less than a registry does. History.Steps says what to commit,
// in that form, or why it cannot be. Covers tells whether a revision carries a writer's records.
package revision

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/bufbuild/protocompile"
	"github.com/twmb/avro"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/topicferry/topicferry/internal/pubsub"
)

// DeletedSchema is what a topic names once its schema is gone. It then refuses every message.
const DeletedSchema = "_deleted-schema_"

// A Writer is the schema that records were written with, its references resolved. One field is set, or none for JSON Schema.
type Writer struct {
	Avro    *avro.Schema
	Message protoreflect.MessageDescriptor
}

// Type is unspecified for a schema that Pub/Sub has no type for.
func (w Writer) Type() pubsubpb.Schema_Type {
	switch {
	case w.Avro != nil:
		return pubsubpb.Schema_AVRO
	case w.Message != nil:
		return pubsubpb.Schema_PROTOCOL_BUFFER
	default:
		return pubsubpb.Schema_TYPE_UNSPECIFIED
	}
}

// A Revision is a parsed Pub/Sub definition. It is safe for concurrent use.
type Revision struct {
	// ID is empty until Pub/Sub has it.
	ID         string
	Definition string
	Writer
}

// Parse reads a revision that was fetched with its definition.
func Parse(schema *pubsubpb.Schema) (*Revision, error) {
	r := &Revision{ID: schema.GetRevisionId(), Definition: schema.GetDefinition()}
	var err error
	switch schema.GetType() {
	case pubsubpb.Schema_AVRO:
		r.Avro, err = ParseAvro(new(avro.SchemaCache), r.Definition)
	case pubsubpb.Schema_PROTOCOL_BUFFER:
		r.Message, err = compile(r.Definition)
	default:
		err = fmt.Errorf("the schema type %s is not known", schema.GetType())
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

func compile(definition string) (protoreflect.MessageDescriptor, error) {
	const name = "definition"
	sources := protocompile.SourceAccessorFromMap(map[string]string{name: definition})
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: sources})}
	files, err := compiler.Compile(context.Background(), name)
	if err != nil {
		return nil, err
	}
	if files[0].Messages().Len() == 0 {
		return nil, errors.New("the definition has no message")
	}
	return files[0].Messages().Get(0), nil
}

// Allowed keeps the revisions within a topic's range. Both lists are newest first, as Pub/Sub lists them.
// An end that is not listed bounds nothing.
func Allowed(settings *pubsubpb.SchemaSettings, listed []*pubsubpb.Schema) []*pubsubpb.Schema {
	index := func(id string) int {
		return slices.IndexFunc(listed, func(s *pubsubpb.Schema) bool { return id != "" && s.GetRevisionId() == id })
	}
	if first := index(settings.GetFirstRevisionId()); first >= 0 {
		listed = listed[:first+1]
	}
	return listed[max(index(settings.GetLastRevisionId()), 0):]
}

// Covers reports whether every record of the writer, in that encoding, is valid under the revision and means the same there.
// JSON is taken to write well-known types field by field, as a definition without imports needs.
// Layout, comments and the names of types do not count, except where JSON spells a name out.
// Validity alone is not enough: Avro's bytes can fit the wrong schema by chance, and Protobuf's fit almost any.
func (r *Revision) Covers(w Writer, encoding pubsubpb.Encoding) bool {
	asJSON := encoding == pubsubpb.Encoding_JSON
	switch {
	case r.Avro != nil && w.Avro != nil:
		return avroCovers(r.Avro, w.Avro, avroRules{tags: asJSON})
	case r.Message != nil && w.Message != nil:
		return protobufCovers(r.Message, w.Message, asJSON)
	default:
		return false
	}
}

// TakesEmpty reports whether no bytes at all are a valid message, as in binary Protobuf without required fields.
func (r *Revision) TakesEmpty(encoding pubsubpb.Encoding) bool {
	return encoding == pubsubpb.Encoding_BINARY && r.Message != nil && r.Message.RequiredNumbers().Len() == 0
}

// same reports whether a reader could not tell the two apart.
func (r *Revision) same(other *Revision) bool {
	switch exact := (avroRules{tags: true, defaults: true}); {
	case r.Type() != other.Type():
		return false
	case r.Avro != nil:
		return avroCovers(r.Avro, other.Avro, exact) && avroCovers(other.Avro, r.Avro, exact)
	default:
		return protobufCovers(r.Message, other.Message, true) && protobufCovers(other.Message, r.Message, true)
	}
}

// revisionsPerPage keeps the largest definitions within gRPC's 4 MiB.
const revisionsPerPage = 10

// List returns a schema's revisions with their definitions, the newest first.
func List(ctx context.Context, client pubsubpb.SchemaServiceClient, name string) ([]*pubsubpb.Schema, error) {
	listed, err := pubsub.List(func(token string) ([]*pubsubpb.Schema, string, error) {
		page, err := client.ListSchemaRevisions(pubsub.Routed(ctx, "name", name), &pubsubpb.ListSchemaRevisionsRequest{
			Name: name, View: pubsubpb.SchemaView_FULL, PageSize: revisionsPerPage, PageToken: token,
		})
		return page.GetSchemas(), page.GetNextPageToken(), err
	})
	// Google's emulator lists the oldest first.
	slices.SortStableFunc(listed, func(a, b *pubsubpb.Schema) int {
		return b.GetRevisionCreateTime().AsTime().Compare(a.GetRevisionCreateTime().AsTime())
	})
	return listed, err
}
