package ferry

import (
	"context"
	"sync"
)

// DefaultCapacity is how many IDs the default store remembers.
const DefaultCapacity = 200_000

// A Store remembers which records were handled. It must be safe for concurrent use.
type Store interface {
	// Seen reports whether the ID was marked.
	Seen(ctx context.Context, id string) (bool, error)
	// Mark notes that the record with the ID was handled.
	Mark(ctx context.Context, id string) error
}

// A MemoryStore remembers the latest IDs, for one process and until that ends.
type MemoryStore struct {
	mu  sync.Mutex
	ids recent[bool]
}

// NewMemoryStore returns a store that remembers the last capacity IDs. It holds at most twice as many.
func NewMemoryStore(capacity int) *MemoryStore {
	return &MemoryStore{ids: recent[bool]{capacity: capacity}}
}

// Seen never fails.
func (s *MemoryStore) Seen(_ context.Context, id string) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ids.get(id), nil
}

// Mark never fails.
func (s *MemoryStore) Mark(_ context.Context, id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ids.set(id, true)
	return nil
}

// recent is a map that keeps its last capacity entries, and forgets older ones a mapful at a time.
type recent[V any] struct {
	capacity     int
	newer, older map[string]V
}

func (r *recent[V]) get(key string) V {
	if value, ok := r.newer[key]; ok {
		return value
	}
	return r.older[key]
}

func (r *recent[V]) set(key string, value V) {
	if r.newer == nil || len(r.newer) >= r.capacity {
		r.newer, r.older = map[string]V{}, r.newer
	}
	r.newer[key] = value
}

func (r *recent[V]) delete(key string) {
	delete(r.newer, key)
	delete(r.older, key)
}
