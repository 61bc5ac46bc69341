// Package connect opens Google's client for the examples.
package connect

import (
	"context"
	"os"
	"path"

	"cloud.google.com/go/pubsub/v2"
	"google.golang.org/api/option"

	"github.com/topicferry/topicferry/clients/go/ferry"
)

// To returns a client at the route's endpoint, or at the emulator if PUBSUB_EMULATOR_HOST is set.
func To(ctx context.Context, route *ferry.Route) (*pubsub.Client, error) {
	var options []option.ClientOption
	if route.Endpoint() != "" && os.Getenv("PUBSUB_EMULATOR_HOST") == "" {
		options = append(options, option.WithEndpoint(route.Endpoint()))
	}
	project := path.Base(path.Dir(path.Dir(route.Topic()))) // projects/PROJECT/topics/TOPIC
	return pubsub.NewClient(ctx, project, options...)
}
