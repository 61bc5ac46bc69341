package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// KafkaClient returns a client of the runner's cluster that is closed with the test.
func (r *Runner) KafkaClient(options ...kgo.Opt) *kgo.Client {
	r.t.Helper()
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(r.Brokers...),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.FetchMaxWait(250 * time.Millisecond),
		kgo.UnknownTopicRetries(-1),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
	}, r.kafkaOptions, options)...)
	must(r.t, err, "make a Kafka client")
	r.t.Cleanup(client.Close)
	return client
}

// KafkaTopic creates the topic Name(name), which is deleted with the test. Settings are name=value.
func (r *Runner) KafkaTopic(name string, partitions int32, settings ...string) string {
	r.t.Helper()
	r.CreateKafkaTopic(r.Name(name), partitions, settings...)
	return r.Name(name)
}

// CreateStateTopic creates the topic in which the bridge remembers things.
func (r *Runner) CreateStateTopic() {
	r.t.Helper()
	r.CreateKafkaTopic(r.StateTopic, 1, "cleanup.policy=compact")
}

// CreateKafkaTopic is KafkaTopic for a name that has its prefix already. It waits out a deletion in progress.
func (r *Runner) CreateKafkaTopic(topic string, partitions int32, settings ...string) {
	r.t.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		configs[name] = &value
	}
	Eventually(r.t, func() error {
		_, err := r.Admin.CreateTopic(r.t.Context(), partitions, -1, configs, topic)
		if !errors.Is(err, kerr.TopicAlreadyExists) {
			must(r.t, err, "create "+topic)
		}
		return err
	})
	r.AwaitPartitions(topic, int(partitions))
}

// AwaitPartitions waits until every broker knows that a topic has that many partitions, and each one's leader answers.
func (r *Runner) AwaitPartitions(topic string, partitions int) {
	r.t.Helper()
	Eventually(r.t, func() error {
		for _, broker := range r.Kafka.SeedBrokers() {
			request := kmsg.NewPtrMetadataRequest()
			request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
			response, err := request.RequestWith(r.t.Context(), broker)
			if err != nil {
				return err
			}
			if known := len(response.Topics[0].Partitions); known != partitions {
				return fmt.Errorf("a broker knows %d partitions of %s, want %d", known, topic, partitions)
			}
		}
		ends, err := r.endOffsets(topic)
		if err == nil && len(ends) != partitions {
			err = fmt.Errorf("%s has %d partitions, want %d", topic, len(ends), partitions)
		}
		return err
	})
}

// Produce writes records, and waits until Kafka has them.
func (r *Runner) Produce(records ...*kgo.Record) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), Timeout)
	defer cancel()
	must(r.t, r.Kafka.ProduceSync(ctx, records...).FirstErr(), "produce")
}

// Committed is nil once a consumer group has committed all of the topic, and none lags.
func (r *Runner) Committed(topic string) error {
	ends, err := r.endOffsets(topic)
	if err != nil {
		return err
	}
	groups, err := r.Commits(topic)
	if err != nil {
		return err
	}
	if len(groups) == 0 {
		return fmt.Errorf("no group has committed an offset of %s", topic)
	}
	for group, commits := range groups {
		for partition, end := range ends {
			if commits[partition] != end {
				return fmt.Errorf("group %s is at offset %d of %d in %s/%d", group, commits[partition], end, topic, partition)
			}
		}
	}
	return nil
}

// Commits returns the committed offsets of a topic, by group and partition.
func (r *Runner) Commits(topic string) (map[string]map[int32]int64, error) {
	groups, err := r.Admin.ListGroups(r.t.Context())
	if err != nil {
		return nil, err
	}
	commits := map[string]map[int32]int64{}
	for _, group := range groups.Groups() {
		if !r.owns(group) {
			continue
		}
		offsets, err := r.Admin.FetchOffsets(r.t.Context(), group)
		if err = errors.Join(err, offsets.Error()); err != nil {
			return nil, err
		}
		for partition, offset := range offsets[topic] {
			if commits[group] == nil {
				commits[group] = map[int32]int64{}
			}
			commits[group][partition] = offset.At
		}
	}
	return commits, nil
}

func (r *Runner) endOffsets(topic string) (map[int32]int64, error) {
	listed, err := r.Admin.ListEndOffsets(r.t.Context(), topic)
	if err = errors.Join(err, listed.Error()); err != nil {
		return nil, fmt.Errorf("list the offsets of %s: %w", topic, err)
	}
	ends := map[int32]int64{}
	listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
	return ends, nil
}

// A Reader follows a Kafka topic from its start until the test ends.
type Reader struct {
	runner *Runner
	topic  string

	mu   sync.Mutex
	next map[int32]int64
}

// ReadKafka calls each, from one goroutine, with every committed record of the topic.
func (r *Runner) ReadKafka(topic string, each func(*kgo.Record)) *Reader {
	r.t.Helper()
	reader := &Reader{runner: r, topic: topic, next: map[int32]int64{}}
	client := r.KafkaClient(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	r.background(func(ctx context.Context) {
		for ctx.Err() == nil {
			// The client retries by itself, and CaughtUp shows if it never recovers.
			client.PollFetches(ctx).EachRecord(func(record *kgo.Record) {
				reader.mu.Lock()
				defer reader.mu.Unlock()
				if !record.Attrs.IsControl() {
					each(record)
				}
				reader.next[record.Partition] = record.Offset + 1
			})
		}
	})
	return reader
}

// CaughtUp is nil once the reader has seen all that the topic holds now.
func (reader *Reader) CaughtUp() error {
	ends, err := reader.runner.endOffsets(reader.topic)
	if err != nil {
		return err
	}
	reader.mu.Lock()
	defer reader.mu.Unlock()
	for partition, end := range ends {
		if next := reader.next[partition]; next < end {
			return fmt.Errorf("the test has read %s/%d up to offset %d of %d", reader.topic, partition, next, end)
		}
	}
	return nil
}

// KafkaRecords returns what a topic holds now, with each partition in order.
func (r *Runner) KafkaRecords(topic string) []*kgo.Record {
	r.t.Helper()
	var records []*kgo.Record
	reader := r.ReadKafka(topic, func(record *kgo.Record) { records = append(records, record) })
	Eventually(r.t, reader.CaughtUp)
	reader.mu.Lock()
	defer reader.mu.Unlock()
	return slices.Clone(records)
}

// Header is the value of a record's last header of that name.
func Header(record *kgo.Record, name string) string {
	for _, header := range slices.Backward(record.Headers) {
		if header.Key == name {
			return string(header.Value)
		}
	}
	return ""
}

// cleanKafka deletes the topics and groups that bear the runner's prefix.
func (r *Runner) cleanKafka() {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	foreign := func(name string) bool { return !r.owns(name) }

	groups, err := r.Admin.DescribeGroups(ctx)
	must(r.t, err, "list the groups to delete")
	for _, name := range slices.DeleteFunc(groups.Names(), foreign) {
		// Killed replicas and static members never left, and only an empty group can be deleted.
		r.evict(ctx, groups[name])
		if _, err := r.Admin.DeleteGroup(ctx, name); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			r.t.Logf("group %s is left behind: %v", name, err)
		}
	}
	topics, err := r.Admin.ListTopics(ctx)
	must(r.t, err, "list the topics to delete")
	if own := slices.DeleteFunc(topics.Names(), foreign); len(own) > 0 {
		deleted, err := r.Admin.DeleteTopics(ctx, own...)
		must(r.t, errors.Join(err, deleted.Error()), "delete the test's topics")
	}
}

func (r *Runner) evict(ctx context.Context, group kadm.DescribedGroup) {
	leave := kmsg.NewPtrLeaveGroupRequest()
	leave.Group = group.Group
	for _, member := range group.Members {
		leave.Members = append(leave.Members, kmsg.LeaveGroupRequestMember{MemberID: member.MemberID, InstanceID: member.InstanceID})
	}
	if len(leave.Members) > 0 {
		_, _ = leave.RequestWith(ctx, r.Kafka) // a failure shows when the group is deleted
	}
}
