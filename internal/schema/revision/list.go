package revision

import (
	"context"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/pubsub"
)

// revisionsPerPage keeps the largest definitions within gRPC's 4 MiB.
const revisionsPerPage = 10

// List returns a schema's revisions with their definitions, the newest first.
func List(ctx context.Context, client pubsubpb.SchemaServiceClient, name string) ([]*pubsubpb.Schema, error) {
	return pubsub.List(func(token string) ([]*pubsubpb.Schema, string, error) {
		page, err := client.ListSchemaRevisions(pubsub.Routed(ctx, "name", name), &pubsubpb.ListSchemaRevisionsRequest{
			Name: name, View: pubsubpb.SchemaView_FULL, PageSize: revisionsPerPage, PageToken: token,
		})
		return page.GetSchemas(), page.GetNextPageToken(), err
	})
}
