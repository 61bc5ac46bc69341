package produce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/internal/ui/units"
)

// Forever is the retention of a topic that does not delete records by their own timestamps.
const Forever time.Duration = math.MaxInt64

const (
	// youngAge is too little to ask about, so a bridge that keeps up asks nothing.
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

// ReadRetention returns how long after its own timestamp a topic deletes a record.
func ReadRetention(ctx context.Context, client kmsg.Requestor, topic string) (time.Duration, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
		ConfigNames: []string{"cleanup.policy", "retention.ms", "message.timestamp.type"},
	}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return 0, err
	}
	values := map[string]string{}
	for _, resource := range response.Resources {
		if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
			return 0, err
		}
		for _, config := range resource.Configs {
			if config.Value != nil {
				values[config.Name] = *config.Value
			}
		}
	}
	millis, err := strconv.ParseInt(values["retention.ms"], 10, 64)
	deletes := strings.Contains(cmp.Or(values["cleanup.policy"], "delete"), "delete")
	if err != nil || millis < 0 || millis >= Forever.Milliseconds() || !deletes || values["message.timestamp.type"] == "LogAppendTime" {
		return Forever, nil
	}
	return time.Duration(millis) * time.Millisecond, nil
}

// ExpiryCure is how a topic comes to keep old records.
const ExpiryCure = "Raise the topic's retention.ms, or set message.timestamp.type=LogAppendTime on it, which replaces the records' timestamps."

// An ExpiredError stops records that Kafka would accept, and then delete before consumers could read them.
type ExpiredError struct {
	// Retention is the topic's, unless Hidden says that we may not read it.
	Retention time.Duration
	Hidden    bool
}

func (e *ExpiredError) Error() string { return e.Cause() + ". " + e.Cure() }

// Cause is the first half of the error.
func (e *ExpiredError) Cause() string {
	if e.Hidden {
		return fmt.Sprintf("the records' timestamps are over %s old, and Kafka would delete them at once if that is beyond the topic's retention, which may not be read", units.Span(assumedRetention))
	}
	return fmt.Sprintf("the records' timestamps are near or beyond the topic's retention of %s, so Kafka would delete them at once", units.Span(e.Retention))
}

// Cure is the second half.
func (e *ExpiredError) Cure() string {
	if e.Hidden {
		return "Grant DESCRIBE_CONFIGS on the topic."
	}
	return ExpiryCure
}

// An Expiry tells whether a topic would keep records. It is safe for concurrent use.
//
// Kafka deletes a partition's segments from the oldest on, each once its latest timestamp is beyond the retention.
// So a record lasts as long as the latest of its batch, and as long as any that is already in its partition.
type Expiry struct {
	client *kgo.Client
	topic  string
	// vouched holds, by partition, when it was last seen to hold a record that lasts.
	vouched sync.Map

	mu     sync.Mutex
	limit  ExpiredError
	readAt time.Time
}

// NewExpiry returns the Expiry of a topic.
func NewExpiry(client *kgo.Client, topic string) *Expiry {
	return &Expiry{client: client, topic: topic}
}

// Check returns an *ExpiredError if a batch whose latest timestamp is that one must not be written, or else why it cannot tell.
func (e *Expiry) Check(ctx context.Context, partition int32, latest time.Time) error {
	age := time.Since(latest)
	if age < youngAge || latest.UnixMilli() < 0 { // Kafka then goes by the time of writing
		return nil
	}
	if at, ok := e.vouched.Load(partition); ok && time.Since(at.(time.Time)) < trustFor {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	limit, err := e.limitFor(ctx, age)
	if err != nil || age <= limit.maxAge() {
		return err
	}
	// Without the settings, any record that the partition has kept so far must do, or every outage would end in a hold.
	var since int64
	if !limit.Hidden {
		since = max(time.Now().Add(-limit.maxAge()).UnixMilli(), 0)
	}
	if found, err := e.holdsSince(ctx, partition, since); err != nil {
		return err
	} else if !found {
		return &limit
	}
	e.vouched.Store(partition, time.Now())
	return nil
}

func (e *ExpiredError) maxAge() time.Duration {
	if e.Hidden {
		return assumedRetention
	}
	return e.Retention - min(e.Retention/4, leastLife)
}

func (e *Expiry) limitFor(ctx context.Context, age time.Duration) (ExpiredError, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if read := time.Since(e.readAt); read < recheckAfter || read < trustFor && age <= e.limit.maxAge() {
		return e.limit, nil
	}
	retention, err := ReadRetention(ctx, e.client, e.topic)
	hidden := errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.ClusterAuthorizationFailed)
	if err != nil && !hidden {
		if !e.lacksSettings(ctx, err) {
			return ExpiredError{}, fmt.Errorf("read its retention: %w", err)
		}
		retention = Forever // no cure could end a hold
	}
	e.limit, e.readAt = ExpiredError{Retention: retention, Hidden: hidden}, time.Now()
	return e.limit, nil
}

// lacksSettings reports a service that shows nobody a topic's settings.
func (e *Expiry) lacksSettings(ctx context.Context, err error) bool {
	if errors.Is(err, kerr.InvalidRequest) || errors.Is(err, kerr.UnsupportedVersion) {
		return true
	}
	offered, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, e.client)
	return err == nil && offered.ErrorCode == 0 && !kversion.FromApiVersionsResponse(offered).HasKey(int16(kmsg.DescribeConfigs))
}

// holdsSince reports whether a partition has a record with so late a timestamp.
func (e *Expiry) holdsSince(ctx context.Context, partition int32, millis int64) (bool, error) {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = partition, millis
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: e.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, e.client)
	if err != nil {
		return false, err
	} else if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return false, errNoAnswer
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset >= 0 && answer.Timestamp >= millis, kerr.ErrorForCode(answer.ErrorCode)
}
