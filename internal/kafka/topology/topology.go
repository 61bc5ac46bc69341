// Package topology keeps one view of a Kafka cluster's topics and leaders for the whole process.
package topology

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka"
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

// ViewOf returns one broker's answer as a view. A topic that the broker has, and could not describe, has no partitions.
func ViewOf(answer kafka.Metadata) *View {
	view := &View{ClusterID: answer.ClusterID, Topics: make(map[string]Topic, len(answer.Topics))}
	for name, topic := range answer.Topics {
		if topic.Err == nil {
			leaders := make([]Leader, len(topic.Partitions))
			for number, p := range topic.Partitions {
				leaders[number] = Leader{Broker: p.Leader, Epoch: p.LeaderEpoch}
			}
			view.Topics[name] = Topic{ID: topic.ID, Leaders: leaders}
		} else if !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) && !kafka.Forbidden(topic.Err) {
			view.Topics[name] = Topic{}
		}
	}
	return view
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

// Names returns the topics' names, sorted.
func (v *View) Names() []string { return slices.Sorted(maps.Keys(v.Topics)) }

// Counts returns how many partitions each of the named topics has, leaving out those that the view lacks.
func (v *View) Counts(topics []string) map[string]int {
	counts := make(map[string]int, len(topics))
	for _, name := range topics {
		if topic, ok := v.Topics[name]; ok {
			counts[name] = len(topic.Leaders)
		}
	}
	return counts
}

// Watcher refreshes the view. A lagging broker cannot take it back to an earlier leader or fewer partitions, or remove a topic.
type Watcher struct {
	client  *kgo.Client
	topics  []string
	view    atomic.Pointer[View]
	refresh chan struct{}
}

// NewWatcher watches the named topics, or every topic if there are none.
func NewWatcher(client *kgo.Client, topics []string) *Watcher {
	w := &Watcher{client: client, topics: topics, refresh: make(chan struct{}, 1)}
	w.view.Store(&View{})
	return w
}

// View returns the latest view, which is empty at first.
func (w *Watcher) View() *View { return w.view.Load() }

// Refresh asks for a new view soon. It does not block.
func (w *Watcher) Refresh() {
	select {
	case w.refresh <- struct{}{}:
	default:
	}
}

// Look returns one view of every topic that the caller may describe, for a command that needs no later one.
func Look(ctx context.Context, client *kgo.Client) (*View, error) {
	w := NewWatcher(client, nil)
	if err := w.load(ctx); err != nil {
		return nil, err
	}
	return w.View(), nil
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
		if err != nil {
			failures++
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
		case <-w.refresh:
		}
	}
}
