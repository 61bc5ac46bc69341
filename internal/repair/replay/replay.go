// Package replay sends a range of Kafka's records to Pub/Sub again. It joins no group and commits nothing,
// so a running route does not notice.
package replay

import (
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
)

// A Client plans and carries out replays for one configuration.
type Client struct{ *env.Env }

// Open reads the credentials, and connects on first use.
func Open(cfg *config.Config, log *zap.Logger) (*Client, error) {
	e, err := env.Open(cfg, log, env.Kafka(), env.PubSub, env.Registry)
	return &Client{e}, err
}
