package provision

import (
	"context"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/schema/revision"
)

func (a *Admin) listRevisions(ctx context.Context, name string) ([]*pubsubpb.Schema, error) {
	return revision.List(ctx, a.schemas, name)
}

// commit lists the revisions before each try. A commit whose reply was lost would otherwise use up a second revision.
func (a *Admin) commit(ctx context.Context, name string, steps []revision.Step) error {
	listed := false // A failed listing, like an exhausted quota, has been retried already.
	again := func(err error) bool {
		return listed && !isOverQuota(err) && (retry.Transient(err) || status.Code(err) == codes.AlreadyExists)
	}
	return retry.Calls.Do(ctx, again, func() error {
		existing, err := a.listRevisions(ctx, name)
		listed = err == nil || status.Code(err) == codes.NotFound
		if !listed {
			return err
		}
		return a.commitMissing(ctx, name, steps, existing)
	})
}

func (a *Admin) commitMissing(ctx context.Context, name string, steps []revision.Step, existing []*pubsubpb.Schema) (err error) {
	project, id := pubsub.ProjectOf(name), pubsub.ShortName(name)
	for _, step := range steps {
		next := &pubsubpb.Schema{Name: name, Type: step.Type(), Definition: step.Definition}
		switch {
		case slices.ContainsFunc(existing, func(have *pubsubpb.Schema) bool { return have.GetDefinition() == step.Definition }):
		case len(existing) == 0:
			_, err = a.schemas.CreateSchema(ctx, &pubsubpb.CreateSchemaRequest{Parent: "projects/" + project, SchemaId: id, Schema: next})
		default:
			_, err = a.schemas.CommitSchema(ctx, &pubsubpb.CommitSchemaRequest{Name: name, Schema: next})
		}
		if err != nil {
			return err
		}
		existing = append(existing, next)
	}
	return nil
}
