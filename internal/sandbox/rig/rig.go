// Package rig gives a test its own Kafka cluster and strict Pub/Sub server, with real clients of both.
// Every helper fails the test on an error, and everything is closed when the test ends.
//
//	func TestOrdersArrive(t *testing.T) {
//		t.Parallel()
//		r := rig.New(t)
//		r.KafkaTopic("orders", 2)
//		r.PubSubTopic("orders")
//		r.Produce(&kgo.Record{Topic: "orders", Partition: 1, Value: []byte("paid")})
//		cfg := r.Config("routes: [{name: orders, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}}]")
//		r.Connect(func() { startWhatIsTested(t, cfg) })
//		rig.Eventually(t, "the record is published", func() bool { return len(r.Published("orders")) == 1 })
//	}
//
// Of the product it imports only config, so the tests of config, and of what config imports, can use it only
// from an external test package.
package rig

import (
	"context"
	"os"
	"slices"
	"sync"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

// T is a testing.TB or a *rapid.T.
type T interface {
	Reporter
	Cleanup(func())
	Context() context.Context
}

// Options says how a rig differs from the one that New starts.
type Options struct {
	Kafka  []kfake.Opt
	PubSub pubsubd.Options
	// Client overrides the settings that NewClient gives to every client.
	Client []kgo.Opt
	// Secured turns on SASL/PLAIN and ACLs, with the superuser "admin" and the user "guest", who has no rights.
	// Both have the password "secret". The rig's clients and configs log in as admin.
	Secured bool
	// AllowViolations lets the test pass although a request broke one of Pub/Sub's limits.
	AllowViolations bool
}

// A Rig is a running sandbox with an application's clients. Faults and inspection are on its Kafka and PubSub fields.
type Rig struct {
	*sandbox.Sandbox
	Client        *kgo.Client
	Admin         *kadm.Client
	Conn          *grpc.ClientConn
	Topics        pubsubpb.PublisherClient
	Subscriptions pubsubpb.SubscriberClient

	t       T
	options Options
	// sleepers is read-locked by each sleeping control function, and locked for good before the cluster closes.
	sleepers sync.RWMutex

	mu        sync.Mutex
	published map[string][]*pubsubpb.PubsubMessage
}

// New starts a rig. It has one broker unless the options ask for more.
func New(t T, kafka ...kfake.Opt) *Rig {
	t.Helper()
	return Start(t, Options{Kafka: kafka})
}

// Start starts a rig, and points PUBSUB_EMULATOR_HOST at it so that nothing looks for Google's credentials.
// A test that runs in parallel, or has several rigs, must also use Connect.
func Start(t T, options Options) *Rig {
	t.Helper()
	if options.Secured {
		options.Kafka = slices.Concat(options.Kafka, []kfake.Opt{
			kfake.EnableSASL(), kfake.EnableACLs(),
			kfake.Superuser("PLAIN", "admin", "secret"), kfake.User("PLAIN", "guest", "secret"),
		})
		login := kgo.SASL(plain.Auth{User: "admin", Pass: "secret"}.AsMechanism())
		options.Client = append([]kgo.Opt{login}, options.Client...)
	}
	box, err := sandbox.Start(sandbox.Options{Kafka: options.Kafka, PubSub: options.PubSub})
	Must(t, err)
	t.Cleanup(func() {
		box.Close()
		if violations := box.PubSub.Violations(); len(violations) > 0 && !options.AllowViolations {
			t.Errorf("%d requests broke Pub/Sub's limits, the first: %v", len(violations), violations[0])
		}
	})

	r := &Rig{Sandbox: box, t: t, options: options, published: map[string][]*pubsubpb.PubsubMessage{}}
	t.Cleanup(r.sleepers.Lock)
	box.PubSub.Observe(r.notePublished)
	r.Client = r.NewClient()
	r.Admin = kadm.NewClient(r.Client)
	r.Conn = Dial(t, box.PubSubAddr())
	r.Topics, r.Subscriptions = pubsubpb.NewPublisherClient(r.Conn), pubsubpb.NewSubscriberClient(r.Conn)
	r.claimEmulatorVariable()
	return r
}

const emulatorVariable = "PUBSUB_EMULATOR_HOST"

// emulator guards the variable, which is one for the whole process. t.Setenv refuses parallel tests.
var emulator struct {
	sync.Mutex
	// values holds what the variable was before any rig started, and then the address of each running rig.
	values []string
}

// claimEmulatorVariable points the variable at this rig. When the test ends it goes to the newest rig that
// still runs, or back to its first value.
func (r *Rig) claimEmulatorVariable() {
	emulator.Lock()
	defer emulator.Unlock()
	if len(emulator.values) <= 1 {
		emulator.values = []string{os.Getenv(emulatorVariable)}
	}
	address := r.PubSubAddr()
	emulator.values = append(emulator.values, address)
	Must(r.t, os.Setenv(emulatorVariable, address))
	r.t.Cleanup(func() {
		emulator.Lock()
		defer emulator.Unlock()
		at := 1 + slices.Index(emulator.values[1:], address)
		emulator.values = slices.Delete(emulator.values, at, at+1)
		Must(r.t, os.Setenv(emulatorVariable, emulator.values[len(emulator.values)-1]))
	})
}

// Connect calls open while PUBSUB_EMULATOR_HOST names this rig and no other test can change it.
// Other tests wait meanwhile, so open should only make the clients. It must not start a rig.
func (r *Rig) Connect(open func()) {
	r.t.Helper()
	emulator.Lock()
	defer emulator.Unlock()
	Must(r.t, os.Setenv(emulatorVariable, r.PubSubAddr()))
	open()
}
