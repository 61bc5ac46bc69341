package produce

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const (
	// Records younger than youngAge pass without a question to the broker, so a bridge that keeps up asks nothing.
	youngAge = time.Minute
	// A record must have leastLife left, or a quarter of a short retention, for consumers to read it in.
	leastLife = time.Hour
	// assumedRetention is the least that we expect of a topic whose settings we may not read.
	assumedRetention = time.Hour
	// An answer that lets records pass is reused for trustFor, and settings that stop them for recheckAfter.
	trustFor     = 10 * time.Second
	recheckAfter = time.Second
	askTimeout   = 15 * time.Second
)

// ErrExpired is under the problem that stops records which Kafka would accept, and then delete before consumers
// could read them.
var ErrExpired = errors.New("would delete them at once")

// ExpiryCure is how a topic comes to keep old records.
const ExpiryCure = "Raise the topic's retention.ms, or set message.timestamp.type=LogAppendTime on it, which replaces the records' timestamps."

// Lifetime returns how long after its own timestamp a topic deletes a record.
// The settings must include kafka.CleanupPolicy, kafka.RetentionMillis and kafka.TimestampType.
func Lifetime(settings kafka.Settings) time.Duration {
	if settings.Values[kafka.TimestampType] == "LogAppendTime" {
		return kafka.Forever
	}
	return settings.Retention()
}

// A limit is a topic's Lifetime, unless hidden says that we may not read its settings.
type limit struct {
	lifetime time.Duration
	hidden   bool
}

func (l limit) maxAge() time.Duration {
	if l.hidden {
		return assumedRetention
	}
	return l.lifetime - min(l.lifetime/4, leastLife)
}

func (l limit) exceeded() error {
	if l.hidden {
		return problem.New(problem.Refused,
			"the records' timestamps are over %s old, and Kafka %w if that is beyond the topic's retention, which may not be read",
			units.Span(assumedRetention), ErrExpired).WithCure("Grant DESCRIBE_CONFIGS on the topic.")
	}
	return problem.New(problem.Refused, "the records' timestamps are near or beyond the topic's retention of %s, so Kafka %w",
		units.Span(l.lifetime), ErrExpired).WithCure(ExpiryCure)
}

// An Expiry tells whether a topic would keep records. It is safe for concurrent use.
//
// Kafka deletes a partition's segments from the oldest on, each once its latest timestamp is beyond the retention.
// So a record lasts as long as the latest of its batch, and as long as any that is already in its partition.
type Expiry struct {
	client *kgo.Client
	topic  string
	// lasting holds, by partition, when it was last seen to hold a record that lasts.
	lasting sync.Map

	mu     sync.Mutex
	limit  limit
	readAt time.Time
}

// NewExpiry returns the Expiry of a topic.
func NewExpiry(client *kgo.Client, topic string) *Expiry {
	return &Expiry{client: client, topic: topic}
}

// Check fails with ErrExpired if a batch with that latest timestamp must not be written.
// Any other error says why it cannot tell.
func (e *Expiry) Check(ctx context.Context, partition int32, latest time.Time) error {
	age := time.Since(latest)
	if age < youngAge || latest.UnixMilli() < 0 { // Kafka then goes by the time of writing
		return nil
	}
	if at, ok := e.lasting.Load(partition); ok && time.Since(at.(time.Time)) < trustFor {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	limit, err := e.limitFor(ctx, age)
	if err != nil || age <= limit.maxAge() {
		return err
	}
	// Without the settings, any record that the partition still has counts as proof that it keeps old ones.
	// Otherwise every outage of over an hour would hold the route.
	var since int64
	if !limit.hidden {
		since = max(time.Now().Add(-limit.maxAge()).UnixMilli(), 0)
	}
	if first, err := kafka.ListOffset(ctx, e.client, e.topic, partition, since); err != nil {
		return err
	} else if first.Offset < 0 || first.Millis < since {
		return limit.exceeded()
	}
	e.lasting.Store(partition, time.Now())
	return nil
}

func (e *Expiry) limitFor(ctx context.Context, age time.Duration) (limit, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if read := time.Since(e.readAt); read < recheckAfter || read < trustFor && age <= e.limit.maxAge() {
		return e.limit, nil
	}
	settings := kafka.TopicSettings(ctx, e.client, e.topic, kafka.CleanupPolicy, kafka.RetentionMillis, kafka.TimestampType)
	hidden := kafka.Forbidden(settings.Err)
	// A service that shows nobody its settings gets no limit, since no cure could end the hold.
	if settings.Err != nil && !hidden && !e.lacksSettings(ctx, settings.Err) {
		return limit{}, fmt.Errorf("read its retention: %w", settings.Err)
	}
	e.limit, e.readAt = limit{lifetime: Lifetime(settings), hidden: hidden}, time.Now()
	return e.limit, nil
}

func (e *Expiry) lacksSettings(ctx context.Context, err error) bool {
	return errors.Is(err, kerr.InvalidRequest) || errors.Is(err, kerr.UnsupportedVersion) ||
		kafka.Lacks(ctx, e.client, kmsg.DescribeConfigs)
}
