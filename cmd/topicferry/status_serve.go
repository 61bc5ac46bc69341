package main

import (
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/progress"
	"github.com/topicferry/topicferry/internal/observe/monitor"
)

// migrationRest is the pause between two looks at Kafka, for a status page or --watch.
const migrationRest = 15 * time.Second

// serveMonitor serves a bridge's metrics, probes and status page until stop.
func serveMonitor(cfg *config.Config, routes []string, b *bridge.Bridge, log *zap.Logger) (address string, stop func(), err error) {
	options := progress.Options{Routes: routes, QuietPeriod: progress.DefaultQuietPeriod, Timeout: progress.DefaultTimeout}
	migration := progress.NewCache(cfg, options, migrationRest)
	server, err := monitor.Start(cfg.HTTP, currentVersion().Version, monitor.Sources{Status: b.Status, Migration: migration.Get}, log)
	if err != nil {
		migration.Close()
		return "", nil, err
	}
	return server.Addr(), func() {
		migration.Close() // first, or a request that waits for Kafka would hold up the server's end
		server.Close()
	}, nil
}
