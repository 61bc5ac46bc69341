package memory

import (
	"context"

	"github.com/topicferry/topicferry/config"
)

// FitConfig is Fit for a config, whose memory_budget it replaces with the budget to use.
func FitConfig(ctx context.Context, cfg *config.Config) error {
	budget, err := Fit(ctx, int64(cfg.MemoryBudget))
	cfg.MemoryBudget = config.ByteSize(budget)
	return err
}
