package pubsubd

import (
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

type topic struct {
	config        *pubsubpb.Topic // replaced, never changed, so replies may share it
	subscriptions map[string]*subscription
	snapshots     map[string]*snapshot
	retained      queue[*message]
	keyRates      keyRates
	stats         TopicStats
	policy        policy
}

func (t *topic) retention() time.Duration { return t.config.GetMessageRetentionDuration().AsDuration() }

func (t *topic) add(messages []*message) {
	t.stats.Messages += len(messages)
	if t.retention() > 0 {
		t.retained = append(t.retained, messages...)
	} else if len(t.subscriptions)+len(t.snapshots) == 0 {
		t.stats.Discarded += len(messages)
	}
	for _, sub := range t.subscriptions {
		sub.add(messages)
	}
	for _, snapshot := range t.snapshots {
		snapshot.messages = append(snapshot.messages, messages...)
	}
}

func (t *topic) sweep(now time.Time) {
	for len(t.retained) > 0 && now.Sub(t.retained[0].published) >= t.retention() {
		t.retained.pop()
	}
	t.keyRates.sweep(now)
}
