package pubsub

import (
	"context"
	"fmt"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/retry"
)

// IsEmulator tells Google's emulator from the sandbox, which PUBSUB_EMULATOR_HOST may also name, by its lack of Protobuf.
// Without that variable it asks nothing, so no answer can change how the real service is treated.
func IsEmulator(ctx context.Context, schemas pubsubpb.SchemaServiceClient, project string) (bool, error) {
	if !auth.Emulated() {
		return false, nil
	}
	_, err := schemas.ValidateSchema(ctx, &pubsubpb.ValidateSchemaRequest{
		Parent: "projects/" + project,
		Schema: &pubsubpb.Schema{Type: pubsubpb.Schema_PROTOCOL_BUFFER, Definition: `syntax = "proto3"; message Empty {}`},
	})
	if retry.Transient(err) {
		return false, fmt.Errorf("ask whether the server is Google's emulator: %w", err)
	}
	return status.Code(err) == codes.Unimplemented, nil
}
