package pubsubd

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// revisionPageSize is small, so that a client which reads only one page misses revisions.
const revisionPageSize = 10

// CreateSchema creates the schema that config names in full, under the usual rules but bypassing injected faults.
// It returns the first revision.
func (s *Server) CreateSchema(config *pubsubpb.Schema) (*pubsubpb.Schema, error) {
	name := config.GetName()
	parsed, err := parseDefinition(config)
	if err := cmp.Or(checkName(name, schemaCollection), err); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.schemas[name] != nil {
		return nil, alreadyExists(name)
	}
	if err := s.countResource(name); err != nil {
		return nil, err
	}
	s.schemas[name] = &schema{places: map[string]int{}}
	return s.addRevision(config, parsed), nil
}

// CommitSchema adds a revision to the schema that config names in full, under the usual rules but bypassing
// injected faults. A repeated definition is a new revision.
func (s *Server) CommitSchema(config *pubsubpb.Schema) (*pubsubpb.Schema, error) {
	parsed, err := parseDefinition(config)
	if err != nil {
		return nil, err
	}
	return withResource(&s.mu, s.schema, config.GetName(), func(target *schema) (*pubsubpb.Schema, error) {
		switch {
		case target.newest().config.GetType() != config.GetType():
			return nil, invalid("The type of a schema cannot change between revisions.")
		case len(target.revisions) >= maxRevisions:
			return nil, status.Errorf(codes.FailedPrecondition, "The schema has reached its limit of %d revisions.", maxRevisions)
		}
		for _, earlier := range target.revisions {
			if err := parsed.follows(earlier.definition); err != nil {
				return nil, invalid("Revision is incompatible with previous revision: %s. Failed with error: %v", earlier.config.GetRevisionId(), err)
			}
		}
		return s.addRevision(config, parsed), nil
	})
}

// addRevision stores a new revision under a random ID. The caller holds mu.
func (s *Server) addRevision(config *pubsubpb.Schema, parsed definition) *pubsubpb.Schema {
	target, id := s.schemas[config.GetName()], ""
	for id == "" || target.places[id] != 0 {
		id = fmt.Sprintf("%08x", rand.Uint32())
	}
	target.places[id] = len(target.places) + 1
	target.revisions = append(target.revisions, &schemaRevision{definition: parsed, config: &pubsubpb.Schema{
		Name: config.GetName(), Type: config.GetType(), Definition: config.GetDefinition(),
		RevisionId: id, RevisionCreateTime: timestamppb.New(s.now()),
	}})
	return target.newest().describe(pubsubpb.SchemaView_FULL)
}

// schema finds a schema. The caller holds mu.
func (s *Server) schema(name string) (*schema, error) {
	return lookUp(s.schemas, name, schemaCollection)
}

// revision finds NAME@ID, or the newest revision of NAME.
func (s *Server) revision(reference string) (*schemaRevision, error) {
	name, id, pinned := strings.Cut(reference, "@")
	return withResource(&s.mu, s.schema, name, func(found *schema) (*schemaRevision, error) {
		switch {
		case !pinned:
			return found.newest(), nil
		case found.index(id) < 0:
			return nil, notFound(reference)
		}
		return found.revisions[found.index(id)], nil
	})
}

func named(config *pubsubpb.Schema, name string) *pubsubpb.Schema {
	return &pubsubpb.Schema{Name: name, Type: config.GetType(), Definition: config.GetDefinition()}
}

func (s service) CreateSchema(_ context.Context, request *pubsubpb.CreateSchemaRequest) (*pubsubpb.Schema, error) {
	return s.Server.CreateSchema(named(request.GetSchema(), request.GetParent()+"/schemas/"+request.GetSchemaId()))
}

func (s service) CommitSchema(_ context.Context, request *pubsubpb.CommitSchemaRequest) (*pubsubpb.Schema, error) {
	return s.Server.CommitSchema(named(request.GetSchema(), request.GetName()))
}

func (s service) GetSchema(_ context.Context, request *pubsubpb.GetSchemaRequest) (*pubsubpb.Schema, error) {
	found, err := s.revision(request.GetName())
	if err != nil {
		return nil, err
	}
	return found.describe(cmp.Or(request.GetView(), pubsubpb.SchemaView_FULL)), nil
}

func (s service) ListSchemas(_ context.Context, request *pubsubpb.ListSchemasRequest) (*pubsubpb.ListSchemasResponse, error) {
	listed, next, err := listProject(&s.mu, s.schemas, request.GetParent(), request, func(found *schema) *pubsubpb.Schema {
		return found.newest().describe(request.GetView())
	})
	return &pubsubpb.ListSchemasResponse{Schemas: listed, NextPageToken: next}, err
}

// ListSchemaRevisions lists newest first, each named NAME@ID. A token is the next revision's ID.
func (s service) ListSchemaRevisions(_ context.Context, request *pubsubpb.ListSchemaRevisionsRequest) (*pubsubpb.ListSchemaRevisionsResponse, error) {
	return withResource(&s.mu, s.schema, request.GetName(), func(found *schema) (*pubsubpb.ListSchemaRevisionsResponse, error) {
		token, size := request.GetPageToken(), min(cmp.Or(int(request.GetPageSize()), revisionPageSize), revisionPageSize)
		if size < 0 || token != "" && found.places[token] == 0 {
			return nil, invalid("Invalid page size or token.")
		}
		response := &pubsubpb.ListSchemaRevisionsResponse{}
		for _, revision := range found.within(&pubsubpb.SchemaSettings{LastRevisionId: token}) {
			shown := revision.describe(request.GetView())
			if len(response.Schemas) == size {
				response.NextPageToken = shown.GetRevisionId()
				break
			}
			shown.Name += "@" + shown.GetRevisionId()
			response.Schemas = append(response.Schemas, shown)
		}
		return response, nil
	})
}

func (s service) DeleteSchemaRevision(_ context.Context, request *pubsubpb.DeleteSchemaRevisionRequest) (*pubsubpb.Schema, error) {
	name, id, pinned := strings.Cut(request.GetName(), "@")
	return withResource(&s.mu, s.schema, name, func(found *schema) (*pubsubpb.Schema, error) {
		switch {
		case !pinned:
			return nil, invalid("The name must end in @ and a revision ID.")
		case found.index(id) < 0:
			return nil, notFound(request.GetName())
		case len(found.revisions) == 1:
			return nil, status.Error(codes.FailedPrecondition, "A schema's only revision cannot be deleted.")
		}
		found.revisions = slices.Delete(found.revisions, found.index(id), found.index(id)+1)
		return found.newest().describe(pubsubpb.SchemaView_FULL), nil
	})
}

// DeleteSchema leaves its topics refusing everything, even once a schema of that name is back.
func (s service) DeleteSchema(_ context.Context, request *pubsubpb.DeleteSchemaRequest) (*emptypb.Empty, error) {
	name := request.GetName()
	return withResource(&s.mu, s.schema, name, func(*schema) (*emptypb.Empty, error) {
		for _, t := range s.topics {
			if t.config.GetSchemaSettings().GetSchema() == name {
				t.config = proto.CloneOf(t.config)
				t.config.SchemaSettings.Schema = deletedSchema
			}
		}
		delete(s.schemas, name)
		s.uncountResource(name)
		return &emptypb.Empty{}, nil
	})
}

func (s service) ValidateSchema(_ context.Context, request *pubsubpb.ValidateSchemaRequest) (*pubsubpb.ValidateSchemaResponse, error) {
	_, err := parseDefinition(request.GetSchema())
	return &pubsubpb.ValidateSchemaResponse{}, err
}

func (s service) ValidateMessage(_ context.Context, request *pubsubpb.ValidateMessageRequest) (*pubsubpb.ValidateMessageResponse, error) {
	var err error
	against := &schemaRevision{config: request.GetSchema()}
	if against.config != nil {
		against.definition, err = parseDefinition(against.config)
	} else {
		against, err = s.revision(request.GetName())
	}
	switch encoding := request.GetEncoding(); {
	case err != nil:
		return nil, err
	case encoding == pubsubpb.Encoding_ENCODING_UNSPECIFIED:
		return nil, invalid("The encoding must be JSON or BINARY.")
	case !against.accepts(request.GetMessage(), encoding):
		return nil, mismatch(against.config.GetType(), encoding)
	}
	return &pubsubpb.ValidateMessageResponse{}, nil
}
