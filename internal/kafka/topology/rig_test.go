package topology_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/kafka/topology/topologytest"
)

const patience = 30 * time.Second

// A rig is three brokers and the topic "orders", whose two partitions broker 1 leads in epoch 1. Broker 0 is the only seed.
type rig struct {
	*kfake.Cluster
	topologytest.Metadata
	t        *testing.T
	client   *kgo.Client
	watcher  *topology.Watcher
	attempts chan attempt
}

type attempt struct {
	*topology.View
	err error
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T, options ...kfake.Opt) *rig {
	t.Parallel()
	r := &rig{t: t, attempts: make(chan attempt)}
	r.Cluster = kfake.MustCluster(append([]kfake.Opt{kfake.NumBrokers(3), kfake.SeedTopics(2, "orders"), r.Option()}, options...)...)
	t.Cleanup(r.Close)
	for partition := range int32(2) {
		must(t, r.MoveTopicPartition("orders", partition, int32(len(r.ListenAddrs())/2)))
	}
	var err error
	r.client, err = kgo.NewClient(kgo.SeedBrokers(r.ListenAddrs()[0]))
	must(t, err)
	t.Cleanup(r.client.Close)
	return r
}

// watch returns the first attempt.
func (r *rig) watch(interval time.Duration, topics ...string) attempt {
	r.watcher = topology.NewWatcher(r.client, topics)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	r.t.Cleanup(func() { cancel(); <-done })
	go func() {
		defer close(done)
		r.watcher.Run(ctx, interval, func(view *topology.View, err error) {
			select {
			case r.attempts <- attempt{view, err}:
			case <-ctx.Done():
			}
		})
	}()
	return r.next()
}

func (r *rig) next() attempt {
	r.t.Helper()
	select {
	case a := <-r.attempts:
		return a
	case <-time.After(patience):
		r.t.Fatal("the watcher made no attempt")
		return attempt{}
	}
}

// always checks enough views for every broker to have been asked first.
func (r *rig) always(holds func(*topology.View) bool) {
	r.t.Helper()
	for range 12 {
		if a := r.next(); !holds(a.View) {
			r.t.Fatalf("a view differs: %+v, %v", a.View, a.err)
		}
	}
}

func (r *rig) await(what string, holds func(*topology.View) bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); ; {
		if a := r.next(); holds(a.View) {
			return
		} else if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s: %+v, %v", what, a.View, a.err)
		}
	}
}
