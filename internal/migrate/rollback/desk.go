// Package rollback sets a Kafka group's offsets from its subscriptions' progress, so that nothing
// unacked is skipped. docs/internals/handover.md gives the reasoning.
package rollback

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// The defaults of Options.
const (
	DefaultTimeout     = 5 * time.Minute
	defaultClockMargin = 2 * time.Second
)

// EmulatorClockMargin suits a server that has only one clock.
const EmulatorClockMargin = 50 * time.Millisecond

// Options says which group to roll back, and how.
type Options struct {
	Group string
	// Routes are names. Empty takes all that list the group.
	Routes []string
	// Timeout bounds each wait: for a snapshot to be read, and for its messages to reach Kafka.
	Timeout time.Duration
	// ToCutover goes back to the cutover offsets without reading the subscriptions.
	ToCutover bool
	// LeaveDeadLetters counts dead letters as consumed.
	LeaveDeadLetters bool
	// AcceptLoss goes on although Kafka lacks something that the subscriber has not consumed.
	AcceptLoss bool
	// ClockMargin is how far the clocks of Pub/Sub's own servers may differ. Every reading lasts at least so long.
	// Zero stands for Google's service, where every reading also waits for its seek to settle.
	ClockMargin time.Duration
	// Progress, if set, is told what is being waited for. Calls may overlap.
	Progress terminal.Progress

	// seekDelay is how long a seek may take to reach all of a subscription. A local server's has no parts.
	seekDelay time.Duration
}

// A Desk is the connections that one rollback is planned and applied through.
type Desk struct {
	client *handover.Connection
	cfg    *config.Config
	log    *zap.Logger
}

// Open reads the credentials. It does not connect.
func Open(ctx context.Context, cfg *config.Config, log *zap.Logger) (*Desk, error) {
	// Credentials must outlive an interrupt, after which there is still cleaning up to do.
	client, err := handover.Connect(context.WithoutCancel(ctx), cfg, log)
	if err != nil {
		return nil, err
	}
	return &Desk{client: client, cfg: cfg, log: log}, nil
}

// Close releases the connections.
func (d *Desk) Close() { d.client.Close() }
