package handover

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/state"
)

// ErrTakenOver reports that another cutover or rollback has begun on the same subscription.
var ErrTakenOver error = problem.New(problem.Refused, "another cutover or rollback has taken over")

// Entries are what the state topic has of some subscriptions, by their full names.
type Entries = map[string]state.Handover

// Read returns the targets' entries. After a failed Write, only a new Client tells the truth.
func (c Client) Read(ctx context.Context, targets []Target) (Entries, error) {
	names := make([]string, len(targets))
	for i, target := range targets {
		names[i] = target.Name()
	}
	return state.ReadHandovers(ctx, c.State, names...)
}

// Write stores entries.
func (c Client) Write(ctx context.Context, entries Entries) error {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	return state.Handovers.Put(ctx, c.State, entries)
}

// CheckUnchanged returns ErrTakenOver unless the state topic still has exactly these entries.
func (c Client) CheckUnchanged(ctx context.Context, ours Entries) error {
	return c.check(ctx, ours, func(stored, own state.Handover) bool { return reflect.DeepEqual(stored, own) })
}

// CheckRun returns ErrTakenOver unless the run that wrote these entries is still the last to have written them.
// The later of two runs wins, so one that died keeps no lock.
func (c Client) CheckRun(ctx context.Context, ours Entries) error {
	return c.check(ctx, ours, func(stored, own state.Handover) bool { return stored.Run == own.Run })
}

func (c Client) check(ctx context.Context, ours Entries, same func(stored, own state.Handover) bool) error {
	names := slices.Sorted(maps.Keys(ours))
	stored, err := state.ReadHandovers(ctx, c.State, names...)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !same(stored[name], ours[name]) {
			return fmt.Errorf("%w %s", ErrTakenOver, name)
		}
	}
	return nil
}

// NewRunName returns a name for a run, which also fits a label and a snapshot's ID.
func NewRunName() string { return strings.ToLower(rand.Text()[:8]) }
