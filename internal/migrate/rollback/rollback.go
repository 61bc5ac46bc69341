// Package rollback sets a Kafka group's offsets from its subscriptions' progress, so that nothing
// unacked is skipped. docs/internals/handover.md gives the reasoning.
package rollback

import (
	"time"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// DefaultTimeout is that of Options.
const DefaultTimeout = 5 * time.Minute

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
	// Timing is pubsub.DefaultTiming if it is zero. Every reading lasts at least its SeekDelay and its ClockMargin.
	Timing pubsub.Timing
	// Progress, if set, is told what is being waited for. Calls may overlap.
	Progress terminal.Progress
}

// A run is what one rollback is planned and applied with.
type run struct {
	client  handover.Client
	options Options
}
