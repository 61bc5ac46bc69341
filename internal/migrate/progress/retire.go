package progress

import (
	"fmt"
	"maps"
	"slices"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const mostGroupsNamed = 3

// objections to retiring a topic are known facts, or things that could not be seen.
type objections struct{ facts, doubts []string }

func (o *objections) fact(reason string) { o.facts = appendNew(o.facts, reason) }

func (o *objections) doubt(reason string) { o.doubts = appendNew(o.doubts, reason) }

func appendNew(reasons []string, reason string) []string {
	if slices.Contains(reasons, reason) {
		return reasons
	}
	return append(reasons, reason)
}

func (e *evidence) retirement(topic string) Retirement {
	var o objections
	accounted := map[string]bool{}
	for _, link := range e.links[topic] {
		if !link.Route.Publishes() {
			continue
		}
		accounted[link.Group] = true
		for _, consumer := range link.Route.Consumers {
			accounted[consumer.Group] = true
			e.objectToConsumer(&o, link, consumer)
		}
		e.objectToWriters(&o, link)
	}
	if len(accounted) == 0 {
		o.fact("no route copies it to Pub/Sub")
	} else {
		e.objectToOtherGroups(&o, topic, accounted)
	}

	verdict := Retirement{Answer: Yes, Reasons: append(append([]string{}, o.facts...), o.doubts...)}
	if len(o.facts) > 0 {
		verdict.Answer = No
	} else if len(o.doubts) > 0 {
		verdict.Answer = CannotTell
	}
	return verdict
}

func (e *evidence) objectToConsumer(o *objections, link config.Link, consumer config.Consumer) {
	handover, err := e.handover(link, consumer)
	g, name := e.groups[consumer.Group], consumer.Group
	switch {
	case err != nil:
		o.doubt("the phase of group " + name + " cannot be read: " + kafka.Why(err))
	case handover.Phase != state.OnPubSub:
		o.fact("group " + name + " is not cut over")
	case e.backOnKafka(link.KafkaTopic, handover):
		o.fact("group " + name + " has read Kafka since its cutover")
	case g.membersErr != nil:
		o.doubt("group " + name + " cannot be described: " + kafka.Why(g.membersErr))
	}
}

func (e *evidence) objectToWriters(o *objections, link config.Link) {
	if link.Refused != nil {
		o.fact("route " + link.Route.Name + " does not copy it")
	}
	switch producers := e.producers(link); producers.Writing {
	case Yes:
		o.fact(producers.Detail)
	case CannotTell:
		o.doubt(producers.Detail)
	}
	switch tails := e.tails[link]; {
	case len(tails) == 0, e.groups[link.Group].offsetsErr != nil: // the doubt about producers says why
	case slices.ContainsFunc(tails, (*tail).uncopied):
		o.fact("route " + link.Route.Name + " has not copied everything")
	case !slices.ContainsFunc(tails, (*tail).begun):
		o.fact("route " + link.Route.Name + " has not read it yet")
	}
}

// objectToOtherGroups looks at the groups that the config does not name.
func (e *evidence) objectToOtherGroups(o *objections, topic string, accounted map[string]bool) {
	var reading, idle, hidden []string
	for _, name := range slices.Sorted(maps.Keys(e.groups)) {
		switch g := e.groups[name]; {
		case accounted[name]:
		case g.members[topic] > 0:
			reading = append(reading, name)
		case len(g.offsets[topic]) > 0:
			idle = append(idle, name)
		case g.membersErr != nil:
			hidden = append(hidden, name)
		}
	}
	if len(reading) > 0 {
		o.fact("it is read by " + groupList(reading) + ", which the config does not name")
	}
	if len(idle) > 0 {
		// Kafka drops an empty group's offsets after a week, so any that remain may be recent.
		o.doubt("it has offsets of " + groupList(idle) + ", with no members, and Kafka does not say how old they are")
	}
	if len(hidden) > 0 {
		o.doubt(groupList(hidden) + " cannot be described")
	}
	if e.groupsGap != "" {
		o.doubt(e.groupsGap)
	}
}

func groupList(names []string) string {
	if len(names) == 1 {
		return "group " + names[0]
	}
	return "groups " + units.Few(names, mostGroupsNamed)
}

// handover returns a consumer's entry, which is OnKafka if there is none.
func (e *evidence) handover(link config.Link, consumer config.Consumer) (state.Handover, error) {
	if e.handoversErr != nil {
		return state.Handover{}, e.handoversErr
	}
	handover, found, err := state.Handovers.Get(e.handovers, e.cfg.PubSub.SubscriptionName(consumer.Subscription, link.KafkaTopic))
	switch {
	case err != nil:
	case !found, handover.Group != consumer.Group && handover.Phase == state.OnKafka:
		handover = state.Handover{Group: consumer.Group, Phase: state.OnKafka}
	case handover.Group != consumer.Group:
		err = fmt.Errorf("its subscription was handed to group %s", handover.Group)
	case !handover.Phase.Known():
		err = fmt.Errorf("only a newer topicferry knows the phase %q", handover.Phase)
	}
	return handover, err
}

// backOnKafka reports a group that has members again, or has committed past where its cutover found it.
func (e *evidence) backOnKafka(topic string, handover state.Handover) bool {
	left := state.HandoverTopic{Name: topic}
	for _, t := range handover.Topics {
		if t.Name == topic && !state.Recreated(t.ID, state.TopicID(e.view.Topics[topic].ID)) {
			left = t
		}
	}
	g := e.groups[handover.Group]
	return left.PassedBy(g.offsets) || g.members[topic] > 0
}
