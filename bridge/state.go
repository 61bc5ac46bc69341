package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/state"
)

// readState reads the state topic, after creating it if need be. Its error is state.ErrUnusable if that is refused.
func (b *Bridge) readState(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, positionTimeout/2)
	defer cancel()
	err := b.state.Sync(ctx)
	if !errors.Is(err, kerr.UnknownTopicOrPartition) || b.stateRefused.Load() {
		return err
	}
	if err := b.createState(ctx); err != nil {
		return err
	}
	return b.state.Sync(ctx)
}

// syncState is readState for those who can do without the topic.
func (b *Bridge) syncState(ctx context.Context) error {
	if err := b.readState(ctx); !errors.Is(err, state.ErrUnusable) {
		return err
	}
	return nil
}

// createState returns nil once the brokers know the state topic, or have refused it.
func (b *Bridge) createState(ctx context.Context) error {
	b.creatingState.Lock()
	defer b.creatingState.Unlock()
	missing := func() bool { return errors.Is(b.state.Sync(ctx), kerr.UnknownTopicOrPartition) }
	if b.stateRefused.Load() || !missing() { // another worker came first
		return nil
	}
	err := b.state.Create(ctx)
	// Too few brokers, or one that fails, may be well at the next attempt.
	refusal, answered := errors.AsType[*kerr.Error](err)
	if answered && !refusal.Retriable && refusal != kerr.UnknownServerError && refusal != kerr.InvalidReplicationFactor {
		b.stateRefused.Store(true)
		return nil
	} else if err != nil {
		return err
	}
	b.log.Info("created the state topic", zap.String("where", b.config.Kafka.StateTopic))
	for missing() && ctx.Err() == nil {
		retry.Sleep(ctx, 100*time.Millisecond)
	}
	return ctx.Err()
}

// firstTopics reads the state topic, and returns the topics that a route had when it first ran.
// That keeps start: latest from skipping a topic that came to match while the bridge was stopped.
func (b *Bridge) firstTopics(ctx context.Context, r *route) ([]string, error) {
	if err := b.syncState(ctx); err != nil || !r.startsPatternAtLatest() {
		return r.topicsAtStart, err
	}
	name := fmt.Sprintf("%s/%s/%s", b.config.PubSub.Project, r.config.PubSub.Topic, r.config.Kafka.TopicPattern)
	beginning, found, err := state.Beginnings.Get(b.state, name)
	if !found && err == nil {
		beginning.Topics = r.topicsAtStart
		if err = state.Beginnings.Put(ctx, b.state, map[string]state.Beginning{name: beginning}); errors.Is(err, state.ErrUnusable) {
			err = nil
		}
	}
	return beginning.Topics, err
}

func (r *route) startsPatternAtLatest() bool {
	return r.direction == config.ToPubSub && r.config.Kafka.TopicPattern != "" && r.config.Kafka.Start == config.Latest
}
