// Package replay sends a range of Kafka's records to Pub/Sub again. It joins no group and commits nothing,
// so a running route does not notice.
package replay

import (
	"context"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/schema"
)

// A Desk plans and carries out replays for one configuration.
type Desk struct {
	cfg     *config.Config
	client  *handover.Connection
	schemas *schema.Registry
}

// Open reads the credentials, and connects on first use.
func Open(ctx context.Context, cfg *config.Config, log *zap.Logger) (*Desk, error) {
	client, err := handover.Connect(ctx, cfg, log)
	if err != nil {
		return nil, err
	}
	d := &Desk{cfg: cfg, client: client}
	d.schemas, err = schema.Open(cfg, log)
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close releases the connections.
func (d *Desk) Close() {
	d.schemas.Close()
	d.client.Close()
}
