// Package sample looks into Kafka topics without leaving a trace: it joins no group and commits nothing.
// It keeps measurements of the records that it reads, and exposes no key or value.
package sample

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const (
	// retryTimeout keeps one dead broker from using up the time for all the others.
	retryTimeout     = 5 * time.Second
	maxResponseBytes = 8 << 20
	maxBatchBytes    = 128 << 20
)

// Cluster is a connection to Kafka, and the topics that it had at first.
type Cluster struct {
	Client *kgo.Client
	*topology.View
}

// Open connects, and lists the topics that the caller may describe.
func Open(ctx context.Context, dialer *kafka.Dialer) (*Cluster, error) {
	client, err := dialer.Client(kgo.RetryTimeout(retryTimeout), kgo.MaxDecompressBatchBytes(maxBatchBytes),
		kgo.BrokerMaxReadBytes(1<<30))
	if err != nil {
		return nil, err
	}
	view, err := topology.Look(ctx, client)
	if err != nil {
		client.Close()
		return nil, err
	}
	return &Cluster{Client: client, View: view}, nil
}

// Close releases the connections.
func (c *Cluster) Close() { c.Client.Close() }

// Lookback is how far back a partition's rate is measured. A week covers quiet weekends.
const Lookback = 7 * units.Day

const topicsPerRequest = 500

// settingNames are the topic settings that bear on a migration.
var settingNames = []string{
	kafka.CleanupPolicy, kafka.RetentionMillis, kafka.RetentionBytes, kafka.MaxMessageBytes,
	kafka.MessageFormat, kafka.TimestampType, kafka.MinInSync, kafka.UncleanElections,
}

// A Log is what a topic's settings and offsets say.
type Log struct {
	Topic      string
	ID         [16]byte
	Partitions []Partition // by number
	Settings   kafka.Settings
}

// Retention is how long the topic keeps a record. If that cannot be read it is 0, and so never passes for unlimited.
func (l *Log) Retention() time.Duration {
	if l.Settings.Deletes() && l.Settings.Values[kafka.RetentionMillis] == "" {
		return 0
	}
	return l.Settings.Retention()
}

// Partition is one partition's extent and rate.
type Partition struct {
	Number int32
	kafka.Extent
	// PerSecond is how fast its offsets grew over the Lookback, or over its life if that is shorter.
	PerSecond float64
}

// Logs describes those of the topics that exist, in the order given. A failure is recorded where it applies.
func (c *Cluster) Logs(ctx context.Context, topics []string) (logs []*Log) {
	topics = slices.DeleteFunc(slices.Clone(topics), func(name string) bool { return c.Topics[name].Leaders == nil })
	for some := range slices.Chunk(topics, topicsPerRequest) {
		settings, _ := kafka.ReadSettings(ctx, c.Client, some, settingNames...) // each topic has the error
		now := time.Now()
		extents := kafka.Extents(ctx, c.Client, c.Counts(some), time.UnixMilli(0), now.Add(-Lookback))
		for _, name := range some {
			log := &Log{Topic: name, ID: c.Topics[name].ID, Settings: settings[name]}
			for number, extent := range extents[name] {
				log.Partitions = append(log.Partitions, Partition{int32(number), extent, rateOf(extent, now)})
			}
			logs = append(logs, log)
		}
	}
	return logs
}

func rateOf(e kafka.Extent, now time.Time) float64 {
	if e.Err != nil {
		return 0
	}
	oldest, recent, span := e.Firsts[0], e.Firsts[1], Lookback
	if oldest.Millis > 0 {
		// A new topic's first burst says little about a month, so it is spread over an hour at least.
		// A topic that retention has already cut short is running at its usual rate.
		shortest := time.Hour
		if e.Start > 0 {
			shortest = time.Minute
		}
		span = min(max(now.Sub(time.UnixMilli(oldest.Millis)), shortest), Lookback)
	}
	return float64(max(e.HighWatermark-recent.Offset, 0)) / span.Seconds()
}
