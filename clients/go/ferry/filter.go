package ferry

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

// maxWaiting bounds the failed and the refused messages that a Filter remembers. Flow control keeps them far fewer.
const maxWaiting = 100_000

// retryWaits lie between the tries of a step. A nack would cost every record behind this one a delivery attempt.
var retryWaits = [...]time.Duration{10 * time.Millisecond, 50 * time.Millisecond, 250 * time.Millisecond}

// ErrOutOfTurn reports a record that must wait for an earlier one of its ordering key, which has failed.
// Nack it, and Pub/Sub delivers both again.
var ErrOutOfTurn = errors.New("ferry: an earlier record of the ordering key has failed, and must come again first")

// A Filter lets each record be handled once. It is safe for concurrent use. Give each subscription its own.
type Filter struct {
	consumed consumed
	store    Store

	mu sync.Mutex
	// busy has the IDs that are being handled, each with a channel that is closed afterwards.
	busy map[string]chan struct{}
	// failures are by ordering key, and refused has the failure that each message has waited for, by message ID.
	failures, refused recent[*failure]
}

// A failure is one attempt at a message that did not succeed.
type failure struct{ messageID string }

// NewFilter takes the value FERRY_CONSUMED that `topicferry handoff` prints after the group's cutover, or "none" for a
// subscription that has had no cutover. A nil store is a [MemoryStore] of [DefaultCapacity].
func NewFilter(consumedText string, store Store) (*Filter, error) {
	c, err := parseConsumed(consumedText)
	if err != nil {
		return nil, fmt.Errorf("ferry: the text of what was consumed %w; copy it whole from topicferry handoff after the cutover, or give none", err)
	}
	if store == nil {
		store = NewMemoryStore(DefaultCapacity)
	}
	return &Filter{
		consumed: c, store: store, busy: map[string]chan struct{}{},
		failures: recent[*failure]{capacity: maxWaiting}, refused: recent[*failure]{capacity: maxWaiting},
	}, nil
}

// Once calls handle, unless the record was handled before or consumed in Kafka, and reports whether it did.
// It marks the record only after handle has succeeded. Ack the message if the error is nil, and nack it otherwise.
//
// If handle or a method of the store returns an error, Once tries that step again, up to 4 times in all with 310 ms of
// waits, or until ctx ends. It then returns the last error unchanged. So handle must undo or tolerate its partial work.
func (f *Filter) Once(ctx context.Context, record Record, handle func(context.Context, Record) error) (handled bool, err error) {
	if record.ID == "" || strings.HasSuffix(record.ID, ".") { // All such records would count as copies of the first.
		return false, errors.New("ferry: the record has no ID; give it one, or read it from a message that has its ID")
	}
	if f.consumed.has(record.ID) {
		return false, nil
	}
	release, err := f.claim(ctx, record.ID)
	if err != nil {
		f.failBeforeTurn(record)
		return false, err
	}
	defer release()
	settled, inTurn := false, false
	defer func() { // also after a panic
		switch {
		case settled:
		case inTurn:
			f.fail(record)
		default:
			f.failBeforeTurn(record)
		}
	}()
	var seen bool
	err = retry(ctx, func() (err error) {
		seen, err = f.store.Seen(ctx, record.ID)
		return err
	})
	if err != nil {
		return false, err
	}
	if seen {
		f.pass(record)
		settled = true
		return false, nil
	}
	inTurn = f.takeTurn(record)
	if !inTurn {
		settled = true
		return false, ErrOutOfTurn
	}
	err = retry(ctx, func() error { return handle(ctx, record) })
	if err == nil {
		err = retry(ctx, func() error { return f.store.Mark(ctx, record.ID) })
	}
	settled = err == nil
	return settled, err
}

// retry returns the outcome of a step's last try.
func retry(ctx context.Context, step func() error) error {
	for _, wait := range retryWaits {
		err := step()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return err
		}
	}
	return step()
}

// claim waits while another copy of a record is being handled, since that may yet fail.
func (f *Filter) claim(ctx context.Context, id string) (release func(), err error) {
	for {
		f.mu.Lock()
		done, taken := f.busy[id]
		if !taken {
			done = make(chan struct{})
			f.busy[id] = done
		}
		f.mu.Unlock()
		if !taken {
			return func() {
				f.mu.Lock()
				defer f.mu.Unlock()
				delete(f.busy, id)
				close(done)
			}, nil
		}
		select {
		case <-done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// takeTurn refuses what the client had already received behind a failed message. Handled now, such a record would be
// dropped when it comes again after the failed one, and its key would end on the older value.
//
// A refused message that comes again first shows that the failed one is gone: dead-lettered, or handled elsewhere.
func (f *Filter) takeTurn(record Record) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	last := f.failures.get(record.orderingKey)
	if last != nil && last.messageID != record.messageID && f.refused.get(record.messageID) != last {
		f.refused.set(record.messageID, last)
		return false
	}
	f.failures.delete(record.orderingKey)
	return true
}

func (f *Filter) fail(record Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if record.orderingKey != "" {
		f.failures.set(record.orderingKey, &failure{record.messageID})
	}
}

// failBeforeTurn makes later records wait for this one, unless it must itself wait for an earlier failure.
func (f *Filter) failBeforeTurn(record Record) {
	if f.takeTurn(record) {
		f.fail(record)
	}
}

// pass ends the wait for a failed message that another process has handled since.
func (f *Filter) pass(record Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if last := f.failures.get(record.orderingKey); last != nil && last.messageID == record.messageID {
		f.failures.delete(record.orderingKey)
	}
}
