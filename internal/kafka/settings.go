package kafka

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The names of topic settings.
const (
	CleanupPolicy    = "cleanup.policy"
	RetentionMillis  = "retention.ms"
	RetentionBytes   = "retention.bytes"
	TombstoneMillis  = "delete.retention.ms"
	MaxMessageBytes  = "max.message.bytes"
	TimestampType    = "message.timestamp.type"
	MinInSync        = "min.insync.replicas"
	UncleanElections = "unclean.leader.election.enable"
	// MessageFormat is what brokers store records by, while their inter.broker.protocol.version is before 3.0.
	MessageFormat = "message.format.version"
)

// Forever is the retention of a topic that deletes nothing by age.
const Forever time.Duration = math.MaxInt64

// Settings are some of one topic's configs. A service may hide any of them.
type Settings struct {
	Values map[string]string
	// Err says why there are no Values.
	Err error
}

// Compacts reports whether the CleanupPolicy includes compaction.
func (s Settings) Compacts() bool { return strings.Contains(s.Values[CleanupPolicy], "compact") }

// Deletes reports whether the CleanupPolicy deletes old records, as Kafka's default does.
func (s Settings) Deletes() bool {
	return !s.Compacts() || strings.Contains(s.Values[CleanupPolicy], "delete")
}

// Retention is how long a record is kept, by CleanupPolicy and RetentionMillis. It is Forever if they show no limit.
func (s Settings) Retention() time.Duration {
	if !s.Deletes() {
		return Forever
	}
	return s.Duration(RetentionMillis, Forever)
}

// Duration returns a setting that is in milliseconds, or the fallback if it is hidden or unlimited.
func (s Settings) Duration(name string, fallback time.Duration) time.Duration {
	millis, err := strconv.ParseInt(s.Values[name], 10, 64)
	if err != nil || millis < 0 || millis >= Forever.Milliseconds() {
		return fallback
	}
	return time.Duration(millis) * time.Millisecond
}

// Number returns a numeric setting, or 0 if it is hidden or unlimited.
func (s Settings) Number(name string) int64 {
	number, _ := strconv.ParseInt(s.Values[name], 10, 64)
	return max(number, 0)
}

// TopicSettings returns the named settings of one topic.
func TopicSettings(ctx context.Context, client kmsg.Requestor, topic string, names ...string) Settings {
	all, _ := ReadSettings(ctx, client, []string{topic}, names...) // each topic's Err repeats the error
	return all[topic]
}

// ReadSettings returns the named settings of each of the topics. The error is that of the request, and is also the Err
// of every topic that it left unanswered. It does without kadm, which gives up on every topic when one is forbidden.
func ReadSettings(ctx context.Context, client kmsg.Requestor, topics []string, names ...string) (map[string]Settings, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: names,
		})
	}
	response, err := request.RequestWith(ctx, client)
	all := make(map[string]Settings, len(topics))
	for _, topic := range topics {
		all[topic] = Settings{Err: cmp.Or(err, ErrUnanswered)}
	}
	if response == nil {
		return all, err
	}
	for _, resource := range response.Resources {
		settings := Settings{Values: map[string]string{}, Err: kerr.ErrorForCode(resource.ErrorCode)}
		for _, entry := range resource.Configs {
			if entry.Value != nil {
				settings.Values[entry.Name] = *entry.Value
			}
		}
		all[resource.ResourceName] = settings
	}
	return all, err
}

// RefusesIdempotence reports whether a MessageFormat is older than 0.11, and so has no producer IDs and no headers.
func RefusesIdempotence(format string) bool {
	return LacksTimestamps(format) || strings.HasPrefix(format, "0.10.")
}

// LacksTimestamps reports whether a MessageFormat is older than 0.10.
func LacksTimestamps(format string) bool {
	return strings.HasPrefix(format, "0.8.") || strings.HasPrefix(format, "0.9.")
}
