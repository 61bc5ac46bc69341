package verify

import (
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// A generation names a partition's records from an offset on. A new one begins where Kafka lost the end of its log, so
// that the records which take those offsets again get other IDs.
type generation struct {
	from int64
	// id stands for the topic in dead letters, and prefix in a ferry_id.
	id     [16]byte
	prefix string
}

// unnamed is the prefix of records that wait for a skip to give them a generation. No copy has it.
const unnamed = "unnamed."

// generationsOf returns a partition's generations by rising offset. The first starts at 0.
func (l *kafkaLog) generationsOf(commit note.Committed) []generation {
	all, noted := []generation{l.generation(0, l.id)}, commit.Note.Under(state.TopicID(l.id))
	for _, g := range noted.Generations {
		all = append(all, l.generation(g.From, g.ID))
	}
	if noted.CutBackTo != nil {
		all = slices.DeleteFunc(all, func(g generation) bool { return g.from > *noted.CutBackTo })
		all = append(all, generation{from: *noted.CutBackTo, prefix: unnamed})
	}
	return all
}

func (l *kafkaLog) generation(from int64, id [16]byte) generation {
	name := l.hop
	if id != [16]byte{} {
		name = hop(string(id[:]))
	}
	return generation{from: from, id: id, prefix: "k." + name + "."}
}

func newest(generations []generation) generation { return generations[len(generations)-1] }

// generationAt returns no prefix for a partition that did not exist at the start.
func (leg *leg) generationAt(partition int32, offset int64) generation {
	if partition >= 0 && int(partition) < len(leg.generations) {
		for _, g := range slices.Backward(leg.generations[partition]) {
			if g.from <= offset {
				return g
			}
		}
	}
	return generation{}
}

// origin returns the position that a ferry_id gives, and whether the ID is that of the record which is there today.
func (leg *leg) origin(id string) (partition int32, offset int64, current bool) {
	prefix, partition, offset := splitKafkaID(id)
	return partition, offset, prefix != "" && prefix == leg.generationAt(partition, offset).prefix
}

// hasLost reports a copy of a record that was born in the log, at an offset that Kafka has since taken back.
// Generations before the log's start are forgotten, so nothing is said of those offsets.
func (leg *leg) hasLost(mark marker) bool {
	partition, offset, current := leg.origin(mark.id)
	bornHere := mark.intact && len(mark.path) == 2*hopLength && strings.HasPrefix(mark.id, "k.")
	return bornHere && !current && int(partition) < len(leg.ends) && offset >= leg.starts[partition]
}

func (leg *leg) sourceIdentity(mark marker, partition int32, offset int64) identity {
	if mark.intact {
		return identify([]byte(mark.id))
	}
	var buffer [64]byte
	return identify(kafkaID(buffer[:0], leg.generationAt(partition, offset).prefix, partition, offset))
}

// addGenerationDoubts says what it means that Kafka has given offsets to a second record.
func (leg *leg) addGenerationDoubts(c *Comparison, a *legResult, l *kafkaLog) {
	if leg.renamed {
		c.doubtf("a partition lost the end of its log, or was skipped, during the comparison: run verify again")
	}
	// Kafka deletes the bridge's offsets with their topic, and without an ID nothing else shows that.
	reused := a.lost > 0 || l.id == [16]byte{}
	if reused && a.Altered+a.Unexpected > 0 && slices.ContainsFunc(leg.commits, func(c note.Committed) bool { return c.Offset < 0 }) {
		c.doubtf("Kafka may have used offsets twice, and group %s, whose offsets say which copy is whose, lacks them or may not be described: see topicferry status", leg.link.Group)
		a.absorb(&a.tally, altered, unsure)
		a.absorb(&a.tally, unexpected, unsure)
	} else if a.lost > 0 {
		c.notef("not compared: %s that Pub/Sub has and Kafka lost, with the end of a log or a re-created topic", units.Count(a.lost, "record"))
	}
}
