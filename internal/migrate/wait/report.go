package wait

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// Outcome is how a wait has ended.
type Outcome string

// The outcomes.
const (
	// Done means that every record is settled: copied, or else a dead letter, an echo, dropped or skipped.
	Done Outcome = "done"
	// Unknown is an outage, an interrupt, or evidence that shows neither of the others.
	Unknown Outcome = "unknown"
	// Unfinished means that the time ran out with records left.
	Unfinished Outcome = "unfinished"
)

var bestFirst = []Outcome{Done, Unknown, Unfinished}

func worse(a, b Outcome) Outcome {
	return bestFirst[max(slices.Index(bestFirst, a), slices.Index(bestFirst, b))]
}

// Report is the result of a wait.
type Report struct {
	// Result is the worst of the routes'.
	Result  Outcome `json:"result"`
	Seconds float64 `json:"seconds"`
	Routes  []*Leg  `json:"routes"`
}

// A Leg is one direction of one route.
type Leg struct {
	Name      string           `json:"name"`
	Direction config.Direction `json:"direction"`
	Result    Outcome          `json:"result"`
	// Topics are the route's in Kafka.
	Topics []string `json:"topics"`
	// OffsetsLeft is how far the bridge's commits stand before the ends, towards Pub/Sub.
	OffsetsLeft int64 `json:"offsets_left"`
	// OldestUnacked is roughly when the oldest message that is left was published, towards Kafka.
	OldestUnacked time.Time `json:"oldest_unacked,omitzero"`
	// DeadLetters counts those that have not been redriven. It is nil if they were not counted.
	DeadLetters *int `json:"dead_letters"`
	// Problems say why the result is not Done.
	Problems []problem.Problem `json:"problems"`
	// Notes say what may be settled and yet not copied.
	Notes []string `json:"notes"`

	route *config.Route
	links []env.Link
	// settled is how many of the links have been seen to be done.
	settled int
	// forwards says that a dead-letter policy can take messages out of a subscription.
	forwards bool
}

func newLeg(route *config.Route, direction config.Direction) *Leg {
	return &Leg{
		Name: route.Name, Direction: direction, Result: Done, route: route,
		Topics: []string{}, Problems: []problem.Problem{}, Notes: []string{},
	}
}

// add gives the leg a problem, unless it has that one already.
func (l *Leg) add(outcome Outcome, cause, cure string) {
	l.Result = worse(l.Result, outcome)
	if found := (problem.Problem{Cause: cause, Cure: cure}); !slices.Contains(l.Problems, found) {
		l.Problems = append(l.Problems, found)
	}
}

// fail is add for a question that got no answer.
func (l *Leg) fail(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil:
		l.add(Unknown, "it was interrupted", "")
	case problem.As(err) != nil && problem.As(err).Cure != "": // Its text has the cure.
		l.add(Unknown, err.Error(), "")
	default:
		l.add(Unknown, err.Error(), env.Cure(err))
	}
}

func (l *Leg) notef(format string, args ...any) {
	l.Notes = append(l.Notes, fmt.Sprintf(format, args...))
}

// command is one to paste, for this route.
func (l *Leg) command(name string) string {
	return "topicferry " + name + " --route " + terminal.ShellWord(l.Name)
}

// conclude keeps a lack of problems from passing for proof.
func (l *Leg) conclude() {
	if l.Result == Done && (l.settled == 0 || l.settled < len(l.Topics)) {
		l.add(Unknown, "not every topic was seen to be settled", "")
	}
}
