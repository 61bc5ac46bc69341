// Package env opens Kafka, Pub/Sub, the schema registry and the state store from a config,
// and resolves the config's routes to live links.
package env

import (
	"cmp"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/state"
)

// An Env holds the clients of one config. Only those of the parts that were asked for are set,
// so a command that needs one system looks for no credentials of the other.
type Env struct {
	Config *config.Config
	// Log is never nil.
	Log *zap.Logger

	// Dialer makes further Kafka clients. The parts Dialer, Kafka and State set it.
	Dialer *kafka.Dialer
	// Kafka and Admin are one client, which the part Kafka sets.
	Kafka *kgo.Client
	Admin *kadm.Client
	// State is empty until its first Sync. The part State sets it.
	State *state.Store

	// Pool repeats no call. The part PubSub sets it, and the three fields below.
	Pool *pubsub.Pool
	// PubSub repeats a unary call through a short outage, unless it is a publish or a pull. A create may so meet its
	// own first attempt. Topics and Subscriptions call through it.
	PubSub        grpc.ClientConnInterface
	Topics        pubsubpb.PublisherClient
	Subscriptions pubsubpb.SubscriberClient

	// Registry is set by the part Registry if a route has a schema. Its methods allow for nil.
	Registry *schema.Registry

	closers []func()
}

// A Part is something that Open can be asked for: Dialer, Kafka, State, PubSub or Registry.
type Part func(*Env) error

// Open reads the credentials that the parts need, and connects to nothing: each client does so on first use.
// Its error is therefore always one of the config or of a file that the config names. log may be nil.
func Open(cfg *config.Config, log *zap.Logger, parts ...Part) (*Env, error) {
	e := &Env{Config: cfg, Log: cmp.Or(log, zap.NewNop())}
	for _, open := range parts {
		if err := open(e); err != nil {
			e.Close()
			return nil, problem.Wrap(problem.Invalid, WithCure(err))
		}
	}
	return e, nil
}

// OnClose has Close release something that was built on the clients. It is not safe for concurrent use.
func (e *Env) OnClose(release func()) { e.closers = append(e.closers, release) }

// Close releases everything, in the reverse order of its opening.
func (e *Env) Close() {
	for _, release := range slices.Backward(e.closers) {
		release()
	}
	e.closers = nil
}

// Dialer is the part for a caller that makes its own Kafka clients.
func Dialer(e *Env) (err error) {
	if e.Dialer == nil {
		e.Dialer, err = kafka.NewDialer(e.Config.Kafka, e.Log)
	}
	return err
}

// Kafka is the part for a Kafka client. Unless the options say otherwise, the client hardly caches metadata,
// because a command acts on what it is told.
func Kafka(options ...kgo.Opt) Part {
	return func(e *Env) error {
		if err := Dialer(e); err != nil {
			return err
		}
		client, err := e.Dialer.Client(append([]kgo.Opt{kgo.MetadataMinAge(100 * time.Millisecond)}, options...)...)
		if err != nil {
			return err
		}
		e.Kafka, e.Admin = client, kadm.NewClient(client)
		e.OnClose(client.Close)
		return nil
	}
}

// State is the part for the state store, which keeps the entries of the given kinds in memory.
func State(kinds ...state.Kind) Part {
	return func(e *Env) (err error) {
		if err := Dialer(e); err != nil {
			return err
		}
		e.State, err = state.Open(e.Dialer, e.Config.Kafka, kinds...)
		if err == nil {
			e.OnClose(e.State.Close)
		}
		return err
	}
}

// PubSub is the part for the connections to Pub/Sub.
func PubSub(e *Env) (err error) {
	e.Pool, err = pubsub.Connect(e.Config.PubSub)
	if err != nil {
		return err
	}
	e.OnClose(e.Pool.Close)
	e.PubSub = retry.Conn(e.Pool)
	e.Topics, e.Subscriptions = pubsubpb.NewPublisherClient(e.PubSub), pubsubpb.NewSubscriberClient(e.PubSub)
	return nil
}

// Registry is the part for the schema registry.
func Registry(e *Env) (err error) {
	e.Registry, err = schema.Open(e.Config, e.Log)
	e.OnClose(e.Registry.Close)
	return err
}
