package topubsub

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/mapping"
)

// concurrentPeeks is how many partitions of a group are looked into at once.
const concurrentPeeks = 4

// revisions count the changes of a partition's note. A new checkpoint is none.
type revisions struct {
	latest int
	// awaited must be committed before anything more is read.
	awaited int
	// committed is the latest that the group has, and remembered the latest that the state topic has.
	committed, remembered int
}

// revise changes the note. With wait, nothing is read until it is committed: a successor
// that did not know it would send the same records under other identities, or elsewhere.
func (p *partition) revise(noted note.Note, wait bool) {
	if len(noted.Generations) > 0 {
		encoding := p.destination.Encoding()
		encoding.Generations = map[int32]mapping.Generations{p.id.Number: mapping.Generations(noted.Generations)}
		p.encoder.Store(mapping.NewEncoder(encoding))
	}
	p.note = noted
	p.revisions.latest++
	if wait {
		p.revisions.awaited = p.revisions.latest
	}
}

func (p *partition) awaitsCommit() bool { return p.revisions.committed < p.revisions.awaited }

// standing is what a commit would now say.
func (p *partition) standing() note.Committed {
	position := p.ledger.settledUpTo()
	return note.Committed{Offset: position.Offset, Epoch: position.Epoch, Note: p.note}
}

// unanchored reports that the fetcher could not tell if the log at the position were replaced. To tell, it needs the leader
// epoch of the record before and, in a topic without an ID, an old record to compare. Reading gives both,
// but a partition can also start at the end of the log, or be moved by a skip.
func (p *partition) unanchored() bool {
	return !p.peeked && p.note.CutBackTo == nil && p.ledger.position.Offset > 0 && (p.ledger.position.Epoch < 0 || p.lacksAnchor())
}

func (p *partition) lacksAnchor() bool {
	return p.id.TopicID == [16]byte{} && p.note.Anchor == note.Anchor{}
}

func (p *partition) setAnchor(anchor fetch.Anchor) {
	noted := p.note
	noted.Anchor = note.Anchor(anchor)
	p.revise(noted, false)
}

// anchor reads what unanchored partitions lack. After a failure they stay so, and are tried again.
func (m *membership) anchor(ctx context.Context, partitions []*partition) {
	var peeking errgroup.Group
	peeking.SetLimit(concurrentPeeks)
	for _, p := range partitions {
		peeking.Go(func() error { return p.anchor(ctx) })
	}
	_ = peeking.Wait() // fetching reports a partition that cannot be read
}

func (p *partition) anchor(ctx context.Context) (err error) {
	p.publisher.mu.Lock()
	needed, position, lacksAnchor, rewinds := p.unanchored(), p.ledger.position, p.lacksAnchor(), p.rewinds
	p.publisher.mu.Unlock()
	if !needed {
		return nil
	}
	var first, last fetch.Peeked
	if lacksAnchor {
		first, err = p.publisher.fetcher.Peek(ctx, p.id, 0)
	}
	if position.Epoch < 0 && err == nil {
		last, err = p.publisher.fetcher.Peek(ctx, p.id, position.Offset-1)
	}
	p.publisher.mu.Lock()
	defer p.publisher.mu.Unlock()
	if err != nil || p.rewinds != rewinds {
		return err
	}
	p.peeked = true
	switch {
	case first.Found:
		p.setAnchor(first.Anchor)
	case first.Start > 0:
		// The log is empty. Any record at an offset that it has already given up is another topic's.
		p.setAnchor(fetch.Anchor{Offset: first.Start - 1, Sum: 1})
	}
	if last.Found && last.Offset <= position.Offset && p.ledger.position == position {
		p.ledger.position.Epoch = last.Epoch
		p.revise(p.note, false)
	}
	return nil
}
