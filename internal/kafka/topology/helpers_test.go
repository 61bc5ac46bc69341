package topology_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/kafka/topology/topologytest"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A fixture is three brokers and the topic "orders", whose two partitions broker 1 leads in epoch 1. Broker 0 is the only seed.
type fixture struct {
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

func newFixture(t *testing.T, options ...kfake.Opt) *fixture {
	t.Parallel()
	r := &fixture{t: t, attempts: make(chan attempt)}
	r.Cluster = rig.Cluster(t, append([]kfake.Opt{kfake.NumBrokers(3), kfake.SeedTopics(2, "orders"), r.Option()}, options...)...)
	for partition := range int32(2) {
		rig.Must(t, r.MoveTopicPartition("orders", partition, int32(len(r.ListenAddrs())/2)))
	}
	var err error
	r.client, err = kgo.NewClient(kgo.SeedBrokers(r.ListenAddrs()[0]))
	rig.Must(t, err)
	t.Cleanup(r.client.Close)
	return r
}

// watch returns the first attempt.
func (r *fixture) watch(interval time.Duration, topics ...string) attempt {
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

func (r *fixture) next() attempt {
	r.t.Helper()
	select {
	case a := <-r.attempts:
		return a
	case <-time.After(rig.Timeout):
		r.t.Fatal("the watcher made no attempt")
		return attempt{}
	}
}

// always checks enough views for every broker to have been asked first.
func (r *fixture) always(holds func(*topology.View) bool) {
	r.t.Helper()
	for range 12 {
		if a := r.next(); !holds(a.View) {
			r.t.Fatalf("a view differs: %+v, %v", a.View, a.err)
		}
	}
}

func (r *fixture) await(what string, holds func(*topology.View) bool) {
	r.t.Helper()
	for deadline := time.Now().Add(rig.Timeout); ; {
		if a := r.next(); holds(a.View) {
			return
		} else if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s: %+v, %v", what, a.View, a.err)
		}
	}
}
