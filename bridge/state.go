package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/backoff"
	"github.com/topicferry/topicferry/internal/state"
)

// syncState reads the state topic. If that is missing and cannot be made, or is not ours to use, it only warns.
func (b *Bridge) syncState(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, positionTimeout/2)
	defer cancel()
	err := b.state.Sync(ctx)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		b.createState.Do(func() { b.createStateTopic(ctx) })
		err = b.state.Sync(ctx)
	}
	if !errors.Is(err, state.ErrUnusable) {
		return err
	}
	b.warnOfState.Do(func() {
		b.log.Warn("no state topic", zap.String("where", b.config.Kafka.StateTopic),
			zap.String("cause", "the bridge can neither read nor create it, so a renamed group or subscription goes unnoticed, "+
				"as do a topic that is re-created and offsets that expire while the bridge is stopped"),
			zap.String("cure", "Run topicferry apply, which creates it, and grant the bridge READ and WRITE on it."))
	})
	return nil
}

// createStateTopic returns once the brokers know the topic, or have refused it.
func (b *Bridge) createStateTopic(ctx context.Context) {
	if b.state.Create(ctx) != nil {
		return
	}
	b.log.Info("created the state topic", zap.String("where", b.config.Kafka.StateTopic))
	for errors.Is(b.state.Sync(ctx), kerr.UnknownTopicOrPartition) && ctx.Err() == nil {
		backoff.Sleep(ctx, 100*time.Millisecond)
	}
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
