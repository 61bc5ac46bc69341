package revision

import (
	"context"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/pubsub"
)

// revisionsPerPage keeps the largest definitions within gRPC's 4 MiB.
const revisionsPerPage = 10

// List returns a schema's revisions with their definitions, the newest first.
func List(ctx context.Context, client pubsubpb.SchemaServiceClient, name string) (listed []*pubsubpb.Schema, err error) {
	request := &pubsubpb.ListSchemaRevisionsRequest{Name: name, View: pubsubpb.SchemaView_FULL, PageSize: revisionsPerPage}
	for more := true; more; more = request.GetPageToken() != "" {
		page, err := client.ListSchemaRevisions(pubsub.Routed(ctx, "name", name), request)
		if err != nil {
			return nil, err
		}
		listed, request.PageToken = append(listed, page.GetSchemas()...), page.GetNextPageToken()
	}
	return listed, nil
}
