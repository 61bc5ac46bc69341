package mapping

import "slices"

// A Generation is a partition's records from an offset on, where other records once had the same offsets:
// the log lost its end, or a topic without an ID was re-created.
type Generation struct {
	From int64
	// ID takes the place of the topic's ID in the records' identities.
	ID [16]byte
}

// Generations are those of one partition, by rising offset. A value is never changed.
type Generations []Generation

// Begin adds a generation, which replaces all from its offset on.
func (gs Generations) Begin(next Generation) Generations {
	return append(slices.Clone(gs[:gs.indexOf(next.From-1)+1]), next)
}

// Since leaves out the generations that end before an offset.
func (gs Generations) Since(offset int64) Generations { return gs[max(gs.indexOf(offset), 0):] }

// indexOf returns -1 for an offset before the first generation.
func (gs Generations) indexOf(offset int64) int {
	i := len(gs) - 1
	for i >= 0 && gs[i].From > offset {
		i--
	}
	return i
}
