// Package progress works out how far each topic's migration has come, and what is safe to do next.
// It asks only Kafka and changes nothing, so its answer holds for any number of replicas, or none.
package progress

import (
	"time"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/store/state"
)

// Report is a documented contract as JSON: add fields, and change none.
type Report struct {
	Time               time.Time `json:"time"`
	QuietPeriodSeconds float64   `json:"quiet_period_seconds"`
	// Error says why Kafka told nothing at all.
	Error  string  `json:"error,omitempty"`
	Topics []Topic `json:"topics"`
}

// Phase is how far a topic has come.
type Phase string

// The phases, in the order of a migration, and then those outside one.
const (
	NotStarted      Phase = "not-started"
	Backfilling     Phase = "backfilling"
	Mirrored        Phase = "mirrored"
	MovingGroups    Phase = "moving-groups"
	MovingProducers Phase = "moving-producers"
	WindingDown     Phase = "winding-down"
	Retirable       Phase = "retirable"
	FeedingKafka    Phase = "feeding-kafka"
	Unknown         Phase = "unknown"
)

// groupUnknown is the phase of a group whose entry cannot be read.
const groupUnknown = state.Phase(Unknown)

// An Answer is yes or no only if that is known.
type Answer string

// The answers.
const (
	Yes        Answer = "yes"
	No         Answer = "no"
	CannotTell Answer = "cannot-tell"
)

// Topic is one Kafka topic of one route.
type Topic struct {
	Route string `json:"route"`
	Name  string `json:"topic"`
	Phase Phase  `json:"phase"`
	// Next sets commands between backquotes.
	Next string `json:"next_step"`
	// Lag is how many offsets the bridge has not committed, with those behind an open transaction, if that is known.
	Lag       *int64     `json:"lag_records,omitempty"`
	Groups    []Group    `json:"groups"`
	Producers Producers  `json:"producers"`
	Retire    Retirement `json:"retire"`
}

// GroupsOnPubSub counts the groups that are cut over.
func (t Topic) GroupsOnPubSub() int {
	return lists.Count(t.Groups, func(group Group) bool { return group.Phase == state.OnPubSub })
}

// Group is one of a route's consumers.
type Group struct {
	Name         string      `json:"group"`
	Subscription string      `json:"subscription"`
	Phase        state.Phase `json:"phase"`
	Since        time.Time   `json:"since,omitzero"`
	// Members counts those that read the topic, if that is known.
	Members *int   `json:"members,omitempty"`
	Next    string `json:"next_step,omitempty"`
}

// Producers is about the records that the route did not write itself.
type Producers struct {
	// Writing is whether there has been one within the quiet period.
	Writing   Answer    `json:"writing"`
	LastWrite time.Time `json:"last_write,omitzero"`
	// Detail says it in words.
	Detail string `json:"detail"`
}

// Retirement says whether anything still needs the Kafka topic. It is the same for each of the topic's routes.
type Retirement struct {
	Answer Answer `json:"answer"`
	// Reasons has what speaks against it, and then what could not be seen.
	Reasons []string `json:"reasons"`
}
