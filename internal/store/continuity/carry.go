package continuity

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka/group"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

// carry hands the positions of a link's old group to its new one. They go through the state topic,
// since Kafka takes no commit from outside for a group that already has members.
func (r *Review) carry(ctx context.Context, l Link, from string, known *knowledge) error {
	former := known.former(ctx, from)
	commits, err := former.commits, former.err
	// During a rebalance, Kafka shows neither the group's protocol nor its members' topics.
	running := (former.Protocol == group.Protocol || former.Protocol == "") && former.MayRead(l.KafkaTopic)
	hidden := errors.Is(err, kerr.GroupAuthorizationFailed)
	if err != nil && !hidden {
		return err
	}
	carried, takenOver := false, false
	for number := range l.Partitions {
		old, err := r.memory.reached(commits, from, l.KafkaTopic, number)
		switch {
		case err != nil:
			return err
		case OtherDestination(old.Note.Terms, Terms(l.Link)):
			takenOver = true
		case old.Offset >= 0:
			position := old.Position()
			position.Carried, carried = !old.Expired, true
			r.positions[state.PartitionName(l.Group, l.KafkaTopic, number)] = position
		}
	}
	effect, consequence, cure := GoesOn, "the new group goes on where the old one stood", ""
	switch {
	case running && (carried || !takenOver):
		effect, consequence = Waits, "a bridge still copies the topic in the old group"
		cure = "Stop that bridge, or give it this config. This one then goes on by itself, where that one stood."
	case !carried:
		consequence = "the old group holds no position for this destination, so the new one begins at kafka.start"
	case hidden:
		effect, consequence = Held, "the old group may not be described, so it is not known where it stood"
		cure = "Grant DESCRIBE on the old group. Or, to go on from where the state topic last saw it, which can repeat records,"
	}
	r.Changes = append(r.Changes, l.change("kafka.group", from, l.Group, effect, consequence, cure))
	return nil
}

// reached is how far a bridge has come in a group. Another program's commit counts only if it moved the bridge back.
func (m Memory) reached(commits kadm.OffsetResponses, name, topic string, number int32) (note.Recalled, error) {
	committed, err := note.Recall(commits, m.State, name, topic, number)
	if err != nil || committed.Kept || committed.Note.Version > 0 {
		return committed, err
	}
	kept, err := note.Recall(nil, m.State, name, topic, number)
	kept.Expired = false
	if committed.Offset < kept.Offset {
		kept.Offset, kept.Epoch = committed.Offset, committed.Epoch
	}
	return kept, err
}

// findPredecessor covers a link that neither its group nor the state topic knows, and that may yet have run before.
func (r *Review) findPredecessor(ctx context.Context, l Link, known *knowledge) error {
	if l.Group != l.DefaultGroup() {
		commits, err := known.commits(ctx, l.DefaultGroup())
		if len(commits[l.KafkaTopic]) > 0 && err == nil {
			return r.carry(ctx, l, l.DefaultGroup(), known)
		} else if err != nil && !errors.Is(err, kerr.GroupAuthorizationFailed) { // a forbidden group cannot have been this link's
			return err
		}
	}
	positions, err := known.positions().Below(state.PartitionName("", l.KafkaTopic, 0))
	if _, own := positions[l.Group]; own || err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(positions)) {
		// Its destination is this one with the project spelled the other way, or was never noted.
		destination := note.FromPosition(positions[name]).Note.Destination
		alike := pubsub.MayBeOneResource(destination, l.PubSubTopic) || destination == "" && !config.IsDefaultGroup(name, l.KafkaTopic)
		if alike && !known.usesGroup(name, l.KafkaTopic) {
			r.Changes = append(r.Changes, l.change("the topic's group", name, l.Group, Held,
				"if that was this route's, the new one would send records again, or skip some",
				"If it was, set kafka.group to it, and run the bridge before you rename it. If not, to begin at kafka.start,"))
			break
		}
	}
	return nil
}

func (k *knowledge) usesGroup(name, kafkaTopic string) bool {
	return slices.ContainsFunc(k.links()[kafkaTopic], func(l config.Link) bool { return l.Route.Publishes() && l.Group == name })
}
