package redrive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/mapping"
)

const (
	// lanes is how many letters are in flight, and so the most that a kill can make a repeat send twice.
	lanes     = 8
	laneQueue = 16
	// maxLoaded bounds the bytes of the letters that are queued or in flight. A single letter always passes.
	maxLoaded = 16 << 20
)

// Options steers a redrive.
type Options struct {
	// Rate is letters a second. Zero is no limit.
	Rate float64
	// Progress, if set, is called once for each letter that is settled, one call at a time.
	Progress terminal.Progress
}

// A Report says what became of the waiting letters of a pile. Those that it leaves out were not tried.
type Report struct {
	Redriven int
	// Stayed is in the pile's order.
	Stayed []Stay
}

// A Stay is a letter that remains a dead letter.
type Stay struct {
	ID string
	// Behind is the ID of the refused letter of the same key, if this one was held back for it.
	Behind string
	// Refusal is the destination's answer otherwise.
	Refusal string
}

type run struct {
	desk    *Desk
	pile    *Pile
	options Options
	waiting int
	limiter *rate.Limiter
	loaded  *semaphore.Weighted

	mu       sync.Mutex
	redriven int
	stayed   map[int]Stay
}

type job struct {
	turn   int
	entry  *Entry
	letter deadletter.Letter
}

// Redrive sends the waiting letters of a pile that was gathered with payloads, and makes the state
// topic if there is none. When ctx ends or a destination fails, it finishes the letters in flight,
// and returns what was done along with the error.
func (d *Desk) Redrive(ctx context.Context, pile *Pile, options Options) (Report, error) {
	for _, held := range pile.leases {
		held.ack(pile.leftovers...)
	}
	if pile.Count(Waiting) == 0 {
		return Report{}, nil
	}
	if err := d.prepareReceipts(ctx); err != nil {
		return Report{}, fmt.Errorf("nothing was sent, because it could not be remembered: %w", err)
	}
	r := &run{
		desk: d, pile: pile, options: options, waiting: pile.Count(Waiting), stayed: map[int]Stay{},
		limiter: rate.NewLimiter(rate.Inf, 1), loaded: semaphore.NewWeighted(maxLoaded),
	}
	if options.Rate > 0 {
		r.limiter.SetLimit(rate.Limit(options.Rate))
	}
	group, ctx := errgroup.WithContext(ctx)
	queues := make([]chan job, lanes)
	for i := range queues {
		queues[i] = make(chan job, laneQueue)
		group.Go(func() error { return r.work(ctx, queues[i]) })
	}
	group.Go(func() error { return r.deal(ctx, queues) })
	err := group.Wait()

	report := Report{Redriven: r.redriven}
	for _, turn := range slices.Sorted(maps.Keys(r.stayed)) {
		report.Stayed = append(report.Stayed, r.stayed[turn])
	}
	return report, err
}

// deal hands out the letters in order, all of one key to one lane.
func (r *run) deal(ctx context.Context, queues []chan job) error {
	defer func() {
		for _, queue := range queues {
			close(queue)
		}
	}()
	for turn, e := range r.pile.Entries {
		if e.State != Waiting {
			continue
		}
		if err := r.loaded.Acquire(ctx, weight(e)); err != nil {
			return err
		}
		letter, err := r.pile.Letter(e)
		if err != nil {
			return err
		}
		select {
		case queues[laneOf(e.link, &letter)] <- job{turn, e, letter}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func weight(e *Entry) int64 { return int64(min(e.Size, maxLoaded)) }

func laneOf(link *config.Link, l *deadletter.Letter) uint64 {
	if l.Direction == config.ToPubSub && link.Route.Ordering.ByPartition() {
		return uint64(l.Source.Partition) % lanes
	}
	return keyOf(l) % lanes
}

func keyOf(l *deadletter.Letter) uint64 {
	return xxhash.Sum64String(l.Destination + "\n" + l.OrderKey())
}

func (r *run) work(ctx context.Context, queue <-chan job) error {
	// A key's later letters wait for a refused one, which a later redrive would put after them.
	refused := map[uint64]string{}
	for j := range queue {
		key := keyOf(&j.letter)
		if behind, held := refused[key]; held {
			r.settle(j, &Stay{ID: j.entry.ID, Behind: behind})
			continue
		}
		if err := r.limiter.Wait(ctx); err != nil {
			return err
		}
		err := r.deliver(ctx, j)
		if fault, own := errors.AsType[refusal](err); own {
			if j.entry.link.Route.Ordering != mapping.OrderNone {
				refused[key] = j.entry.ID
			}
			r.settle(j, &Stay{ID: j.entry.ID, Refusal: fault.Error()})
		} else if err != nil {
			return err
		} else {
			r.settle(j, nil)
		}
	}
	return nil
}

// deliver sends, remembers and acks, in that order. An interrupt does not cut it short.
func (r *run) deliver(ctx context.Context, j job) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	id := j.entry.ID
	// Another redrive may have sent it while this one waited for its confirmation.
	_, done, err := receipts.Get(r.desk.store, id)
	if err != nil {
		return err
	}
	if !done && !j.entry.echo {
		if err := r.desk.send(ctx, j.entry.link, &j.letter); err != nil {
			return fmt.Errorf("send letter %s to %s: %w", id, j.letter.Destination, err)
		}
	}
	if !done {
		if err := r.desk.writeReceipt(ctx, id); err != nil {
			return fmt.Errorf("letter %s was sent, and a repeat may send it again: %w", id, err)
		}
	}
	for _, held := range r.pile.leases {
		held.ack(id)
	}
	return nil
}

func (r *run) settle(j job, stay *Stay) {
	r.loaded.Release(weight(j.entry))
	r.mu.Lock()
	defer r.mu.Unlock()
	if stay == nil {
		r.redriven++
	} else {
		r.stayed[j.turn] = *stay
	}
	r.options.Progress.Count("Redriving", r.redriven+len(r.stayed), r.waiting)
}
