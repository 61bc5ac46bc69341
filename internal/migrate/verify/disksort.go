package verify

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"
	"unsafe"
)

const (
	// runLength is how many items are sorted in memory, at most.
	runLength = 1 << 15
	// pageLength is how many items of each run a merge holds. Of more than manyRuns it holds shortPageLength.
	pageLength, shortPageLength, manyRuns = 128, 16, 1024
)

// A diskSorter sorts more items than memory holds, through a nameless temporary file.
// Items are stored as their bytes, so they must hold no pointers. It is safe for concurrent use.
type diskSorter[Item any] struct {
	compare func(a, b *Item) int
	// length is that of a run, and a multiple of pageLength.
	length int64

	mu     sync.Mutex
	buffer []Item
	file   *os.File
	runs   int64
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
	if int64(len(s.buffer)) == s.length {
		if s.err == nil {
			s.err = s.writeRun()
		}
		s.buffer = s.buffer[:0]
	}
}

// size is how many items it holds.
func (s *diskSorter[Item]) size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs*s.length + int64(len(s.buffer))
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
func (s *diskSorter[Item]) each(visit func(*Item) bool) error {
	s.mu.Lock()
	written, err, newest := s.runs, s.err, s.sorted()
	s.mu.Unlock()
	step := int64(pageLength)
	if written > manyRuns {
		step = shortPageLength
	}
	runs := []sortedRun[Item]{s.readRun(newest, 0, 0, step, &err)}
	for run := range written {
		runs = append(runs, s.readRun(nil, run*s.length, (run+1)*s.length, step, &err))
	}
	next := s.merge(runs)
	for item := next(); err == nil && item != nil && visit(item); {
		item = next()
	}
	if err != nil {
		return fmt.Errorf("use a temporary file (TMPDIR says where): %w", err)
	}
	return nil
}

// A sortedRun returns its items one at a time, and then nil.
type sortedRun[Item any] func() *Item

// readRun returns the items of page, and then the file's from number next up to end, step at a time.
// A read that fails sets failure.
func (s *diskSorter[Item]) readRun(page []Item, next, end, step int64, failure *error) sortedRun[Item] {
	return func() (item *Item) {
		if len(page) == 0 && next < end {
			page = make([]Item, step)
			_, err := s.file.ReadAt(bytesOf(page), next*int64(unsafe.Sizeof(page[0])))
			*failure = cmp.Or(*failure, err)
			next += step
		}
		if len(page) > 0 {
			item, page = &page[0], page[1:]
		}
		return item
	}
}

// merge makes one run of several.
func (s *diskSorter[Item]) merge(runs []sortedRun[Item]) sortedRun[Item] {
	if len(runs) == 1 {
		return runs[0]
	}
	left, right := s.merge(runs[:len(runs)/2]), s.merge(runs[len(runs)/2:])
	a, b := left(), right()
	return func() (first *Item) {
		if b == nil || a != nil && s.compare(a, b) <= 0 {
			first, a = a, left()
		} else {
			first, b = b, right()
		}
		return first
	}
}

func (s *diskSorter[Item]) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
