package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/filter"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

func (v *verifier) takes(route *config.Route) bool {
	return len(v.Routes) == 0 || slices.Contains(v.Routes, route.Name)
}

// legsOf returns the directions of the chosen links, in their order.
func (v *verifier) legsOf(ctx context.Context, links []env.Link) (legs []*leg) {
	var describing errgroup.Group
	describing.SetLimit(largeAtOnce)
	for _, link := range links {
		for _, direction := range []config.Direction{config.ToPubSub, config.ToKafka} {
			if !v.takes(link.Route) || link.Route.Direction != direction && link.Route.Direction != config.Both {
				continue
			}
			leg := &leg{
				link: link.Link, name: state.LinkName(link.Link), direction: direction,
				ordered: link.Route.Ordering != mapping.OrderNone, doubt: link.Refused,
			}
			leg.mended = v.lackedEarlier(leg.name)
			leg.passes = func(map[string]string) bool { return true }
			leg.doubt = cmp.Or(leg.doubt, v.sharesWithRetired(link.Link))
			legs = append(legs, leg)
			if direction == config.ToKafka && leg.doubt == nil && (v.By != ByContent || link.PubSubTopic == "") {
				describing.Go(func() error {
					leg.doubt = v.describeSubscription(ctx, leg)
					return nil
				})
			}
		}
	}
	_ = describing.Wait() // failures are the legs' doubts
	for _, leg := range legs {
		leg.twoWay = slices.ContainsFunc(links, func(other env.Link) bool {
			return other.KafkaTopic == leg.link.KafkaTopic && other.Route.Direction != leg.direction &&
				(other.PubSubTopic == "" || other.PubSubTopic == leg.link.PubSubTopic)
		})
	}
	return legs
}

// describeSubscription finds out which messages the bridge is meant to get.
func (v *verifier) describeSubscription(ctx context.Context, leg *leg) error {
	name := leg.link.Subscription
	found, err := v.workspace.Subscription(ctx, name)
	if err != nil {
		return describeFailure(name, err)
	}
	topic, err := env.SubscribedTopic(leg.link, found.GetTopic())
	leg.link.PubSubTopic = cmp.Or(topic, leg.link.PubSubTopic)
	if found.GetTopic() == pubsub.DeletedTopic || found.GetDetached() {
		return fmt.Errorf("%s has lost its topic", name)
	} else if err != nil {
		return err
	}
	passes, err := filter.Parse(found.GetFilter())
	if err != nil {
		return fmt.Errorf("read the filter of %s: %w", name, err)
	}
	leg.passes, leg.receivesInOrder = passes, found.GetEnableMessageOrdering()
	if found.GetFilter() != "" {
		leg.notes = append(leg.notes, "messages that the filter of "+name+" leaves out are not compared")
	}
	leg.unwrapped = leg.link.Route.Unwrapped()
	if leg.unwrapped {
		if leg.link.Route.Kafka.Attributes == mapping.AsFields {
			return fmt.Errorf("%s is pushed unwrapped, so nothing says which attributes should have become fields of the value", name)
		}
		leg.notes = append(leg.notes, "the messages come unwrapped, so the headers of those born in Pub/Sub are not compared, "+
			"and a record born in Kafka is altered if HTTP has changed its attributes")
	}
	if found.GetDeadLetterPolicy() != nil {
		leg.notes = append(leg.notes, "messages that the dead-letter policy of "+name+" has forwarded count as missing")
	}
	return nil
}

// pairingsOf groups legs by Pub/Sub topic, so that merged topics and both directions share one reading.
func (v *verifier) pairingsOf(legs []*leg, links []env.Link) (pairings []*pairing) {
	byTopic := map[string]*pairing{}
	for _, leg := range legs {
		p := byTopic[leg.link.PubSubTopic]
		if p == nil || leg.doubt != nil {
			p = &pairing{verifier: v, topic: leg.link.PubSubTopic, merged: map[string]bool{}}
			pairings = append(pairings, p)
		}
		if leg.doubt == nil {
			byTopic[p.topic] = p
		}
		leg.log, p.chosen = p.join(leg.link), append(p.chosen, leg)
		if v.By != ByContent {
			p.legs = append(p.legs, leg)
		} else if len(p.legs) == 0 {
			leg.direction, p.legs = config.Both, append(p.legs, leg)
		}
	}
	for _, link := range links {
		p := byTopic[link.PubSubTopic]
		if p == nil || !link.Route.Publishes() {
			continue
		}
		// Nothing says which Kafka topic an application's message belongs to, so all are needed.
		p.merged[link.KafkaTopic] = true
		if v.By == ByContent {
			p.join(link.Link)
		}
	}
	return pairings
}

// join returns the number of a Kafka topic's log.
func (p *pairing) join(link config.Link) int {
	if log := slices.IndexFunc(p.links, func(l config.Link) bool { return l.KafkaTopic == link.KafkaTopic }); log >= 0 {
		return log
	}
	p.links = append(p.links, link)
	return len(p.links) - 1
}
