package topubsub

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/sandbox/seeded"
)

func init() { seeded.Rapid(500) }

// Whatever is settled, in whatever order, and however often the ledger rewinds in between:
// it never commits past an unsettled record, and never asks for a settled one again.
func TestLedgerAgainstAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log := rapid.SliceOfNDistinct(rapid.Int64Range(0, 60), 1, 40, rapid.ID).Draw(t, "offsets")
		slices.Sort(log)
		var l ledger
		var open []*entry
		settled := map[int64]bool{}
		t.Repeat(map[string]func(*rapid.T){
			"read": func(t *rapid.T) {
				c, upTo := &chunk{bytes: 1}, l.position.Offset+rapid.Int64Range(1, 12).Draw(t, "length")
				for _, offset := range log {
					if offset < l.position.Offset || offset >= upTo {
						continue
					} else if l.settled.covers(offset) != settled[offset] {
						t.Fatalf("offset %d: settled is %t, yet ahead is %v", offset, settled[offset], l.settled)
					} else if !settled[offset] {
						c.entries = append(c.entries, entry{offset: offset})
					}
				}
				l.position = (fetch.Position{Offset: upTo})
				if len(c.entries) > 0 {
					l.append(c)
				}
				for i := range c.entries {
					open = append(open, &c.entries[i])
				}
			},
			"settle": func(t *rapid.T) {
				if len(open) > 0 {
					i := rapid.IntRange(0, len(open)-1).Draw(t, "which")
					open[i].settled, settled[open[i].offset] = true, true
					open = slices.Delete(open, i, i+1)
					l.trim()
				}
			},
			"rewind": func(*rapid.T) {
				l.rewind()
				open = nil
			},
			"": func(t *rapid.T) {
				upTo := l.settledUpTo().Offset
				if slices.ContainsFunc(log, func(offset int64) bool { return offset < upTo && !settled[offset] }) {
					t.Fatalf("would commit %d, but settled is %v", upTo, settled)
				}
				if len(open) > 0 && upTo != open[0].offset || len(open) == 0 && (upTo != l.position.Offset || l.bytes != 0) {
					t.Fatalf("stands at %d and holds %d, with %d open", upTo, l.bytes, len(open))
				}
			},
		})
	})
}
