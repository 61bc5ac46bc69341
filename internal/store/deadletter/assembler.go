package deadletter

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// An Assembler makes letters of pieces, which may come in any order, more than once, or not at all.
type Assembler struct {
	spool   *Spool
	pending map[cut]*partial
	// whole has the IDs that were completed, as numbers since there may be millions.
	whole map[uint64]struct{}
}

// A cut is one way in which a letter was cut.
type cut struct {
	id, checksum string
	count        int
}

type partial struct {
	description *Letter
	parts       map[int]Ticket
}

// Incomplete is a letter of which no cut has all its parts.
type Incomplete struct {
	ID string
	// Description is the letter without key, value and headers. Very small parts do not tell it.
	Description *Letter
	Problem     string
}

// NewAssembler returns an assembler that keeps parts until their letter is whole: at most budget bytes in memory, and
// the rest in a file. The caller closes it.
func NewAssembler(budget int) *Assembler {
	return &Assembler{spool: NewSpool(budget), pending: map[cut]*partial{}, whole: map[uint64]struct{}{}}
}

// Close removes the file.
func (a *Assembler) Close() { a.spool.Close() }

// Add returns the letter that a piece completes, or nil, and whether its ID was whole before.
// Only the spool can fail it.
func (a *Assembler) Add(p Piece) (letter *Letter, again bool, err error) {
	letter = p.letter
	if p.count > 0 {
		letter, err = a.addPart(p)
		if letter == nil {
			return nil, false, err
		}
	}
	_, again = a.whole[idNumber(p.ID)]
	a.whole[idNumber(p.ID)] = struct{}{}
	return letter, again, nil
}

func (a *Assembler) addPart(p Piece) (*Letter, error) {
	key := cut{id: p.ID, checksum: p.checksum, count: p.count}
	found := a.pending[key]
	if found == nil {
		found = &partial{parts: map[int]Ticket{}}
		a.pending[key] = found
	}
	found.description = cmp.Or(found.description, p.letter)
	a.spool.discard(found.parts[p.index]) // a later copy may mend a damaged one
	ticket, err := a.spool.Put(p.data)
	if err != nil {
		return nil, err
	}
	found.parts[p.index] = ticket
	if len(found.parts) < p.count {
		return nil, nil
	}
	pieces := make([][]byte, p.count)
	for i := range pieces {
		pieces[i], err = a.spool.Get(found.parts[i+1])
		if err != nil {
			return nil, err
		}
	}
	encoded := slices.Concat(pieces...)
	if checksum(encoded) != p.checksum {
		return nil, nil
	}
	letter, err := Unmarshal(encoded)
	if err != nil || letter.ID() != p.ID {
		return nil, nil
	}
	for _, ticket := range found.parts {
		a.spool.discard(ticket)
	}
	delete(a.pending, key)
	return &letter, nil
}

// Incomplete returns, by ID, the letters that have parts and never became whole.
// Parts that a writer abandoned before it wrote the letter anew do not count.
func (a *Assembler) Incomplete() []Incomplete {
	missing := func(c cut) int { return c.count - len(a.pending[c].parts) }
	cuts := slices.SortedFunc(maps.Keys(a.pending), func(x, y cut) int {
		return cmp.Or(cmp.Compare(x.id, y.id), cmp.Compare(missing(x), missing(y)), cmp.Compare(x.count, y.count))
	})
	var found []Incomplete
	for _, c := range slices.CompactFunc(cuts, func(x, y cut) bool { return x.id == y.id }) {
		if _, whole := a.whole[idNumber(c.id)]; whole {
			continue
		}
		problem := fmt.Sprintf("found %d of its %d parts", c.count-missing(c), c.count)
		if missing(c) == 0 {
			problem = "its parts do not match their checksum"
		}
		found = append(found, Incomplete{ID: c.id, Description: a.pending[c].description, Problem: problem})
	}
	return found
}

func idNumber(id string) uint64 {
	n, _ := strconv.ParseUint(id, 16, 64) // a piece's ID has been checked
	return n
}
