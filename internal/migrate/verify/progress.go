package verify

import (
	"sync/atomic"

	"github.com/topicferry/topicferry/internal/ui/units"
)

// progressCounts say how far a run has come: how many records both sides have yielded, an estimate of how many
// they will, and how many the bridge has yet to settle.
type progressCounts struct{ read, expected, pending atomic.Int64 }

func (c *progressCounts) describe() (text string, done, total int64) {
	read := c.read.Load()
	text = "Verifying: " + units.Count(read, "record") + " read"
	if pending := c.pending.Load(); pending > 0 {
		return text + "; waiting for the bridge to settle " + units.Number(pending) + ". Is topicferry run running?", read, 0
	}
	return text, read, c.expected.Load()
}
