package rollback

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/repair/redrive"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// A place is where a record lies in one topic.
type place struct {
	partition int32
	offset    int64
}

// readBridgeLetters notes the records that Pub/Sub refused: the bridge has passed them, and the subscriber never had them.
// It comes before the snapshot, in which a letter that has been redriven is like any other message.
func (v *survey) readBridgeLetters(ctx context.Context) error {
	for _, t := range v.topics {
		if v.options.LeaveDeadLetters || !t.Publishes() {
			continue
		}
		letters := map[place]bool{}
		var err error
		if t.DeadLetterKafkaTopic != "" {
			err = v.readKafkaLetters(ctx, t, letters)
		} else if t.DeadLetterSubscription != "" {
			err = v.readPubSubLetters(ctx, t, letters)
		}
		if err != nil {
			return err
		}
		maps.DeleteFunc(letters, func(at place, _ bool) bool { return !t.afterCutover(at) })
		for at := range letters {
			t.noteUnconsumed(at.partition, at.offset)
		}
		if len(letters) > 0 {
			v.warn("the group goes back for %s of %s that the bridge could not publish; --leave-dead-letters passes over them",
				units.Count(len(letters), "dead letter"), t.KafkaTopic)
		}
	}
	return nil
}

func (t *topic) afterCutover(at place) bool {
	return at.partition >= 0 && int(at.partition) < len(t.partitions) && at.offset >= t.partitions[at.partition].Cutover
}

func (v *survey) readKafkaLetters(ctx context.Context, t *topic, letters map[place]bool) error {
	desk, err := redrive.Open(v.desk.cfg, v.desk.log)
	if err != nil {
		return err
	}
	defer desk.Close()
	pile, err := desk.List(ctx, redrive.Query{Routes: []string{t.Route.Name}, Filter: redrive.Filter{Topics: []string{t.KafkaTopic}}})
	if err != nil {
		return err
	}
	defer pile.Close()
	for _, entry := range pile.Entries {
		letter, err := pile.Letter(entry)
		if err != nil {
			return err
		}
		if from := letter.Source; from.Topic == t.KafkaTopic && from.TopicID == t.TopicID && letter.Destination == t.PubSubTopic {
			letters[place{from.Partition, from.Offset}] = true
		}
	}
	return errors.Join(pile.Unread...)
}

// readPubSubLetters reads a snapshot, since pulling the subscription itself could not show that none is left.
func (v *survey) readPubSubLetters(ctx context.Context, t *topic, letters map[place]bool) error {
	return v.readLetters(ctx, t.DeadLetterSubscription, t.DeadLetterPubSubTopic, func(message *pubsubpb.PubsubMessage) {
		story := message.GetAttributes()
		partition, badPartition := strconv.ParseInt(story["ferry_dead_partition"], 10, 32)
		offset, badOffset := strconv.ParseInt(story["ferry_dead_offset"], 10, 64)
		if story["ferry_dead_topic"] == t.KafkaTopic && story["ferry_dead_destination"] == t.PubSubTopic && badPartition == nil && badOffset == nil {
			letters[place{int32(partition), offset}] = true
		}
	})
}

// readForwarded notes what the subscription's dead-letter policy gave up on, which the subscription counts as acked.
// It comes after the snapshot: Pub/Sub forwards a message before it takes it out of the subscription.
func (v *survey) readForwarded(ctx context.Context) error {
	configured := v.target.Configured.GetDeadLetterPolicy().GetDeadLetterTopic()
	switch used := v.progress.DeadLetterTopic; {
	case v.options.LeaveDeadLetters || used == "" && configured == "":
		return nil
	case used != "" && used != configured:
		return fmt.Errorf("the config does not name its dead-letter topic %s", used)
	}
	forwarded := map[string]bool{}
	err := v.readLetters(ctx, v.desk.forwardsTo(v.target), configured, func(message *pubsubpb.PubsubMessage) {
		forward, ok := deadletter.ReadForward(message)
		if !ok || pubsub.ShortName(forward.Subscription) != pubsub.ShortName(v.Name) {
			return
		}
		id := v.identify(forward.Original)
		forwarded[id] = true
		switch {
		case v.noteUnconsumed(id):
		case id == forward.Original.GetAttributes()["ferry_id"]:
			v.strays.addID(id, forward.Published)
		default:
			v.strays.addTime(v.timestampOf(forward), forward.Published)
			v.blurred = true
		}
	})
	if len(forwarded) > 0 {
		v.warn("the group goes back for %s that the dead-letter policy forwarded; --leave-dead-letters passes over them", units.Count(len(forwarded), "message"))
	}
	return err
}

// timestampOf is that of a forwarded message's record. Without its publish time it is zero, and the record is never found.
func (v *survey) timestampOf(forward deadletter.Forward) time.Time {
	for _, t := range v.topics {
		if len(t.Inbound) > 0 && !forward.Published.IsZero() {
			return t.TimestampOf(forward.Original)
		}
	}
	return forward.Published
}

func (v *survey) readLetters(ctx context.Context, subscription, topic string, take func(*pubsubpb.PubsubMessage)) error {
	live, err := v.desk.client.Subscriptions.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: subscription})
	if err != nil {
		return fmt.Errorf("describe %s: %w", subscription, err)
	}
	if live.GetTopic() != topic || live.GetDetached() || live.GetFilter() != "" {
		return fmt.Errorf("%s does not get all of %s", subscription, topic)
	}
	_, err = v.desk.readBacklog(ctx, live, v.options, func(message *pubsubpb.PubsubMessage) bool {
		take(message)
		return true
	})
	return err
}

// forwardsTo names the subscription that keeps what the target's dead-letter policy forwards, if it has one.
func (d *Desk) forwardsTo(target handover.Target) string {
	source := target.Sources[0]
	for _, consumer := range source.Route.Consumers {
		if d.cfg.PubSub.SubscriptionName(consumer.Subscription, source.KafkaTopic) == target.Name() && consumer.DeadLetter.PubSubTopic != "" {
			return d.cfg.PubSub.SubscriptionName(consumer.DeadLetter.Subscription, source.KafkaTopic)
		}
	}
	return ""
}

func (d *Desk) deadLetterSubscriptions(target handover.Target) []string {
	names := []string{d.forwardsTo(target)}
	for _, source := range target.Sources {
		names = append(names, source.DeadLetterSubscription)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
