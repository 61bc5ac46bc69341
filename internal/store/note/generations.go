package note

import (
	"encoding/json"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

// generations is the stored form of a partition's mapping.Generations.
type generations mapping.Generations

type storedGeneration struct {
	From int64     `json:"from"`
	ID   uuid.UUID `json:"id"`
}

func (gs generations) MarshalJSON() ([]byte, error) {
	stored := make([]storedGeneration, len(gs))
	for i, g := range gs {
		stored[i] = storedGeneration{From: g.From, ID: g.ID}
	}
	return json.Marshal(stored)
}

func (gs *generations) UnmarshalJSON(encoded []byte) error {
	var stored []storedGeneration
	err := json.Unmarshal(encoded, &stored)
	for _, g := range stored {
		*gs = append(*gs, mapping.Generation{From: g.From, ID: g.ID})
	}
	return err
}

// Generations returns those of a topic's partitions that have any, by the bridge's commits.
func Generations(offsets kadm.OffsetResponses, topic string, topicID [16]byte) map[int32]mapping.Generations {
	all, id := map[int32]mapping.Generations{}, state.TopicID(topicID)
	for number := range offsets[topic] {
		committed := Find(offsets, topic, number)
		if own := committed.Note.Under(id).Generations; committed.In(id) && len(own) > 0 {
			all[number] = mapping.Generations(own)
		}
	}
	return all
}

// Under returns the note for the same topic as it is described now. If an upgrade of Kafka has
// given the topic an ID, its records keep the identities that they had without one.
func (n Note) Under(topicID string) Note {
	if n.TopicID == state.NoTopicID && topicID != state.NoTopicID && (len(n.Generations) == 0 || n.Generations[0].From > 0) {
		n.Generations = append(generations{{}}, n.Generations...)
	}
	n.TopicID = topicID
	return n
}

// WithGeneration gives new identities to the records from an offset on.
func (n Note) WithGeneration(from int64) Note {
	n.Generations = generations(mapping.Generations(n.Generations).Begin(mapping.Generation{From: from, ID: uuid.New()}))
	return n
}

// Since forgets the generations of which the log, starting at an offset, holds nothing. A note must stay under 4 KiB.
func (n Note) Since(start int64) Note {
	n.Generations = generations(mapping.Generations(n.Generations).Since(start))
	return n
}

// Skipped returns the note after a skip. From is -1 if the group had no offset in this incarnation of the topic.
func (n Note) Skipped(from, to int64) Note {
	switch {
	case n.CutBackTo != nil:
		n = n.WithGeneration(*n.CutBackTo)
	case to < from, from < 0 && n.TopicID == state.NoTopicID:
		n = n.WithGeneration(to)
	default:
		return n
	}
	n.CutBackTo, n.Recreated, n.Estimated = nil, false, false
	// The anchors may be among the records that are gone, and the checkpoints were theirs.
	n.Anchor, n.Last, n.Checkpoints = Anchor{}, Anchor{}, nil
	return n
}
