package provision

import (
	"cmp"
	"context"
	"errors"
	"time"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
)

const (
	// concurrency is how many calls are under way at once.
	concurrency    = 16
	defaultTimeout = 30 * time.Second
)

// Options tunes an Admin. The zero value is usable.
type Options struct {
	// Timeout is how long one call may go unanswered (30s).
	Timeout time.Duration
	Log     *zap.Logger
}

// Admin reads and changes both systems for one configuration. Its calls to Pub/Sub share one budget
// under the admin quota, and are retried through short outages.
type Admin struct {
	cfg     *config.Config
	timeout time.Duration
	log     *zap.Logger

	dialer *kafka.Dialer
	kafka  *kgo.Client

	topics        pubsubpb.PublisherClient
	subscriptions pubsubpb.SubscriberClient
	schemas       pubsubpb.SchemaServiceClient
	iam           iampb.IAMPolicyClient
}

// NewAdmin connects on first use. pubsub stays the caller's to close; it may be nil for an Admin that only surveys.
func NewAdmin(cfg *config.Config, kafka *kafka.Dialer, pubsub grpc.ClientConnInterface, options Options) (*Admin, error) {
	var client *kgo.Client
	if len(cfg.Routes) > 0 { // Without routes, the configuration need not name a broker.
		var err error
		client, err = kafka.Client()
		if err != nil {
			return nil, err
		}
	}
	timeout := cmp.Or(options.Timeout, defaultTimeout)
	paced := newPacedConn(pubsub, timeout, cmp.Or(options.Log, zap.NewNop()))
	return &Admin{
		cfg: cfg, timeout: timeout, log: options.Log, dialer: kafka, kafka: client,
		topics: pubsubpb.NewPublisherClient(paced), subscriptions: pubsubpb.NewSubscriberClient(paced), iam: iampb.NewIAMPolicyClient(paced),
		schemas: pubsubpb.NewSchemaServiceClient(paced),
	}, nil
}

// Close releases the connections to Kafka.
func (a *Admin) Close() {
	if a.kafka != nil {
		a.kafka.Close()
	}
}

// Plan compares the configuration with both systems, and changes nothing. An error means that it could not tell.
func (a *Admin) Plan(ctx context.Context) (*Plan, error) {
	cluster, err := a.Survey(ctx)
	if err != nil {
		return nil, err
	}
	if err := AddSubjects(ctx, a.cfg, &cluster, Options{Timeout: a.timeout, Log: a.log}); err != nil {
		return nil, err
	}
	desired := Desire(a.cfg, cluster)
	a.NameAgents(ctx, desired)
	actual, err := a.Observe(ctx, cluster, desired)
	if err != nil {
		return nil, err
	}
	planned := Compare(desired, actual)
	return planned, a.addEdits(ctx, planned)
}

// isRefusal tells an answer about one resource from a failure that the next call would meet too.
func isRefusal(err error) bool {
	if refusal, ok := errors.AsType[*kerr.Error](err); ok {
		return !refusal.Retriable && refusal != kerr.SaslAuthenticationFailed
	}
	switch status.Code(err) {
	case codes.PermissionDenied, codes.NotFound, codes.AlreadyExists, codes.InvalidArgument, codes.FailedPrecondition, codes.Aborted, codes.Unimplemented:
		return true
	default:
		return errors.Is(err, errStale)
	}
}

// brief drops gRPC's framing from an error's text.
func brief(err error) string {
	if reply, ok := status.FromError(err); ok {
		return reply.Code().String() + ": " + reply.Message()
	}
	return err.Error()
}
