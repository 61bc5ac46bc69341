package route

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/pubsub/pullstream"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/internal/store/state"
)

const (
	// SettleTimeout bounds the last commit, or the last acks, after a drain.
	SettleTimeout = 5 * time.Second
	// LeaveTimeout bounds each step of handing work back after that.
	LeaveTimeout = 2 * time.Second
	// StartTimeout bounds one attempt to learn where a worker should start.
	StartTimeout = 15 * time.Second
)

// ErrReplaced ends a worker that will start afresh, as opposed to one that ends because the bridge stops.
var ErrReplaced = errors.New("the topics changed")

// Services are the connections and stores that all of a bridge's routes use.
type Services struct {
	Config      *config.Config
	Log         *zap.Logger
	Tracer      trace.Tracer // nil when tracing is off
	Kafka       *kafka.Dialer
	Cluster     *kgo.Client // for questions that are soon answered, so that all groups can share its connections
	PubSub      grpc.ClientConnInterface
	Topology    *topology.Watcher
	State       *state.Store
	Writer      *produce.Writer
	DeadLetters *deadletter.Writer
	Schemas     *schema.Registry // nil if no route has a schema
	Streams     pullstream.Monitor
	// InspectEvery, unless it is zero, is the time between looks at Pub/Sub's settings. Tests shorten it.
	InspectEvery atomic.Int64

	inspector        inspector
	deadLetterTopics sync.Map // holds a *deadLetterCheck for each deadLetterUse
	letterNotes      letterNotes
	// stateRefused is set once Kafka has refused to create the state topic.
	stateRefused  atomic.Bool
	creatingState sync.Mutex
}
