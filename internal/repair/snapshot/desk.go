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
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/mapping"
)

// A Desk works on the subscriptions and snapshots of one configuration.
type Desk struct {
	cfg    *config.Config
	log    *zap.Logger
	client *handover.Connection
}

// Open reads the credentials, and connects on first use. Kafka is asked only about routes' patterns and cutovers.
func Open(ctx context.Context, cfg *config.Config, log *zap.Logger) (_ *Desk, err error) {
	d := &Desk{cfg: cfg, log: log}
	if len(cfg.Routes) == 0 {
		d.client, err = handover.ConnectPubSub(ctx, cfg)
	} else {
		d.client, err = handover.Connect(ctx, cfg, log)
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

// Close releases the connections.
func (d *Desk) Close() { d.client.Close() }

var resourceName = regexp.MustCompile(`^(?:projects/([^/\s]+)/([a-z]+)/)?([^/]+)$`)

// fullName completes the short name of a subscription or snapshot.
func (d *Desk) fullName(kind, name string) (string, error) {
	parts := resourceName.FindStringSubmatch(name)
	switch {
	case parts == nil || parts[1] != "" && parts[2] != kind+"s":
		return "", problem.New(problem.Invalid, "%q is not a %s's name; write NAME or projects/PROJECT/%ss/NAME", name, kind, kind)
	case mapping.PubSubName(parts[3]) != parts[3]:
		return "", problem.New(problem.Invalid, "%q is not a name that Pub/Sub allows; use 3 to 255 letters, digits and -_.~+%%, starting with a letter and not with goog", parts[3])
	case parts[1] == "":
		return "projects/" + d.cfg.PubSub.Project + "/" + kind + "s/" + name, nil
	default:
		return name, nil
	}
}

func (d *Desk) subscription(ctx context.Context, name string) (*pubsubpb.Subscription, error) {
	name, err := d.fullName("subscription", name)
	if err != nil {
		return nil, err
	}
	live, err := d.client.Subscriptions.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: name})
	switch {
	case status.Code(err) == codes.NotFound:
		return nil, problem.New(problem.Invalid, "%s", "there is no subscription "+name+d.suggestSubscription(name))
	case err != nil:
		return nil, fmt.Errorf("look at %s: %w", name, err)
	case live.GetDetached():
		return nil, problem.New(problem.Refused, "%s is detached from its topic, and holds nothing", name)
	}
	return live, nil
}

func (d *Desk) snapshot(ctx context.Context, name string) (*pubsubpb.Snapshot, error) {
	name, err := d.fullName("snapshot", name)
	if err != nil {
		return nil, err
	}
	live, err := d.client.Subscriptions.GetSnapshot(ctx, &pubsubpb.GetSnapshotRequest{Snapshot: name})
	if status.Code(err) == codes.NotFound {
		return nil, problem.New(problem.Invalid, "%s", "there is no snapshot "+name+", or it has expired; topicferry snapshot list shows the others")
	} else if err != nil {
		return nil, fmt.Errorf("look at %s: %w", name, err)
	}
	return live, nil
}
