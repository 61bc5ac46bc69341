package note

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"
)

const (
	// CheckpointInterval is the least time between two checkpoints.
	CheckpointInterval = 10 * time.Second
	// checkpointLife is a little over the longest that Pub/Sub keeps a message.
	checkpointLife = 32 * 24 * time.Hour
)

// A Checkpoint says that every record from Offset on was published, or will be, after Time
// by the clock of the replica that noted it. There may be earlier copies too.
type Checkpoint struct {
	Time   time.Time
	Offset int64
}

// Checkpoints tie a partition's offsets to publish times, oldest first. They ride in the commit,
// so they need no topic and follow the partition between replicas. A value is never changed.
type Checkpoints []Checkpoint

// Due reports whether it is time for another.
func (cs Checkpoints) Due(now time.Time) bool {
	return len(cs) == 0 || now.Sub(cs[len(cs)-1].Time) >= CheckpointInterval
}

// Add notes that nothing from offset on has been sent yet. Old checkpoints are thinned so that
// a few dozen cover a month, and none that remains is more than twice as old as one that it stands for.
func (cs Checkpoints) Add(now time.Time, offset int64) Checkpoints {
	all := append(slices.Clone(cs), Checkpoint{Time: time.Unix(now.Unix(), 0), Offset: offset})
	var kept Checkpoints
	for i, c := range all {
		if i+1 < len(all) {
			next := all[i+1].Time
			if now.Sub(next) > checkpointLife || len(kept) > 0 && next.Sub(kept[len(kept)-1].Time) <= now.Sub(next) {
				continue
			}
		}
		kept = append(kept, c)
	}
	return kept
}

// Before returns the latest checkpoint that holds for every record from offset on.
func (cs Checkpoints) Before(offset int64) (Checkpoint, bool) {
	for _, c := range slices.Backward(cs) {
		if c.Offset <= offset {
			return c, true
		}
	}
	return Checkpoint{}, false
}

// MarshalJSON writes epoch seconds and offsets in turn, each as the difference from the one before.
func (cs Checkpoints) MarshalJSON() ([]byte, error) {
	var seconds, offset int64
	deltas := make([]int64, 0, 2*len(cs))
	for _, c := range cs {
		deltas = append(deltas, c.Time.Unix()-seconds, c.Offset-offset)
		seconds, offset = c.Time.Unix(), c.Offset
	}
	return json.Marshal(deltas)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (cs *Checkpoints) UnmarshalJSON(encoded []byte) error {
	var deltas []int64
	if err := json.Unmarshal(encoded, &deltas); err != nil {
		return err
	} else if len(deltas)%2 != 0 {
		return errors.New("a checkpoint lacks its offset")
	}
	var seconds, offset int64
	for pair := range slices.Chunk(deltas, 2) {
		seconds, offset = seconds+pair[0], offset+pair[1]
		*cs = append(*cs, Checkpoint{Time: time.Unix(seconds, 0), Offset: offset})
	}
	return nil
}

// FirstSince returns the lowest offset that a checkpoint shows may have been published after a time, or the largest number.
func (cs Checkpoints) FirstSince(since time.Time) int64 {
	at := slices.IndexFunc(cs, func(c Checkpoint) bool { return c.Time.After(since) })
	if at < 0 {
		return math.MaxInt64
	}
	return cs[max(at-1, 0)].Offset
}
