package handoff

import (
	"cmp"
	"context"
	"slices"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/provision"
)

func (r *reading) forTopic(ctx context.Context, links []env.Link) {
	r.sheet.KafkaTopic = links[0].KafkaTopic
	pairs := lists.Map(lists.Group(r.readPubSub(ctx, links, nil), pair.name), func(alike []pair) pair { return alike[0] })
	placements := r.placements(ctx, pairs, r.sheet)
	for _, p := range pairs {
		topic := Topic{
			Name: p.PubSubTopic, Source: r.source(p), Placement: placements[p.name()], Groups: r.groupsOf(p), Rights: r.rights(p.PubSubTopic),
		}
		if r.bridgeAgrees(ctx, p) {
			topic.Library.Route = r.routeText(p, topic.Placement)
		}
		if p.back != nil {
			topic.DeadLetterTopic = cmp.Or(p.back.DeadLetterKafkaTopic, p.back.DeadLetterPubSubTopic)
			topic.MaxMessageBytes = r.readMaxMessageBytes(ctx, p)
		}
		r.sheet.Topics = append(r.sheet.Topics, topic)
	}
	if len(pairs) > 1 {
		r.sheet.report(provision.Warning, r.sheet.KafkaTopic, "publish to one that is copied to Kafka, from where the bridge feeds the rest; if none is, publish to each",
			"it is bridged with %d Pub/Sub topics", len(pairs))
	}
	r.sheet.Steps, r.sheet.WayBack = r.producerSteps(pairs)
}

func (r *reading) groupsOf(p pair) []Group {
	groups := []Group{}
	for _, link := range r.links {
		if link.Refused != nil || link.KafkaTopic != p.KafkaTopic || link.PubSubTopic != p.PubSubTopic {
			continue
		}
		for i, subscription := range r.cfg.ConsumerSubscriptions(link.Link) {
			name := link.Route.Consumers[i].Group
			if group := (Group{Name: name, Phase: r.handover(subscription, name).Phase}); !slices.Contains(groups, group) {
				groups = append(groups, group)
			}
		}
	}
	return groups
}

// readMaxMessageBytes returns 0 if Kafka does not tell.
func (r *reading) readMaxMessageBytes(ctx context.Context, p pair) int64 {
	if p.CheckTopic() != nil {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	settings := kafka.TopicSettings(ctx, r.env.Kafka, p.KafkaTopic, kafka.MaxMessageBytes)
	if settings.Err != nil {
		r.unknown(p.KafkaTopic, "DESCRIBE_CONFIGS on the topic", "its max.message.bytes is not known", settings.Err)
	}
	return max(settings.Number(kafka.MaxMessageBytes), 0)
}
