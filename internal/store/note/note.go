// Package note is what the bridge stores beside each offset that it commits, and the reading of those commits.
package note

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/internal/store/state"
)

// Note is what the bridge writes in the metadata of a committed offset.
type Note struct {
	// Version is 1. It is 0 in another program's commit.
	Version int `json:"topicferry"`
	// TopicID says which incarnation of the topic the offset belongs to.
	TopicID string `json:"topic_id"`
	// Partitions is how many the topic had when the group first read it.
	Partitions int `json:"partitions"`
	Terms
	// CutBackTo, if set, says that the log lost its end from there on, and that the partition waits for a skip.
	CutBackTo *int64 `json:"cut_back_to,omitempty"`
	// Recreated says that the cut is a re-creation of the whole topic, which has no ID to show that.
	Recreated bool `json:"recreated,omitempty"`
	// Estimated says that the log may differ before CutBackTo too.
	Estimated bool `json:"estimated,omitempty"`
	// Anchor is an old record of a topic without an ID, and Last the latest that was read.
	// A topic made anew has others in their places.
	Anchor      Anchor      `json:"anchor,omitzero"`
	Last        Anchor      `json:"last,omitzero"`
	Generations generations `json:"generations,omitempty"`
	Checkpoints Checkpoints `json:"checkpoints,omitempty"`
}

// Terms say where the records before an offset went, and under which ordering keys. An older bridge noted none.
type Terms struct {
	// Destination is the Pub/Sub topic's full name.
	Destination string `json:"to,omitempty"`
	// Ordering is the route's, with the number of lanes if it has any: "lanes/16".
	Ordering string `json:"ordering,omitempty"`
}

// Anchor is the stored form of a fetch.Anchor.
type Anchor struct {
	Offset int64  `json:"offset"`
	Sum    uint64 `json:"sum,string"`
}

// Metadata returns the note as it is stored.
func (n Note) Metadata() string {
	n.Version = 1
	encoded, _ := json.Marshal(n) // strings and numbers cannot fail
	return string(encoded)
}

// parseNote returns the zero note for another program's metadata.
func parseNote(metadata []byte) (n Note) {
	if json.Unmarshal(metadata, &n) != nil || n.Version == 0 {
		return Note{}
	}
	return n
}

// Committed is a group's offset in one partition.
type Committed struct {
	// Offset is -1 if there is none.
	Offset int64
	Epoch  int32
	Note   Note
}

// Find returns a partition's committed offset.
func Find(offsets kadm.OffsetResponses, topic string, partition int32) Committed {
	found, ok := offsets.Lookup(topic, partition)
	if !ok || found.At < 0 {
		return Committed{Offset: -1, Epoch: -1}
	}
	return Committed{Offset: found.At, Epoch: found.LeaderEpoch, Note: parseNote([]byte(found.Metadata))}
}

// In reports whether there is an offset that is not known to belong to another incarnation of the topic.
func (c Committed) In(topicID string) bool {
	return c.Offset >= 0 && !state.Recreated(c.Note.TopicID, topicID)
}

// Position returns the commit as the state topic keeps it.
func (c Committed) Position() state.Position {
	return state.Position{TopicID: c.Note.TopicID, Offset: c.Offset, Epoch: &c.Epoch, Note: json.RawMessage(c.Note.Metadata())}
}

// FromPosition is the inverse of Position.
func FromPosition(s state.Position) Committed {
	c := Committed{Offset: s.Offset, Epoch: -1, Note: parseNote(s.Note)}
	c.Note.TopicID = s.TopicID
	if s.Epoch != nil {
		c.Epoch = *s.Epoch
	}
	return c
}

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
