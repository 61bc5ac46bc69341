package ferry

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	"cloud.google.com/go/pubsub/v2"
)

func newFilter(t *testing.T, store Store) *Filter {
	t.Helper()
	filter, err := NewFilter("none", store)
	if err != nil {
		t.Fatal(err)
	}
	return filter
}

func TestACopyWaitsForTheOneThatIsBeingHandled(t *testing.T) {
	for firstErr, want := range map[error]string{nil: "dropped", errHandler: "handled"} {
		synctest.Test(t, func(t *testing.T) {
			filter, finish := newFilter(t, nil), make(chan error)
			var running sync.WaitGroup
			running.Go(func() {
				_, _ = filter.Once(t.Context(), Record{ID: "x"}, func(context.Context, Record) error { return <-finish })
			})
			synctest.Wait()
			second := make(chan string, 1)
			running.Go(func() { second <- outcome(t.Context(), filter, Record{ID: "x"}, false) })
			synctest.Wait()
			if len(second) > 0 {
				t.Errorf("the copy was %s before the first had ended", <-second)
			}
			finish <- firstErr
			running.Wait()
			if got := <-second; got != want || len(filter.busy) > 0 {
				t.Errorf("after %v the copy was %s, and %d IDs are busy", firstErr, got, len(filter.busy))
			}
		})
	}
}

type brokenStore struct {
	seenErr, markErr error
	panics           bool
}

func (s *brokenStore) Seen(context.Context, string) (bool, error) {
	if s.panics {
		panic("down")
	}
	return false, s.seenErr
}

func (s *brokenStore) Mark(context.Context, string) error { return s.markErr }

func TestARecordWithoutAnIDIsRefused(t *testing.T) {
	record := mustParse(t, twoPartitions).Record(&pubsub.Message{Data: []byte("v")})
	if handled, err := newFilter(t, nil).Once(t.Context(), record, func(context.Context, Record) error { return nil }); handled || err == nil {
		t.Errorf("handled: %v, %v", handled, err)
	}
}

func TestAnyFailureMakesLaterRecordsWait(t *testing.T) {
	down := errors.New("down")
	for name, store := range map[string]*brokenStore{
		"Seen": {seenErr: down}, "Mark": {markErr: down}, "the handler's panic": {}, "the store's panic": {panics: true},
	} {
		filter := newFilter(t, store)
		func() {
			defer func() { _ = recover() }()
			_, err := filter.Once(t.Context(), Record{ID: "x", messageID: "1", orderingKey: "a"}, func(context.Context, Record) error {
				if name != "Mark" {
					panic(name)
				}
				return nil
			})
			if !errors.Is(err, down) {
				t.Errorf("%s: %v", name, err)
			}
		}()
		*store = brokenStore{}
		got := []string{
			outcome(t.Context(), filter, Record{ID: "y", messageID: "2", orderingKey: "a"}, false),
			outcome(t.Context(), filter, Record{ID: "x", messageID: "1", orderingKey: "a"}, false),
		}
		if !slices.Equal(got, []string{"refused", "handled"}) {
			t.Errorf("after %s: %v", name, got)
		}
	}
}

func TestTheMemoryStoreIsBounded(t *testing.T) {
	const capacity = 10
	store := NewMemoryStore(capacity)
	for i := range 10 * capacity {
		err := store.Mark(t.Context(), strconv.Itoa(i))
		seen, _ := store.Seen(t.Context(), strconv.Itoa(max(i-capacity+1, 0)))
		if size := len(store.ids.newer) + len(store.ids.older); err != nil || !seen || size > 2*capacity {
			t.Fatalf("after %d IDs it holds %d, and knows the last ones: %v (%v)", i+1, size, seen, err)
		}
	}
}
