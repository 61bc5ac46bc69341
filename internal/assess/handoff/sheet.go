// Package handoff makes the sheet that an application team needs in order to move a consumer or a producer.
// It only reads, and says on the sheet what it could not read.
package handoff

import (
	"fmt"
	"slices"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

// Options name a group or a topic, and not both.
type Options struct {
	Group, Topic string
	// Timeout is how long each system gets.
	Timeout time.Duration
	// Command writes a command line of topicferry's that someone may paste.
	Command func(words ...string) string
}

// A Sheet has a group with its subscriptions, or a Kafka topic with the Pub/Sub topics that take its place.
// All its text is plain, and may hold any name.
type Sheet struct {
	Group         string         `json:"group,omitempty"`
	KafkaTopic    string         `json:"kafka_topic,omitempty"`
	Subscriptions []Subscription `json:"subscriptions,omitempty"`
	Topics        []Topic        `json:"topics,omitempty"`
	// Endpoint is empty for Google's global one.
	Endpoint string `json:"endpoint,omitempty"`
	Steps    []Step `json:"steps"`
	WayBack  []Step `json:"way_back"`
	// Problems are what is wrong, what could not be read, and what is worth knowing.
	Problems []provision.Finding `json:"problems"`
}

// Has reports whether one of the problems is of a severity.
func (s *Sheet) Has(severity provision.Severity) bool {
	return slices.ContainsFunc(s.Problems, func(found provision.Finding) bool { return found.Severity == severity })
}

func (s *Sheet) report(severity provision.Severity, resource, cure, format string, args ...any) {
	found := provision.Finding{Severity: severity, Resource: resource, Message: fmt.Sprintf(format, args...), Cure: cure}
	if !slices.Contains(s.Problems, found) {
		s.Problems = append(s.Problems, found)
	}
}

// A Step is something to do on the day.
type Step struct {
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
}

// UnknownPhase stands for a phase that could not be read.
const UnknownPhase state.Phase = "unknown"

// A Subscription is one that a group moves to.
type Subscription struct {
	Name string `json:"name"`
	// Topic is empty if the route names none, and Pub/Sub did not tell.
	Topic    string            `json:"topic"`
	Phase    state.Phase       `json:"phase"`
	Sources  []Source          `json:"sources"`
	Settings Settings          `json:"settings"`
	Rights   Rights            `json:"rights"`
	Library  SubscriberLibrary `json:"library"`
	// Repeats is set along with the library's Consumed.
	Repeats *Repeats `json:"repeats,omitempty"`
}

// SubscriberLibrary has the texts of mapping.ClientRoute and mapping.Consumed, each of which is nil if it is not known or of no use.
type SubscriberLibrary struct {
	Route    *string `json:"route"`
	Consumed *string `json:"consumed"`
}

// Repeats are the consumed records that a cutover said may be delivered again.
type Repeats struct {
	AtMost int64 `json:"at_most"`
	// Uncovered is the most of them that the library does not drop.
	Uncovered int64 `json:"uncovered"`
}

// A Source says how a Kafka topic's records look in Pub/Sub.
type Source struct {
	KafkaTopic string `json:"kafka_topic"`
	Route      string `json:"route"`
	// Direction is Both also if one route copies each way.
	Direction    config.Direction `json:"direction"`
	Ordering     mapping.Ordering `json:"ordering"`
	Lanes        int              `json:"lanes,omitempty"`
	OmitsHeaders bool             `json:"omits_headers"`
	// Reshapes says that Kafka's copy of a message has the form of Google's connector.
	Reshapes bool `json:"reshapes"`
	// Encoding and Tombstones are empty on a route without a schema.
	Encoding   config.SchemaEncoding  `json:"encoding,omitempty"`
	Tombstones config.TombstonePolicy `json:"tombstones,omitempty"`
	// SchemaType is that of the subject's newest version, if the registry has told it.
	SchemaType string `json:"schema_type,omitempty"`
	// Schema is the one that the Pub/Sub topic has, or with SchemaFromConfig the one that apply gives it.
	Schema           string `json:"schema,omitempty"`
	SchemaFromConfig bool   `json:"schema_from_config,omitempty"`
}

// Settings are those that a subscription has once its group is cut over.
type Settings struct {
	// FromConfig says that Pub/Sub did not show the subscription.
	FromConfig  bool   `json:"from_config"`
	Ordered     bool   `json:"ordered"`
	Filter      string `json:"filter,omitempty"`
	ExactlyOnce bool   `json:"exactly_once"`
	AckDeadline string `json:"ack_deadline"`
	Retention   string `json:"retention"`
	// The backoffs are empty if a message comes again at once.
	InitialBackoff  string `json:"initial_backoff,omitempty"`
	MaxBackoff      string `json:"max_backoff,omitempty"`
	DeadLetterTopic string `json:"dead_letter_topic,omitempty"`
	MaxAttempts     int32  `json:"max_attempts,omitempty"`
	// Delivery describes it, and Type is Pull, Push or Export.
	Delivery string `json:"delivery"`
	Type     string `json:"type"`
	// Unwrapped is for a push. DataOnly says that no attribute reaches the destination.
	Unwrapped bool `json:"unwrapped,omitempty"`
	DataOnly  bool `json:"data_only,omitempty"`
	// AtCutover names those of delivery and dead_letter that the cutover has yet to switch on.
	AtCutover []string `json:"at_cutover,omitempty"`
}

// UsesLibrary reports whether the messages reach code in a form that a library can read.
func (s Settings) UsesLibrary() bool { return s.Type != Export && !s.Unwrapped }

// The types of delivery.
const (
	Pull   = "pull"
	Push   = "push"
	Export = "export"
)

// The settings that wait for a cutover.
const (
	DeliverySetting   = "delivery"
	DeadLetterSetting = "dead_letter"
)

// A Policy says what came of reading a resource's IAM policy.
type Policy string

// The outcomes.
const (
	PolicyRead    Policy = "read"
	PolicyUnknown Policy = "unknown"
	NoIAM         Policy = "no-iam"
)

// Rights are the roles on one resource. Those on its project are not among them.
type Rights struct {
	Policy Policy `json:"policy"`
	// Granted are in the policy. FromACLs are what apply makes of Kafka's ACLs, less those that are known to be granted.
	Granted  []Grant `json:"granted"`
	FromACLs []Grant `json:"from_acls"`
}

// A Grant gives a member a role.
type Grant struct {
	Role      string `json:"role"`
	Member    string `json:"member"`
	Condition string `json:"condition,omitempty"`
}

// A Topic is one that a producer moves to.
type Topic struct {
	// Name is empty if the route names none, and Pub/Sub did not tell.
	Name string `json:"name"`
	Source
	// Placement is set if the ordering key names a partition, and Kafka has described the topic.
	Placement *Placement `json:"placement,omitempty"`
	// DeadLetterTopic takes what Kafka refuses. Like MaxMessageBytes, it is set only if messages are copied to Kafka.
	DeadLetterTopic string           `json:"dead_letter_topic,omitempty"`
	MaxMessageBytes int64            `json:"max_message_bytes,omitempty"`
	Groups          []Group          `json:"groups"`
	Rights          Rights           `json:"rights"`
	Library         PublisherLibrary `json:"library"`
}

// PublisherLibrary has the text of mapping.ClientRoute, or nil if that is not known.
type PublisherLibrary struct {
	Route *string `json:"route"`
}

// A Group is a consumer group of a topic.
type Group struct {
	Name  string      `json:"name"`
	Phase state.Phase `json:"phase"`
}

// Placement is how the library finds a record's partition.
type Placement struct {
	Partitions int `json:"partitions"`
	// Partitioner is empty if each producer must name its own, or give the partition.
	Partitioner mapping.Partitioner `json:"partitioner,omitempty"`
	// Checked says that all the sampled keys bear the partitioner out. Evidence is what they show.
	Checked  bool   `json:"checked"`
	Evidence string `json:"evidence"`
}
