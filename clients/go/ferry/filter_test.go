package ferry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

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
			filter, finish := newFilter(t, nil), make(chan struct{})
			var running sync.WaitGroup
			running.Go(func() {
				_, _ = filter.Once(t.Context(), Record{ID: "x"}, func(context.Context, Record) error {
					<-finish
					return firstErr
				})
			})
			synctest.Wait()
			second := make(chan string, 1)
			running.Go(func() { second <- outcome(t.Context(), filter, Record{ID: "x"}, 0) })
			synctest.Wait()
			if len(second) > 0 {
				t.Errorf("the copy was %s before the first had ended", <-second)
			}
			close(finish)
			running.Wait()
			if got := <-second; got != want || len(filter.busy) > 0 {
				t.Errorf("after %v the copy was %s, and %d IDs are busy", firstErr, got, len(filter.busy))
			}
		})
	}
}

func TestARecordWithoutAnIDIsRefused(t *testing.T) {
	record := mustParse(t, twoPartitions).Record(&pubsub.Message{Data: []byte("v")})
	if handled, err := newFilter(t, nil).Once(t.Context(), record, func(context.Context, Record) error { return nil }); handled || err == nil {
		t.Errorf("handled: %v, %v", handled, err)
	}
}

var (
	steps                = []string{"seen", "handle", "mark"}
	first, second, third = keyed("x"), keyed("y"), keyed("z")
)

func keyed(id string) Record { return Record{ID: id, messageID: id, orderingKey: "a"} }

// parts is a store and a handler. It notes each call, and leaves those of the broken step to fail.
type parts struct {
	broken string
	fail   func(try int) error
	tries  int
	calls  []string
}

func (p *parts) step(name string) error {
	p.calls = append(p.calls, name)
	if name != p.broken {
		return nil
	}
	p.tries++
	return p.fail(p.tries)
}

func (p *parts) Seen(context.Context, string) (bool, error) { return false, p.step("seen") }
func (p *parts) Mark(context.Context, string) error         { return p.step("mark") }
func (p *parts) handle(context.Context, Record) error       { return p.step("handle") }

func wantOutcomes(t *testing.T, filter *Filter, records []Record, want ...string) {
	t.Helper()
	for i, record := range records {
		if got := outcome(t.Context(), filter, record, failingCalls[want[i]]); got != want[i] {
			t.Errorf("step %d, %s, is %s, not %s", i, record.ID, got, want[i])
		}
	}
}

func TestEachStepIsRetriedByItself(t *testing.T) {
	for i, step := range steps {
		synctest.Test(t, func(t *testing.T) {
			var times []int64
			start := time.Now()
			p := &parts{broken: step, fail: func(try int) error {
				times = append(times, time.Since(start).Milliseconds())
				if try < 4 {
					return errHandler
				}
				return nil
			}}
			handled, err := newFilter(t, p).Once(t.Context(), first, p.handle)
			want := slices.Insert(slices.Clone(steps), i, step, step, step)
			if !handled || err != nil || !slices.Equal(p.calls, want) || !slices.Equal(times, []int64{0, 10, 60, 310}) {
				t.Errorf("%s: %v, %v, after %v at %v ms", step, handled, err, p.calls, times)
			}
		})
	}
}

func TestTheLastFailureComesThroughAndMakesLaterRecordsWait(t *testing.T) {
	for _, step := range steps {
		for _, c := range []struct {
			panics          bool
			patience, takes time.Duration
			tries           int
		}{
			{patience: time.Hour, takes: 310 * time.Millisecond, tries: 4},
			{patience: time.Hour, panics: true, tries: 1},
			{patience: 0, tries: 1},
			{patience: 30 * time.Millisecond, takes: 30 * time.Millisecond, tries: 2},
		} {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), c.patience)
				defer cancel()
				var last, got any
				p := &parts{broken: step, fail: func(try int) error {
					err := fmt.Errorf("try %d", try)
					last = err
					if c.panics {
						panic(err)
					}
					return err
				}}
				filter, start := newFilter(t, p), time.Now()
				func() {
					if c.panics {
						defer func() { got = recover() }()
					}
					_, got = filter.Once(ctx, first, p.handle)
				}()
				if got != last || p.tries != c.tries || time.Since(start) != c.takes || p.calls[len(p.calls)-1] != step {
					t.Errorf("%s, %+v: %v, after %v in %v", step, c, got, p.calls, time.Since(start))
				}
				p.broken = ""
				wantOutcomes(t, filter, []Record{second, first, second}, "refused", "handled", "handled")
			})
		}
	}
}

func TestAStoreThatFailsBehindAFailedRecordDoesNotMoveTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := errors.New("down")
		p := &parts{fail: func(int) error { return down }}
		filter := newFilter(t, p)
		wantOutcomes(t, filter, []Record{first}, "failed")
		p.broken = "seen"
		if _, err := filter.Once(t.Context(), second, p.handle); !errors.Is(err, down) {
			t.Errorf("the store's error became %v", err)
		}
		p.broken = ""
		wantOutcomes(t, filter, []Record{third, first}, "refused", "handled")
	})
}

func TestACopyThatStopsWaitingMakesLaterRecordsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		filter := newFilter(t, nil)
		_, _ = filter.Once(t.Context(), first, func(ctx context.Context, _ Record) error {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			if _, err := filter.Once(ctx, first, nil); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the copy ended with %v", err)
			}
			wantOutcomes(t, filter, []Record{second}, "refused")
			return nil
		})
		wantOutcomes(t, filter, []Record{first, second}, "dropped", "handled")
	})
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
