package fetch

import (
	"slices"
	"sort"
	"sync"
)

// rememberedEpochs is far more than a replica can miss and still be elected.
const rememberedEpochs = 64

// A history is where each leader epoch began in the records that were read. A broker knows only its own log's.
type history struct {
	mu sync.Mutex
	// starts are in order. The first epoch may have begun before its offset.
	starts []Position
}

// note takes in a batch that led from one position to another. Its epoch is the latter's.
func (h *history) note(from, to Position) {
	if to.Epoch < 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if n := len(h.starts); n > 0 && h.starts[n-1].Epoch == to.Epoch && h.starts[n-1].Offset <= from.Offset {
		return
	}
	// Entries that the batch contradicts came from a log that has since been cut back, so they are dropped.
	if i := h.after(to.Epoch); i < len(h.starts) && h.starts[i].Offset < to.Offset {
		h.starts = h.starts[:i]
	}
	h.starts = slices.DeleteFunc(h.starts, func(s Position) bool { return s.Epoch < to.Epoch && s.Offset > from.Offset })
	if from.Epoch >= 0 && from.Epoch < to.Epoch {
		h.begin(from)
	}
	h.begin(Position{Offset: from.Offset, Epoch: to.Epoch})
	h.starts = h.starts[max(0, len(h.starts)-rememberedEpochs):]
}

func (h *history) begin(start Position) {
	if i := h.after(start.Epoch); i > 0 && h.starts[i-1].Epoch == start.Epoch {
		h.starts[i-1].Offset = min(h.starts[i-1].Offset, start.Offset)
	} else {
		h.starts = slices.Insert(h.starts, i, start)
	}
}

// after returns the index of the first later epoch.
func (h *history) after(epoch int32) int {
	return sort.Search(len(h.starts), func(i int) bool { return h.starts[i].Epoch > epoch })
}

// endOfEpoch answers as a broker does, for the log that was read up to a position in a later epoch.
// If that has no epoch so early, the epoch is -1 and the offset is the first that is known.
func (h *history) endOfEpoch(epoch int32, upTo Position) Position {
	h.mu.Lock()
	defer h.mu.Unlock()
	end, i := Position{Offset: upTo.Offset, Epoch: -1}, h.after(epoch)
	if i > 0 {
		end.Epoch = h.starts[i-1].Epoch
	}
	if i < len(h.starts) {
		end.Offset = min(end.Offset, h.starts[i].Offset)
	}
	return end
}
