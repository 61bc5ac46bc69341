package idle

import (
	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
)

// Outcome is how a route, or a whole run, has ended.
type Outcome string

// The outcomes.
const (
	Done Outcome = "done"
	// Unknown is an outage, or a stop before it was clear whether anything is left.
	Unknown Outcome = "unknown"
	// Unfinished was stopped with records left.
	Unfinished Outcome = "unfinished"
	// Stuck is held or halted, and waits for the operator.
	Stuck Outcome = "stuck"

	working Outcome = ""
)

var bestFirst = []Outcome{Done, Unknown, Unfinished, Stuck}

// Report is the summary of a run.
type Report struct {
	// Result is the worst of the routes'.
	Result  Outcome       `json:"result"`
	Seconds float64       `json:"seconds"`
	Routes  []RouteReport `json:"routes"`
}

// RouteReport is one direction of one route. Its counts are this process's alone.
type RouteReport struct {
	Name      string           `json:"name"`
	Direction config.Direction `json:"direction"`
	Result    Outcome          `json:"result"`
	// Reason says why the result is not Done.
	Reason       string       `json:"reason,omitempty"`
	Delivered    health.Count `json:"delivered"`
	DeadLettered health.Count `json:"dead_lettered"`
	Echoes       health.Count `json:"echoes"`
	// Dropped are tombstones, under schema.tombstones: drop.
	Dropped health.Count `json:"dropped"`
	// OffsetsLeft is how far the route's groups stand before the ends that the run began with.
	OffsetsLeft int64            `json:"offsets_left"`
	Problems    []health.Problem `json:"problems"`
}
