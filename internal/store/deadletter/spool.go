package deadletter

import (
	"fmt"
	"os"
	"slices"
)

// A Spool holds bytes in memory up to a budget, and the rest in a temporary file that only this
// process can reach. Get may be called concurrently, but not while another method runs.
type Spool struct {
	free int
	file *os.File
	end  int64
}

// A Ticket gets back what was put in a spool.
type Ticket struct {
	inMemory []byte
	offset   int64
	size     int
}

// NewSpool returns a spool that keeps at most budget bytes in memory.
func NewSpool(budget int) *Spool { return &Spool{free: budget} }

// Put stores a copy of data.
func (s *Spool) Put(data []byte) (Ticket, error) {
	if len(data) <= s.free {
		s.free -= len(data)
		return Ticket{inMemory: slices.Clone(data)}, nil
	}
	if s.file == nil {
		file, err := os.CreateTemp("", "topicferry-dlq-")
		if err != nil {
			return Ticket{}, spoolError(err)
		}
		// Without a name, no payload outlives a kill. Windows refuses, so Close tries again.
		_ = os.Remove(file.Name())
		s.file = file
	}
	if _, err := s.file.WriteAt(data, s.end); err != nil {
		return Ticket{}, spoolError(err)
	}
	ticket := Ticket{offset: s.end, size: len(data)}
	s.end += int64(len(data))
	return ticket, nil
}

// Get returns what a ticket stands for. The caller must not change it.
func (s *Spool) Get(ticket Ticket) ([]byte, error) {
	if ticket.size == 0 {
		return ticket.inMemory, nil
	}
	data := make([]byte, ticket.size)
	if _, err := s.file.ReadAt(data, ticket.offset); err != nil {
		return nil, spoolError(err)
	}
	return data, nil
}

// discard gives a ticket's memory back to the budget.
func (s *Spool) discard(ticket Ticket) { s.free += len(ticket.inMemory) }

// Close removes the file.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}

func spoolError(err error) error {
	return fmt.Errorf("keep dead letters in a temporary file (TMPDIR names its folder): %w", err)
}
