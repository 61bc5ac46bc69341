package note

import (
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/internal/store/state"
)

// Recalled is where a group stands in a partition, by its commit or else by the state topic.
type Recalled struct {
	Committed
	// Kept says that it comes from the state topic, and Expired that Kafka has lost the commit.
	Kept, Expired bool
}

// Recall returns a position with the offset -1 if the group has never read the partition.
func Recall(offsets kadm.OffsetResponses, store *state.Store, name, topic string, partition int32) (Recalled, error) {
	committed := Find(offsets, topic, partition)
	stored, kept, err := state.Positions.Get(store, state.PartitionName(name, topic, partition))
	if !kept || !committed.YieldsTo(stored) {
		return Recalled{Committed: committed}, err
	}
	return Recalled{Committed: FromPosition(stored), Kept: true, Expired: !stored.Carried}, nil
}

// YieldsTo reports whether the state topic's position counts instead of the commit. One that was carried over from
// another group does until the bridge has committed as much: what the group had before was not this link's progress.
func (c Committed) YieldsTo(stored state.Position) bool {
	return c.Offset < 0 || stored.Carried && (c.Note.Version == 0 || c.Offset < stored.Offset || state.Recreated(c.Note.TopicID, stored.TopicID))
}
