package schema

import (
	"context"
	"fmt"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/schema/revision"
)

// RefusesTombstones reports whether a topic's schema refuses empty data. Binary Protobuf without required fields takes it.
func RefusesTombstones(ctx context.Context, conn grpc.ClientConnInterface, topic *pubsubpb.Topic) (bool, error) {
	settings := topic.GetSchemaSettings()
	if settings.GetEncoding() != pubsubpb.Encoding_BINARY {
		return settings != nil, nil
	}
	ctx, cancel := context.WithTimeout(pubsub.Routed(ctx, "name", settings.GetSchema()), requestTimeout)
	defer cancel()
	newest, err := pubsubpb.NewSchemaServiceClient(conn).GetSchema(ctx, &pubsubpb.GetSchemaRequest{Name: settings.GetSchema(), View: pubsubpb.SchemaView_FULL})
	if err != nil {
		return false, fmt.Errorf("describe %s: %w", settings.GetSchema(), err)
	} else if newest.GetType() != pubsubpb.Schema_PROTOCOL_BUFFER {
		return true, nil
	}
	parsed, err := revision.Parse(newest)
	if err != nil {
		return false, fmt.Errorf("read %s: %w", settings.GetSchema(), err)
	}
	return !parsed.TakesEmpty(settings.GetEncoding()), nil
}
