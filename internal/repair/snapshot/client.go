// Package snapshot keeps Pub/Sub's snapshots, and seeks subscriptions to them or to a time.
package snapshot

import (
	"context"
	"fmt"
	"regexp"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

// A Client works on the subscriptions and snapshots of one configuration.
type Client struct{ *env.Env }

// Open reads the credentials, and connects on first use. The caller must call Close.
// Kafka is asked only about routes' patterns and cutovers, so a configuration without routes need not name it.
func Open(cfg *config.Config, log *zap.Logger) (Client, error) {
	parts := []env.Part{env.PubSub}
	if len(cfg.Routes) > 0 {
		parts = append(parts, env.Kafka(), env.State(state.Handovers.Kind))
	}
	opened, err := env.Open(cfg, log, parts...)
	return Client{opened}, err
}

var resourceName = regexp.MustCompile(`^(?:projects/([^/\s]+)/([a-z]+)/)?([^/]+)$`)

// fullName completes the short name of a subscription or snapshot.
func (c Client) fullName(kind, name string) (string, error) {
	parts := resourceName.FindStringSubmatch(name)
	switch {
	case parts == nil || parts[1] != "" && parts[2] != kind+"s":
		return "", problem.New(problem.Invalid, "%q is not a %s's name; write NAME or projects/PROJECT/%ss/NAME", name, kind, kind)
	case mapping.PubSubName(parts[3]) != parts[3]:
		return "", problem.New(problem.Invalid, "%q is not a name that Pub/Sub allows; use 3 to 255 letters, digits and -_.~+%%, starting with a letter and not with goog", parts[3])
	case parts[1] == "":
		return "projects/" + c.Config.PubSub.Project + "/" + kind + "s/" + name, nil
	default:
		return name, nil
	}
}

func (c Client) subscription(ctx context.Context, name string) (*pubsubpb.Subscription, error) {
	name, err := c.fullName("subscription", name)
	if err != nil {
		return nil, err
	}
	live, err := c.Subscriptions.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: name})
	switch {
	case status.Code(err) == codes.NotFound:
		return nil, problem.New(problem.Invalid, "there is no subscription %s", name).WithCure("%s", c.suggestSubscription(name))
	case err != nil:
		return nil, fmt.Errorf("look at %s: %w", name, err)
	case live.GetDetached():
		return nil, problem.New(problem.Refused, "%s is detached from its topic, and holds nothing", name)
	}
	return live, nil
}

func (c Client) snapshot(ctx context.Context, name string) (*pubsubpb.Snapshot, error) {
	name, err := c.fullName("snapshot", name)
	if err != nil {
		return nil, err
	}
	live, err := c.Subscriptions.GetSnapshot(ctx, &pubsubpb.GetSnapshotRequest{Snapshot: name})
	if status.Code(err) == codes.NotFound {
		return nil, problem.New(problem.Invalid, "there is no snapshot %s, or it has expired", name).
			WithCure("topicferry snapshot list shows the others")
	} else if err != nil {
		return nil, fmt.Errorf("look at %s: %w", name, err)
	}
	return live, nil
}
