// Package memory fits the record budget and Go's collector to the container.
package memory

import (
	"context"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/retry"
)

// DefaultBudget is the budget of a config that sets none.
const DefaultBudget = 64 * mebibyte

const (
	mebibyte = 1 << 20
	// base is what the process needs before it holds a record.
	base = 48 * mebibyte
	// gcPercent is high because the soft limit is what bounds the heap. Collecting a small heap often would only burn CPU.
	gcPercent = 400
)

// Fit gives the config a memory_budget if it sets none, and sets the collector's soft limit to match, until ctx ends.
// GOMEMLIMIT and GOGC, where set, are left alone.
func Fit(ctx context.Context, cfg *config.Config) error {
	container := int64(math.MaxInt64)
	if limit, err := memlimit.FromCgroup(); err == nil && limit < math.MaxInt64 {
		container = int64(limit)
	}
	budget, softLimit, err := plan(int64(cfg.MemoryBudget), container)
	if err != nil {
		return err
	}
	cfg.MemoryBudget = config.ByteSize(budget)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softLimit)
		go followLiveHeap(ctx, softLimit, container/8*7)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	return nil
}

func plan(configured, container int64) (budget, softLimit int64, err error) {
	budget = configured
	if budget == 0 {
		budget = min(DefaultBudget, container/4)
	} else if budget > container/2 {
		return 0, 0, fmt.Errorf("memory_budget is %d MiB, but the container may use only %d MiB; lower it to a quarter of that, or raise the limit",
			budget/mebibyte, container/mebibyte)
	}
	// Small budgets still meet responses and batches of full size.
	softLimit = base + max(budget, DefaultBudget/2)*7/4
	return budget, min(softLimit, container/4*3), nil
}

// followLiveHeap raises the soft limit where the process needs more than its records do, as with
// hundreds of topics. A limit close to the live heap would keep the collector running for ever.
func followLiveHeap(ctx context.Context, floor, ceiling int64) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	for retry.Sleep(ctx, 500*time.Millisecond) {
		metrics.Read(samples)
		needed := int64(samples[0].Value.Uint64()*4/3+samples[1].Value.Uint64()) + base/2
		debug.SetMemoryLimit(min(max(floor, needed), ceiling))
	}
}
