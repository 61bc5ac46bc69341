package handoff

import (
	"context"
	"slices"

	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/mapping"
)

// maxVariableBytes is what Linux allows for one environment variable, less room for its name.
const maxVariableBytes = 131_000

func (r *reading) addConsumed(ctx context.Context, sub *Subscription, entry state.Handover, pairs []pair) {
	if !sub.Settings.UsesLibrary() {
		sub.Repeats = &Repeats{AtMost: entry.Repeats, Uncovered: entry.Repeats}
		return
	}
	stored := entry.Consumed
	if stored == nil { // Nothing says which repeats were born in Kafka.
		stored = &state.Consumed{Below: map[string]int64{}, Uncovered: entry.Repeats}
		for _, topic := range entry.Topics {
			at := slices.IndexFunc(pairs, func(p pair) bool { return p.KafkaTopic == topic.Name })
			if at < 0 || !r.rebuildBelow(ctx, stored.Below, topic, pairs[at]) {
				r.sheet.report(provision.Warning, sub.Name, "let the subscriber expect those repeats",
					"an earlier version cut it over, and the consumed value leaves out all or part of %s, where it is not sure what the group had consumed", topic.Name)
			}
		}
	}
	text := mapping.Consumed{Below: stored.Below, IDs: stored.IDs}.String()
	sub.Library.Consumed, sub.Repeats = &text, &Repeats{AtMost: entry.Repeats, Uncovered: stored.Uncovered}
	if len(text) > maxVariableBytes {
		r.sheet.report(provision.Warning, sub.Name, "have the subscriber read it from a file",
			"its consumed value has %s, which is too long for an environment variable", units.Bytes(float64(len(text))))
	}
}

// rebuildBelow serves an entry that has only a topic's ID and offsets, and reports whether it has covered them all.
// Such an entry does not say which generations there were at the cutover, and the bridge forgets old ones.
// So a partition counts only if the bridge's commit shows that it never had one.
// Nor does it tell the group's offset from the log's start, so the group must still have its commit.
func (r *reading) rebuildBelow(ctx context.Context, below map[string]int64, topic state.HandoverTopic, p pair) (whole bool) {
	if !p.Route.Publishes() {
		return true
	}
	id := state.TopicID(p.TopicID)
	if p.CheckTopic() != nil || topic.ID != id && topic.ID != state.NoTopicID {
		return false
	}
	commits, read := r.commits(ctx, p.Group)
	groups, groupsRead := r.commits(ctx, r.Group)
	if !read || !groupsRead {
		return false
	}
	p.Generations = note.Generations(commits, p.KafkaTopic, p.TopicID)
	encoder, whole := mapping.NewEncoder(p.Encoding()), true
	for number, next := range topic.Offsets {
		generations := p.Generations[int32(number)]
		// A topic that has gained an ID in an upgrade keeps its identities, through a generation whose bytes are zero.
		unbroken := topic.ID == id && len(generations) == 0 || slices.Equal(generations, mapping.Generations{{}})
		if unbroken && note.Find(commits, p.KafkaTopic, int32(number)).In(id) && note.Find(groups, p.KafkaTopic, int32(number)).Offset >= next {
			encoder.AddBelow(below, int32(number), next)
		} else if next > 0 {
			whole = false
		}
	}
	return whole
}
