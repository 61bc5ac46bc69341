package redrive

import (
	"fmt"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

// A sorter turns what the readers find into the entries of a pile. It is safe for concurrent use.
type sorter struct {
	desk  *Desk
	query *Query
	// stop ends the reading.
	stop func()

	mu        sync.Mutex
	pile      *Pile
	assembler *deadletter.Assembler
	entries   map[string]*Entry
	// partsIn has the box of each letter that is not yet whole.
	partsIn map[string]*box
	err     error
}

func newSorter(desk *Desk, query *Query, pile *Pile, assembler *deadletter.Assembler, stop func()) *sorter {
	return &sorter{
		desk: desk, query: query, stop: stop, pile: pile, assembler: assembler,
		entries: map[string]*Entry{}, partsIn: map[string]*box{},
	}
}

func (s *sorter) unread(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pile.Unread = append(s.pile.Unread, err)
}

func (s *sorter) missing(topic string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pile.MissingTopics = append(s.pile.MissingTopics, topic)
}

// piece takes a whole letter or a part, as the bridge wrote it.
func (s *sorter) piece(from *box, piece deadletter.Piece) {
	if !s.query.takesID(piece.ID) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	letter, again, err := s.assembler.Add(piece)
	if letter == nil {
		s.partsIn[piece.ID] = from
		s.fail(err)
		return
	}
	delete(s.partsIn, piece.ID)
	e := &Entry{ID: piece.ID, State: Waiting, FoundIn: from.name, link: from.linkOf(letter)}
	switch {
	case e.link == nil:
		e.State, e.Problem = Stranded, "no route with this dead-letter topic joins its source to its destination"
	case e.link.Refused != nil:
		e.State, e.Problem = Stranded, e.link.Refused.Error()
	}
	if source := letter.Source; letter.Direction == config.ToPubSub {
		sequence := xxhash.Sum64(fmt.Appendf(nil, "%s/%x/%d", source.Topic, source.TopicID, source.Partition))
		e.place = place{sequence: sequence, major: source.Offset}
	}
	s.admit(e, letter, again)
}

// other takes what the bridge did not write, made into a letter.
func (s *sorter) other(e *Entry, letter *deadletter.Letter) {
	e.ID = letter.ID()
	if s.query.takesID(e.ID) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.admit(e, letter, false)
	}
}

// admit makes an entry part of the pile if the query wants it. A letter that tells nothing
// about itself passes every filter, since it may be the one that is looked for.
func (s *sorter) admit(e *Entry, letter *deadletter.Letter, again bool) {
	if letter != nil {
		ofRoute := e.State == Unreadable || allows(s.query.Routes, e.Route())
		if !ofRoute || !s.query.takes(letter) {
			return
		}
		e.time, e.Size, e.direction = letter.Time, letter.Size(), letter.Direction
	}
	if first := s.entries[e.ID]; first != nil {
		// The first writing shows the letter's turn.
		if e.time.Before(first.time) {
			first.time = e.time
		}
		if first.State == Stranded && e.State == Waiting {
			first.State, first.Problem, first.FoundIn, first.link, first.echo = Waiting, "", e.FoundIn, e.link, e.echo
			s.keep(first, letter)
		}
		return
	}
	done, redriven, err := receipts.Get(s.desk.store, e.ID)
	s.fail(err)
	if redriven {
		e.State, e.Problem, e.RedrivenAt = Redriven, "", done.Time
		if !s.query.WithRedriven {
			s.hide(e, again)
			return
		}
	}
	if s.query.Limit > 0 && len(s.entries) == s.query.Limit {
		s.pile.Truncated = true
		s.stop()
		return
	}
	s.keep(e, letter)
	s.entries[e.ID] = e
	s.pile.Entries = append(s.pile.Entries, e)
	if len(s.query.IDs) > 0 && !slices.ContainsFunc(s.query.IDs, func(id string) bool { return s.entries[id] == nil }) {
		s.stop()
	}
}

func (s *sorter) hide(e *Entry, again bool) {
	if !again {
		s.pile.Hidden++
	}
	if isSubscription(e.FoundIn) {
		s.pile.leftovers = append(s.pile.leftovers, e.ID)
	}
}

func (s *sorter) keep(e *Entry, letter *deadletter.Letter) {
	if letter == nil {
		return
	}
	kept := *letter
	if !s.query.WithPayloads {
		kept.Key, kept.Value, kept.Headers = nil, nil, nil
	}
	ticket, err := s.pile.spool.Put(kept.Marshal())
	s.fail(err)
	e.ticket, e.told = ticket, true
}

func (s *sorter) fail(err error) {
	if err != nil && s.err == nil {
		s.err = err
		s.stop()
	}
}

// finish completes the pile once the readers have stopped.
func (s *sorter) finish() error {
	// After an early stop, the missing parts may simply not have been read.
	if !s.pile.Truncated {
		for _, found := range s.assembler.Incomplete() {
			from := s.partsIn[found.ID]
			e := &Entry{ID: found.ID, State: Incomplete, Partial: true, Problem: found.Problem, FoundIn: from.name}
			if found.Story != nil {
				e.link = from.linkOf(found.Story)
			}
			s.admit(e, found.Story, false)
		}
		for _, id := range s.query.IDs {
			if _, redriven, _ := receipts.Get(s.desk.store, id); !redriven && s.entries[id] == nil {
				s.pile.NotFound = append(s.pile.NotFound, id)
			}
		}
	}
	s.pile.sort()
	slices.Sort(s.pile.MissingTopics)
	return s.err
}
