package verify

import (
	"container/heap"
	"fmt"
	"os"
	"slices"
	"sync"
	"unsafe"
)

const (
	// runLength is how many items are sorted in memory.
	runLength = 1 << 15
	// pageLength is how many items of each run a merge holds.
	pageLength = 128
)

// A diskSorter sorts more items than memory holds, through a nameless temporary file.
// Items are stored as their bytes, so they must hold no pointers. It is safe for concurrent use.
type diskSorter[Item any] struct {
	compare func(a, b *Item) int

	mu     sync.Mutex
	buffer []Item
	file   *os.File
	runs   int
	err    error
}

func bytesOf[Item any](items []Item) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(items))), len(items)*int(unsafe.Sizeof(items[0])))
}

// add takes an item. If the file cannot be written, the next call of each returns the error.
func (s *diskSorter[Item]) add(item Item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buffer = append(s.buffer, item)
	if len(s.buffer) == runLength {
		if s.err == nil {
			s.err = s.writeRun()
		}
		s.buffer = s.buffer[:0]
	}
}

func (s *diskSorter[Item]) writeRun() (err error) {
	if s.file == nil {
		s.file, err = os.CreateTemp("", "topicferry-verify-")
		if err != nil {
			return err
		}
		// Without a name, nothing outlives a kill. Windows refuses, so close tries again.
		_ = os.Remove(s.file.Name())
	}
	s.runs++
	_, err = s.file.Write(bytesOf(s.sorted()))
	return err
}

// sorted returns a sorted copy of the buffer. It sorts indexes, which are cheaper to move.
func (s *diskSorter[Item]) sorted() []Item {
	order := make([]int32, len(s.buffer))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int { return s.compare(&s.buffer[a], &s.buffer[b]) })
	items := make([]Item, len(order))
	for i, from := range order {
		items[i] = s.buffer[from]
	}
	return items
}

// each visits, in order, the items added before the call, until visit reports false.
// An item is valid only during its visit.
func (s *diskSorter[Item]) each(visit func(*Item) bool) error {
	s.mu.Lock()
	m := merge[Item]{compare: s.compare}
	file, runs, err, newest := s.file, s.runs, s.err, s.sorted()
	s.mu.Unlock()
	if len(newest) > 0 {
		m.cursors = append(m.cursors, &cursor[Item]{page: newest})
	}
	for run := 0; run < runs && err == nil; run++ {
		c := &cursor[Item]{room: make([]Item, pageLength), next: int64(run) * runLength, left: runLength}
		m.cursors, err = append(m.cursors, c), c.readPage(file)
	}
	if err == nil {
		heap.Init(&m)
	}
	for err == nil && len(m.cursors) > 0 && visit(&m.cursors[0].page[0]) {
		c := m.cursors[0]
		c.page = c.page[1:]
		if len(c.page) == 0 && c.left > 0 {
			err = c.readPage(file)
		}
		if len(c.page) == 0 {
			heap.Pop(&m)
		} else {
			heap.Fix(&m, 0)
		}
	}
	if err != nil {
		return fmt.Errorf("use a temporary file (TMPDIR says where): %w", err)
	}
	return nil
}

func (s *diskSorter[Item]) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}

// A cursor is the unvisited part of one run. next and left count the items still in the file.
type cursor[Item any] struct {
	page, room []Item
	next, left int64
}

func (c *cursor[Item]) readPage(file *os.File) error {
	_, err := file.ReadAt(bytesOf(c.room), c.next*int64(unsafe.Sizeof(c.room[0])))
	c.page, c.next, c.left = c.room, c.next+pageLength, c.left-pageLength
	return err
}

// A merge is a heap of cursors, which only shrinks.
type merge[Item any] struct {
	compare func(a, b *Item) int
	cursors []*cursor[Item]
}

func (m *merge[Item]) Len() int { return len(m.cursors) }

func (m *merge[Item]) Less(i, j int) bool {
	return m.compare(&m.cursors[i].page[0], &m.cursors[j].page[0]) < 0
}

func (m *merge[Item]) Swap(i, j int) { m.cursors[i], m.cursors[j] = m.cursors[j], m.cursors[i] }

func (m *merge[Item]) Push(item any) { m.cursors = append(m.cursors, item.(*cursor[Item])) }

func (m *merge[Item]) Pop() any {
	m.cursors = m.cursors[:len(m.cursors)-1]
	return nil
}
