package sample

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// Lookback is how far back a partition's rate is measured. A week covers quiet weekends.
const Lookback = 7 * units.Day

// Forever is the Retention of a topic that deletes nothing by age.
const Forever time.Duration = math.MaxInt64

const topicsPerRequest = 500

// A Log is what a topic's settings and offsets say.
type Log struct {
	Topic      string
	ID         [16]byte
	Partitions []Partition // by number
	Settings   Settings
	// SettingsErr says why Settings is empty.
	SettingsErr error
}

// Settings are the topic configs that bear on a migration.
type Settings struct {
	// Compacted and Deletes are the two parts of cleanup.policy.
	Compacted, Deletes bool
	Retention          time.Duration
	// RetentionBytes bounds a partition, unless it is 0.
	RetentionBytes  int64
	MaxMessageBytes int64
	// Format is message.format.version, which recent brokers lack.
	Format string
}

// Partition is one partition's extent.
type Partition struct {
	Number int32
	// End is as far as a read-committed consumer gets. Written is further while a transaction is open.
	Start, End, Written int64
	// Oldest is the first record's timestamp.
	Oldest time.Time
	// PerSecond is how fast its offsets grew over the Lookback, or over its life if that is shorter.
	PerSecond float64
	// Err says why the rest is zero.
	Err error
}

// Logs describes those of the topics that exist, in the order given. A failure is recorded where it applies.
func (c *Cluster) Logs(ctx context.Context, topics []string) []*Log {
	var logs []*Log
	for _, name := range topics {
		if topic, ok := c.View.Topics[name]; ok {
			logs = append(logs, &Log{Topic: name, ID: topic.ID, Partitions: make([]Partition, len(topic.Leaders))})
		}
	}
	for some := range slices.Chunk(logs, topicsPerRequest) {
		c.loadSettings(ctx, some)
		c.loadOffsets(ctx, some)
	}
	return logs
}

// loadSettings does without kadm, which gives up on every topic when one is forbidden.
func (c *Cluster) loadSettings(ctx context.Context, logs []*Log) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, log := range logs {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: log.Topic,
			ConfigNames: []string{"cleanup.policy", "retention.ms", "retention.bytes", "max.message.bytes", kafka.MessageFormat},
		})
	}
	answers := map[string]kmsg.DescribeConfigsResponseResource{}
	response, err := request.RequestWith(ctx, c.Client)
	if response != nil {
		for _, resource := range response.Resources {
			answers[resource.ResourceName] = resource
		}
	}
	for _, log := range logs {
		if answer, ok := answers[log.Topic]; !ok {
			log.SettingsErr = cmp.Or(err, kafka.ErrUnanswered)
		} else if log.SettingsErr = kerr.ErrorForCode(answer.ErrorCode); log.SettingsErr == nil {
			log.Settings = parseSettings(answer.Configs)
		}
	}
}

func parseSettings(configs []kmsg.DescribeConfigsResponseResourceConfig) Settings {
	values := map[string]string{}
	for _, config := range configs {
		if config.Value != nil {
			values[config.Name] = *config.Value
		}
	}
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(values[name], 10, 64) // a service that hides a setting leaves it 0
		return n
	}
	policy := cmp.Or(values["cleanup.policy"], "delete")
	settings := Settings{
		Compacted: strings.Contains(policy, "compact"), Deletes: strings.Contains(policy, "delete"),
		Retention: Forever, MaxMessageBytes: number("max.message.bytes"), Format: values[kafka.MessageFormat],
	}
	if settings.Deletes {
		settings.RetentionBytes = max(number("retention.bytes"), 0)
		if millis := number("retention.ms"); millis >= 0 && millis < Forever.Milliseconds() {
			settings.Retention = time.Duration(millis) * time.Millisecond
		}
	}
	return settings
}

func (c *Cluster) loadOffsets(ctx context.Context, logs []*Log) {
	names := make([]string, len(logs))
	for i, log := range logs {
		names[i] = log.Topic
	}
	now := time.Now()
	extents := c.Extents(ctx, names, time.UnixMilli(0), now.Add(-Lookback))
	for _, log := range logs {
		for i, extent := range extents[log.Topic] {
			p := Partition{Number: int32(i), Start: extent.Start, End: extent.End, Written: extent.Written, Err: extent.Err}
			if p.Err == nil {
				p.measureRate(extent.Firsts[0], extent.Firsts[1], now)
			}
			log.Partitions[i] = p
		}
	}
}

func (p *Partition) measureRate(first, recent kadm.ListedOffset, now time.Time) {
	span := Lookback
	if first.Timestamp > 0 {
		p.Oldest = time.UnixMilli(first.Timestamp)
		// A new topic's first burst says little about a month. One that retention has cut short is in its stride.
		shortest := time.Hour
		if p.Start > 0 {
			shortest = time.Minute
		}
		span = min(max(now.Sub(p.Oldest), shortest), Lookback)
	}
	p.PerSecond = float64(max(p.Written-recent.Offset, 0)) / span.Seconds()
}
