package continuity

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka/group"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

// Terms returns what the bridge notes in a link's commits.
func Terms(l config.Link) note.Terms {
	terms := note.Terms{Destination: l.PubSubTopic, Ordering: string(l.Route.Ordering)}
	if l.Route.Ordering == mapping.OrderByLanes {
		terms.Ordering += fmt.Sprintf("/%d", l.Route.Lanes)
	}
	return terms
}

// OtherDestination reports whether a commit says that its records went to another topic.
func OtherDestination(then, now note.Terms) bool {
	return then.Destination != "" && then.Destination != now.Destination
}

func otherTerms(then, now note.Terms) bool {
	return OtherDestination(then, now) || then.Ordering != "" && then.Ordering != now.Ordering
}

// Contradicted reports whether any of a link's commits was made under terms that the link may not take over.
func Contradicted(l config.Link, commits kadm.OffsetResponses) bool {
	now := Terms(l)
	for number := range commits[l.KafkaTopic] {
		if otherTerms(note.Find(commits, l.KafkaTopic, number).Note.Terms, now) {
			return true
		}
	}
	return false
}

// Superseded reports whether the link has since run in another group. The store must have been synced.
func Superseded(l config.Link, store *state.Store) bool {
	then, found, _ := state.Links.Get(store, Link{Link: l, Direction: config.ToPubSub}.entryName()) // a review reports a damaged entry
	return found && then.Group != l.Group
}

func (r *Review) toPubSub(ctx context.Context, l Link, known *knowledge) error {
	commits, err := known.commits(ctx, l.Group)
	if err != nil {
		return err
	}
	then, found, err := state.Links.Get(r.memory.State, l.entryName())
	if err != nil {
		return err
	}
	if then.Group != l.Group {
		r.links[l.entryName()] = state.LinkEntry{Group: l.Group}
	}
	switch {
	case found && then.Group != l.Group:
		err = r.carry(ctx, l, then.Group, known)
	case !found && len(commits[l.KafkaTopic]) == 0:
		err = r.findPredecessor(ctx, l, known)
	}
	if err != nil {
		return err
	}
	return r.compareTerms(l, commits)
}

// compareTerms compares the link's terms with those in each of its commits and stored positions.
// It also prepares the corrected positions that Accept would write.
func (r *Review) compareTerms(l Link, commits kadm.OffsetResponses) error {
	now := Terms(l.Link)
	var others []note.Terms
	adopt := func(c *note.Committed) (differed bool) {
		differed = otherTerms(c.Note.Terms, now)
		if differed {
			others, c.Note.Terms = append(others, c.Note.Terms), now
		}
		return differed
	}
	if Contradicted(l.Link, commits) {
		r.contradicted = append(r.contradicted, l.Link)
	}
	for number := range l.Partitions {
		committed := note.Find(commits, l.KafkaTopic, number)
		adopt(&committed)
		name := state.PartitionName(l.Group, l.KafkaTopic, number)
		position, kept := r.positions[name]
		if !kept {
			var err error
			position, kept, err = state.Positions.Get(r.memory.State, name)
			if err != nil {
				return err
			}
		}
		if recalled := note.FromPosition(position); kept && committed.YieldsTo(position) && adopt(&recalled) {
			position.Note = recalled.Position().Note
			r.positions[name] = position
		}
	}
	if i := slices.IndexFunc(others, func(then note.Terms) bool { return OtherDestination(then, now) }); i >= 0 {
		r.Changes = append(r.Changes, l.change("the destination of group "+l.Group, others[i].Destination, now.Destination, Held,
			"each would get only a part of the records",
			`For a second destination, or to copy the topic anew, give this route another kafka.group, or group: "". `+
				"To leave the old one for good, and send the new one only what the group has not yet copied, stop the old bridge or give it this config, and"))
	} else if len(others) > 0 {
		r.Changes = append(r.Changes, l.change("ordering", others[0].Ordering, now.Ordering, Held,
			"a subscriber that is behind could get a key's new records before its old ones",
			"Put the old setting back. Or stop the old bridge or give it this config, let every subscription of "+l.PubSubTopic+" catch up, and then"))
	}
	return nil
}

// adoption puts the links' terms in their commits. It goes by those of the moment, since the old bridge may have run on after the review.
func adoption(links []config.Link) group.Amendment {
	revise := func(commits kadm.OffsetResponses) (offsets kadm.Offsets) {
		for _, l := range links {
			for number := range commits[l.KafkaTopic] {
				if c := note.Find(commits, l.KafkaTopic, number); otherTerms(c.Note.Terms, Terms(l)) {
					c.Note.Terms = Terms(l)
					offsets.Add(kadm.Offset{Topic: l.KafkaTopic, Partition: number, At: c.Offset, LeaderEpoch: c.Epoch, Metadata: c.Note.Metadata()})
				}
			}
		}
		return offsets
	}
	return group.Amendment{Topics: lists.Map(links, func(l config.Link) string { return l.KafkaTopic }), Revise: revise}
}
