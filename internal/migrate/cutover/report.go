package cutover

import (
	"time"

	"github.com/topicferry/topicferry/internal/store/state"
)

// Method is how a subscription gets its position.
type Method string

// The methods. The first three go on to ack what the group has consumed.
const (
	SeekToTime     Method = "seek-to-time"
	SeekToSnapshot Method = "seek-to-snapshot"
	KeepBacklog    Method = "keep-backlog"
	// Finish is for a subscription that an interrupted run has already positioned.
	Finish Method = "finish"
	// None is for one that is already cut over.
	None Method = "none"
)

// Report is what a cutover will do, or has done.
type Report struct {
	Group string `json:"group"`
	// Changed is whether this run began to change anything.
	Changed bool `json:"changed"`
	// Repeats and Missing are the sums over the subscriptions.
	Repeats       int64          `json:"repeats"`
	Missing       int64          `json:"missing"`
	Subscriptions []Subscription `json:"subscriptions"`
}

// Subscription is one subscription's part of a Report.
type Subscription struct {
	Name     string      `json:"name"`
	Phase    state.Phase `json:"phase"`
	Method   Method      `json:"method"`
	SeekTime time.Time   `json:"seek_time,omitzero"`
	// Topics hold the group's offsets.
	Topics []state.HandoverTopic `json:"topics"`
	// Unconsumed records are in Kafka from those offsets on. Of them, Awaited are still to be committed by the
	// bridge, Filtered do not pass the subscription's filter, Dropped are tombstones that the route leaves out,
	// and Missing are not in Pub/Sub. The rest were seen there.
	Unconsumed int64 `json:"unconsumed"`
	Awaited    int64 `json:"awaited"`
	Filtered   int64 `json:"filtered"`
	Dropped    int64 `json:"dropped"`
	Missing    int64 `json:"missing"`
	// ToAck is how many messages of consumed records were seen, and Acked how many acks were sent.
	ToAck int64 `json:"to_ack"`
	Acked int64 `json:"acked"`
	// Repeats is the most messages of consumed records that the subscriber may get. A dry run cannot tell, and leaves it 0.
	Repeats int64 `json:"repeats"`
	// Unmatched messages match no record that was read in Kafka, so the subscriber gets them.
	Unmatched int64  `json:"unmatched"`
	Snapshot  string `json:"snapshot,omitempty"`
	// SwitchesOn names the settings that take effect at the end.
	SwitchesOn []string `json:"switches_on,omitempty"`
	Notes      []string `json:"notes,omitempty"`
}

func (r *run) report() *Report {
	report := &Report{Group: r.Group, Changed: r.name != ""}
	for _, m := range r.all {
		report.Subscriptions = append(report.Subscriptions, m.Subscription)
		report.Repeats += m.Repeats
		report.Missing += m.Missing
	}
	return report
}
