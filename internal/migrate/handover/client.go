// Package handover is what cutover and rollback share: which subscriptions a consumer group has, where the group
// stands in Kafka, its stored phase, the settings that follow the phase, and which message is which record.
package handover

import (
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/store/state"
)

// Client reaches both systems and the stored phases, for one run of a cutover or a rollback.
type Client struct{ *env.Env }

// Open reads the credentials, and connects on first use. The caller must call Close.
func Open(cfg *config.Config, log *zap.Logger) (Client, error) {
	opened, err := env.Open(cfg, log, env.Kafka(), env.State(state.Handovers.Kind), env.PubSub)
	return Client{opened}, err
}
