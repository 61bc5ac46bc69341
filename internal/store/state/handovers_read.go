package state

import (
	"context"
	"fmt"
	"time"
)

// handoversTimeout bounds a read of the state topic for ReadHandovers.
const handoversTimeout = 30 * time.Second

// ReadHandovers returns the entries of subscriptions, by full name, as the state topic has them now.
// One without an entry is OnKafka. It fails on a phase that this version does not know.
func ReadHandovers(ctx context.Context, store *Store, subscriptions ...string) (map[string]Handover, error) {
	ctx, cancel := context.WithTimeout(ctx, handoversTimeout)
	defer cancel()
	if err := store.Sync(ctx); err != nil {
		return nil, err
	}
	return HandoversIn(store, subscriptions...)
}

// HandoversIn is ReadHandovers for what the store has read already.
func HandoversIn(store *Store, subscriptions ...string) (map[string]Handover, error) {
	entries := map[string]Handover{}
	for _, name := range subscriptions {
		entry, found, err := Handovers.Get(store, name)
		switch {
		case err != nil:
			return nil, err
		case !found:
			entry = Handover{Phase: OnKafka}
		case !entry.Phase.Known():
			return nil, fmt.Errorf("%s is in the phase %q, which only a newer topicferry knows", name, entry.Phase)
		}
		entries[name] = entry
	}
	return entries, nil
}
