package state

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"
)

// A Position is a copy of a group's committed offset. It outlives the original, which Kafka deletes with the topic
// or after an idle week. It is how a bridge that was stopped learns that it has missed records.
type Position struct {
	TopicID string `json:"topic_id"`
	// Offset was settled when the partition was last taken up or given back.
	Offset int64 `json:"offset"`
	// Epoch and Note are those of the commit. An older bridge wrote neither.
	Epoch *int32          `json:"epoch,omitempty"`
	Note  json.RawMessage `json:"note,omitempty"`
	// Carried marks a position that the link reached in another group, and that its present one has yet to commit.
	Carried bool `json:"carried,omitempty"`
}

// A LinkEntry is what a link was when it last ran. The zero value retires a subscription that has been replaced.
type LinkEntry struct {
	// Group is set towards Pub/Sub.
	Group string `json:"group,omitempty"`
	// Placement is set towards Kafka. It is the settings that choose a record's partition.
	Placement string `json:"placement,omitempty"`
}

// Links is named by a link's direction and topics and, towards Kafka, its subscription.
var Links = Table[LinkEntry]{Kind: "link", onlyIfWritten: true}

// Skip is an operator's order to move a stuck partition. It applies only while the partition stands at From.
type Skip struct {
	TopicID string `json:"topic_id"`
	// From is the committed offset, or -1 if the group has none in this incarnation of the topic.
	From int64     `json:"from"`
	To   int64     `json:"to"`
	Time time.Time `json:"time"`
}

// Beginning lists the topics that a pattern with start: latest matched when it first ran. Any other is read whole.
type Beginning struct {
	Topics []string `json:"topics"`
}

// Beginnings is named by the pattern and its destination.
var Beginnings = Table[Beginning]{Kind: "beginning"}

// The tables that are named by PartitionName.
var (
	Positions = Table[Position]{Kind: "source"}
	Skips     = Table[Skip]{Kind: "skip"}
)

// PartitionName names a group's entry for a partition.
func PartitionName(group, topic string, partition int32) string {
	return fmt.Sprintf("%s/%d/%s", topic, partition, group)
}

// TopicID spells a topic's ID as Kafka's tools do.
func TopicID(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// NoTopicID is the ID of every topic on a broker before 2.8, or on one that is held to so old a protocol.
var NoTopicID = TopicID([16]byte{})

// Recreated reports whether two topic IDs are known to differ.
func Recreated(then, now string) bool {
	return then != now && then != "" && then != NoTopicID && now != NoTopicID
}
