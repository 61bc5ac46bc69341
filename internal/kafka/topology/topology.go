// Package topology keeps one view of a Kafka cluster's topics and leaders for the whole process.
package topology

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// minAge keeps a storm of failing requests from becoming a storm of metadata requests.
	minAge = 200 * time.Millisecond
	// maxAge is what that pause grows to while refreshing changes nothing, as when a partition stays without a leader.
	maxAge = time.Second
)

// View is the cluster at one moment. It never changes.
type View struct {
	ClusterID string
	// Topics holds those that exist and that we may describe. It is nil until a refresh has succeeded.
	Topics map[string]Topic
}

// Topic is one incarnation of a topic.
type Topic struct {
	ID      [16]byte
	Leaders []Leader // by partition
}

func (t Topic) equal(other Topic) bool {
	return t.ID == other.ID && slices.Equal(t.Leaders, other.Leaders)
}

// Leader is the broker that serves a partition.
type Leader struct{ Broker, Epoch int32 }

// Leader reports false while the partition has none, or does not exist.
func (v *View) Leader(topic string, partition int32) (Leader, bool) {
	leaders := v.Topics[topic].Leaders
	if int(partition) >= len(leaders) {
		return Leader{}, false
	}
	return leaders[partition], leaders[partition].Broker >= 0
}

// Watcher refreshes the view. A lagging broker cannot take it back to an earlier leader or fewer partitions, or remove a topic.
type Watcher struct {
	client *kgo.Client
	topics []string
	view   atomic.Pointer[View]
	stale  chan struct{}
}

// NewWatcher watches the named topics, or every topic if there are none.
func NewWatcher(client *kgo.Client, topics []string) *Watcher {
	w := &Watcher{client: client, topics: topics, stale: make(chan struct{}, 1)}
	w.view.Store(&View{})
	return w
}

// View returns the latest view, which is empty at first.
func (w *Watcher) View() *View { return w.view.Load() }

// Refresh asks for a new view soon. It does not block.
func (w *Watcher) Refresh() {
	select {
	case w.stale <- struct{}{}:
	default:
	}
}

// Start runs the watcher in the background, and waits for its first attempt, or until ctx ends. It calls refreshed
// after every attempt. The watcher goes on until stop is called, also after an error.
func (w *Watcher) Start(ctx context.Context, interval time.Duration, refreshed func()) (stop func(), err error) {
	watching, cancel := context.WithCancel(context.WithoutCancel(ctx))
	first := make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() {
		w.Run(watching, interval, func(_ *View, err error) {
			select {
			case first <- err:
			default:
			}
			refreshed()
		})
	})
	select {
	case err = <-first:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return func() { cancel(); running.Wait() }, err
}

// Run calls observe after every attempt to refresh, until ctx ends. After a failure the view is the old one.
func (w *Watcher) Run(ctx context.Context, interval time.Duration, observe func(*View, error)) {
	backoff := retry.Policy{Initial: minAge, Max: min(interval, 5*time.Second)}
	for failures, pause := 0, minAge; ; {
		before := w.View()
		err := w.load(ctx)
		if ctx.Err() != nil {
			return
		}
		observe(w.View(), err)
		wait := interval
		failures++
		if err != nil {
			wait = backoff.Delay(failures)
		} else {
			failures = 0
		}
		due := time.After(wait)
		pause = min(pause+minAge/2, maxAge)
		if !maps.EqualFunc(before.Topics, w.View().Topics, Topic.equal) {
			pause = minAge
		}
		if !retry.Sleep(ctx, min(pause, wait)) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-due:
			pause = minAge
		case <-w.stale:
		}
	}
}
