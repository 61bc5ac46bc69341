package wait

import (
	"context"
	"slices"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/repair/redrive"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// noteDeadLetters says what a leg that is done may have settled without copying it.
// Letters in Pub/Sub are not read: only silence would end that, and the leases would hide them from a redrive.
func (w *waiter) noteDeadLetters(ctx context.Context) {
	var inKafka []*Leg
	for _, leg := range lists.Filter(w.legs, func(l *Leg) bool { return l.Result == Done }) {
		switch {
		case slices.ContainsFunc(leg.links, func(l env.Link) bool { return l.DeadLetterPubSubTopic != "" }):
			leg.notef("its dead letters are in Pub/Sub and were not counted; %s shows them", leg.command("dlq list"))
		case slices.ContainsFunc(leg.links, func(l env.Link) bool { return l.DeadLetterKafkaTopic != "" }):
			inKafka = append(inKafka, leg)
		default:
			leg.DeadLetters = new(0)
		}
		if leg.forwards {
			leg.notef("its subscription has a dead-letter policy, and what that has forwarded counts as settled")
		}
		if leg.Direction == config.ToPubSub && leg.route.Kafka.Start == config.Latest {
			leg.notef("start: latest has left out what Kafka held when the bridge first read it")
		}
	}
	if len(inKafka) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	letters, err := redrive.Describe(ctx, w.env, redrive.Query{Routes: lists.Map(inKafka, func(l *Leg) string { return l.Name })})
	for _, leg := range inKafka {
		if err != nil {
			leg.notef("its dead letters could not be counted (%v); %s shows them", err, leg.command("dlq list"))
			continue
		}
		leg.DeadLetters = new(lists.Count(letters, leg.owns))
		if *leg.DeadLetters > 0 {
			leg.notef("not copied: %s; run %s before a producer moves, or they will follow its newer records",
				units.Count(*leg.DeadLetters, "dead letter"), leg.command("dlq redrive"))
		}
	}
}

func (l *Leg) owns(letter deadletter.Letter) bool {
	return letter.Direction == l.Direction && slices.ContainsFunc(l.links, func(link env.Link) bool {
		if l.Direction == config.ToPubSub {
			return letter.Source.Topic == link.KafkaTopic && letter.Destination == link.PubSubTopic
		}
		return letter.Source.Subscription == link.Subscription && letter.Destination == link.KafkaTopic
	})
}
