package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env/memory"
	"github.com/topicferry/topicferry/internal/observe/monitor"
	"github.com/topicferry/topicferry/internal/observe/tracing"
)

func newRunCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Move records until stopped",
		Long: `Run the routes of a config. It creates nothing, waits out outages, and holds a route
that is misconfigured until that is mended; the log and "topicferry status" say why.

SIGTERM or Ctrl-C finishes what is in flight, commits and exits 0. Start more replicas with
the same config to share the work.

With --until-idle it is a job. It stops once it has copied what Kafka held at the start and
its subscriptions have been quiet for --idle, and prints a summary. It then exits 0; 1 if a route
is held or halted, or was stopped with records left; and 3 after an outage, or if it cannot tell.`,
		Example: `  topicferry run --config topicferry.yaml
  topicferry run --route orders --route payments
  topicferry run --route orders --until-idle --timeout 1h
  PUBSUB_EMULATOR_HOST=127.0.0.1:8085 topicferry run`,
		Args: cobra.NoArgs,
	}
	routes := app.addRouteFlag(cmd)
	job := addIdleFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := job.check(cmd); err != nil {
			return err
		}
		cfg, err := routes.load(app)
		if err != nil {
			return err
		}
		if job.untilIdle {
			return runUntilIdle(cmd.Context(), app, cfg, routes.names, job.Options)
		}
		return runBridge(cmd.Context(), app.logger(cfg.Log), cfg, routes.names)
	}
	return cmd
}

func runBridge(ctx context.Context, log *zap.Logger, cfg *config.Config, routes []string) error {
	return withBridge(ctx, log, cfg, routes, func(b *bridge.Bridge) error {
		server, err := monitor.Serve(cfg, routes, currentVersion().Version, b.Status, log)
		if err != nil {
			return err
		}
		defer server.Close()
		return b.Run(ctx)
	})
}

// withBridge prepares a bridge, with its memory budget and tracing, for run to run.
func withBridge(ctx context.Context, log *zap.Logger, cfg *config.Config, routes []string, run func(*bridge.Bridge) error) error {
	for _, warning := range cfg.Warnings() {
		log.Warn("config warning", zap.String("where", warning.String()))
	}
	budget, err := memory.Fit(ctx, int64(cfg.MemoryBudget))
	if err != nil {
		return usageErrorf("%w", err)
	}
	cfg.MemoryBudget = config.ByteSize(budget)

	// Credentials and spans are still needed while the bridge drains.
	lasting := context.WithoutCancel(ctx)
	version := currentVersion().Version
	tracer, stopTracing, err := tracing.Start(lasting, cfg.Tracing, version, log)
	if err != nil {
		return usageErrorf("%w", err)
	}
	defer func() {
		flushing, cancel := context.WithTimeout(lasting, time.Second)
		defer cancel()
		stopTracing(flushing)
	}()
	b, err := bridge.New(lasting, cfg, bridge.Options{Logger: log, TracerProvider: tracer, Routes: routes})
	if err != nil {
		return usageErrorf("%w", err)
	}
	return run(b)
}
