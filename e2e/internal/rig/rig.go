// Package rig runs the built binary between a Kafka cluster and the sandbox's Pub/Sub, and talks to both
// through their real clients. It imports nothing that moves or translates records in the product.
package rig

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

// Project is the Pub/Sub project of every rig.
const Project = "e2e-project"

// A Rig is one test's two systems. All that it makes ends with the test, so tests can run in parallel.
type Rig struct {
	Brokers []string
	// StateTopic is the name that Config gives the bridge. It exists only after CreateStateTopic.
	StateTopic string
	Kafka      *kgo.Client
	Admin      *kadm.Client

	PubSubAddr string
	PubSub     *pubsub.Client
	// Server is the Pub/Sub server itself, for faults and inspection.
	Server *pubsubd.Server
	// MayBreakLimits excuses requests that Pub/Sub refuses as invalid. Otherwise one fails the test.
	MayBreakLimits bool

	t            testing.TB
	kafkaOptions []kgo.Opt
	// prefix marks the test's topics and groups on a cluster that is not its own.
	prefix string
}

// New sets up a rig on kfake, or on the cluster that BrokersVariable names.
func New(t testing.TB) *Rig {
	t.Helper()
	if brokers := os.Getenv(BrokersVariable); brokers != "" {
		r := newRig(t, strings.Split(brokers, ","), fmt.Sprintf("e2e-%08x-", rand.Uint32()), nil)
		t.Cleanup(r.cleanKafka)
		return r
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.GroupMinSessionTimeout(time.Second))
	must(t, err, "start kfake")
	t.Cleanup(cluster.Close)
	return NewOn(t, cluster.ListenAddrs())
}

// NewOn sets up a rig on a cluster that the test has to itself. The options go to the test's Kafka clients.
func NewOn(t testing.TB, brokers []string, options ...kgo.Opt) *Rig {
	t.Helper()
	return newRig(t, brokers, "", options)
}

func newRig(t testing.TB, brokers []string, prefix string, options []kgo.Opt) *Rig {
	t.Helper()
	r := &Rig{t: t, Brokers: brokers, prefix: prefix, kafkaOptions: options}
	r.StateTopic = r.Name("_topicferry")
	r.Kafka = r.KafkaClient()
	r.Admin = kadm.NewClient(r.Kafka)
	// A slow creation that timed out would be tried again, and find its topics there.
	r.Admin.SetTimeoutMillis(int32(Patience.Milliseconds()))

	var err error
	r.Server, err = pubsubd.Start(pubsubd.Options{})
	must(t, err, "start Pub/Sub")
	t.Cleanup(func() {
		r.Server.Close()
		if violations := r.Server.Violations(); len(violations) > 0 && !r.MayBreakLimits {
			t.Errorf("%d requests broke a rule of Pub/Sub, first %v", len(violations), violations[0])
		}
	})
	r.PubSubAddr = r.Server.Addr()
	r.PubSub, err = pubsub.NewClient(context.Background(), Project,
		option.WithEndpoint(r.PubSubAddr),
		option.WithoutAuthentication(),
		option.WithTelemetryDisabled(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())))
	must(t, err, "make a Pub/Sub client")
	t.Cleanup(func() { r.PubSub.Close() })
	return r
}

// Name makes the name of a Kafka topic or group unique on the cluster, and has it deleted with the test.
func (r *Rig) Name(name string) string { return r.prefix + name }

// owns also covers the bridge's default groups, whose names hold their topic's.
func (r *Rig) owns(name string) bool { return strings.Contains(name, r.prefix) }

// background runs work until the test ends, and waits for it before closing what it uses.
func (r *Rig) background(work func(context.Context)) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(r.t.Context())
	}()
	r.t.Cleanup(func() { <-done })
}
