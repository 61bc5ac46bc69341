package terraform

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/provision"
)

// Desire works out what to write. It never calls Pub/Sub, and asks Kafka only if the result depends on it.
func Desire(ctx context.Context, cfg *config.Config, log *zap.Logger, timeout time.Duration) (*provision.Desired, error) {
	var parts []env.Part
	if provision.NeedsCluster(cfg) && len(cfg.Routes) > 0 {
		parts = append(parts, env.Kafka())
	}
	e, err := env.Open(cfg, log, parts...)
	if err != nil {
		return nil, err
	}
	defer e.Close()
	_, desired, err := provision.NewAdmin(e, nil, timeout).Desire(ctx)
	return desired, err
}

// Export is Write, except that it returns no file with parts missing, since Terraform would take those for deletions.
func Export(desired *provision.Desired, homeProject string) ([]byte, error) {
	has := func(severity provision.Severity) bool {
		return slices.ContainsFunc(desired.Problems, func(f provision.Finding) bool { return f.Severity == severity })
	}
	switch {
	case has(provision.Conflict):
		return nil, problem.New(problem.Invalid, "nothing was written, as the config contradicts itself")
	case has(provision.Unknown):
		return nil, problem.New(problem.Unreachable, "nothing was written, as the file would be incomplete")
	}
	file, err := Write(desired, homeProject)
	return file, problem.Wrap(problem.Invalid, err)
}
