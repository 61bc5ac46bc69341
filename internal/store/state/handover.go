package state

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/internal/retry"
)

// Phase says how far a consumer group's move to a subscription has come.
type Phase string

// The phases of a Handover. A subscription without an entry is OnKafka.
const (
	// OnKafka is before a cutover, and after a rollback: the subscription is pulled and has no dead-letter policy.
	OnKafka Phase = "on-kafka"
	// CuttingOver and RollingBack are under way or were interrupted. That command decides the subscription's delivery.
	CuttingOver Phase = "cutting-over"
	RollingBack Phase = "rolling-back"
	// OnPubSub is after a cutover: the subscription has all its configured settings.
	OnPubSub Phase = "on-pubsub"
)

// Known is false for a phase that a newer topicferry has written.
func (p Phase) Known() bool {
	return p == OnKafka || p == CuttingOver || p == RollingBack || p == OnPubSub
}

// Handover is where a consumer group stands with one of its subscriptions.
type Handover struct {
	Group string    `json:"group"`
	Phase Phase     `json:"phase"`
	Time  time.Time `json:"time"`
	// Run names the run of a command that wrote this. An earlier run that finds another's name here stops.
	Run string `json:"run,omitempty"`
	// Topics are where the group stood at its latest cutover. A rollback keeps them.
	Topics []HandoverTopic `json:"topics,omitempty"`
	// Snapshot is the full name of the subscription's snapshot from before that cutover.
	Snapshot string `json:"snapshot,omitempty"`
	// Repeats is how many consumed records that cutover said may be delivered again.
	Repeats int64 `json:"repeats,omitempty"`
	// Consumed is set once that cutover has positioned the subscription, until a rollback or another cutover begins.
	// The first release stored none.
	Consumed *Consumed `json:"consumed,omitempty"`
	// Label is what that cutover labelled the subscription with. One that was made again lacks it.
	Label string `json:"label,omitempty"`
	// Positioned says, while CuttingOver, that only the delivery is left to switch on.
	Positioned bool `json:"positioned,omitempty"`
	// Rollback is set from the start of a rollback until the next cutover has finished.
	Rollback *RollbackProgress `json:"rollback,omitempty"`
}

// HandoverTopic is a group's position in one incarnation of a Kafka topic.
type HandoverTopic struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	// Offsets are by partition: the first that the group had not consumed. Without a commit, that is the log's start.
	Offsets []int64 `json:"offsets"`
}

// Consumed is what lets a subscriber drop a cutover's repeats, by their ferry_id.
type Consumed struct {
	// Below and IDs are those of mapping.Consumed.
	Below map[string]int64 `json:"below,omitempty"`
	IDs   []string         `json:"ids,omitempty"`
	// Uncovered is the most repeats that neither of them covers.
	Uncovered int64 `json:"uncovered,omitempty"`
}

// Handovers are named by their subscription's full name, so a rehearsal in another project leaves production's alone.
var Handovers = Table[Handover]{Kind: "handover"}

// RollbackProgress is what a rollback needs in order to be repeated. Every field is omitted when empty.
type RollbackProgress struct {
	// FromCuttingOver says that the cutover had not finished, so the subscription's position means nothing.
	FromCuttingOver bool `json:"from_cutting_over,omitempty"`
	// DeadLetterTopic is that of the subscription's policy, which the rollback removes.
	DeadLetterTopic string `json:"dead_letter_topic,omitempty"`
	// OffsetsSet says that only the subscription's delivery is left to switch off.
	OffsetsSet bool `json:"offsets_set,omitempty"`
}

// ReadHandovers returns the entries of subscriptions, by full name, as the state topic has them now.
// One without an entry is OnKafka. It fails on a phase that this version does not know.
func ReadHandovers(ctx context.Context, store *Store, subscriptions ...string) (map[string]Handover, error) {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	if err := store.Sync(ctx); err != nil {
		return nil, err
	}
	return HandoversIn(store, subscriptions...)
}

// HandoversIn is ReadHandovers for what the store has read already.
func HandoversIn(store *Store, subscriptions ...string) (map[string]Handover, error) {
	entries := map[string]Handover{}
	for _, name := range subscriptions {
		entry, found, err := Handovers.Get(store, name)
		switch {
		case err != nil:
			return nil, err
		case !found:
			entry = Handover{Phase: OnKafka}
		case !entry.Phase.Known():
			return nil, fmt.Errorf("%s is in the phase %q, which only a newer topicferry knows", name, entry.Phase)
		}
		entries[name] = entry
	}
	return entries, nil
}

// PassedBy reports whether a group has committed beyond these offsets.
func (t HandoverTopic) PassedBy(commits kadm.OffsetResponses) bool {
	for partition, committed := range commits[t.Name] {
		if committed.At >= 0 && (int(partition) >= len(t.Offsets) || committed.At > t.Offsets[partition]) {
			return true
		}
	}
	return false
}
