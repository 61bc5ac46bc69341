package rig

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Cluster starts Kafka alone, with one broker unless the options ask for more. It leaves PUBSUB_EMULATOR_HOST as it is.
func Cluster(t T, options ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1)}, options...)...)
	Must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// NewClient returns another Kafka client. Unless the options say otherwise, it writes each record at once and
// uncompressed, to the partition that the record names, in batches of up to 16 MiB.
func (r *Rig) NewClient(options ...kgo.Opt) *kgo.Client {
	r.t.Helper()
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(r.KafkaBrokers()...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(16 << 20),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.FetchMaxWait(50 * time.Millisecond),
	}, r.options.Client, options)...)
	Must(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

// KafkaTopic creates a Kafka topic. Each setting is name=value.
func (r *Rig) KafkaTopic(name string, partitions int32, settings ...string) {
	r.t.Helper()
	configs := map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = value
	}
	Must(r.t, r.Kafka.CreateTopic(name, partitions, configs))
}

// Produce writes the records, and returns them with their offsets and timestamps filled in.
func (r *Rig) Produce(records ...*kgo.Record) []*kgo.Record {
	r.t.Helper()
	Must(r.t, r.Client.ProduceSync(r.t.Context(), records...).FirstErr())
	return records
}

// Records returns all that a topic has at this moment, by partition and then by offset.
// Records of aborted and open transactions are among them.
func (r *Rig) Records(topic string) (records []*kgo.Record) {
	r.t.Helper()
	ends := map[int32]int64{}
	for _, p := range r.Kafka.PartitionInfos(topic) {
		if p.HighWatermark > p.LogStartOffset {
			ends[p.Partition] = p.HighWatermark
		}
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), Timeout)
	defer cancel()
	// A partition may end in a transaction's marker, which must be seen to know that the end is reached.
	reader := r.NewClient(kgo.ConsumeTopics(topic), kgo.KeepControlRecords())
	defer reader.Close()
	for len(ends) > 0 {
		fetches := reader.PollFetches(ctx)
		Must(r.t, fetches.Err())
		for _, record := range fetches.Records() {
			if record.Offset < ends[record.Partition] && !record.Attrs.IsControl() {
				records = append(records, record)
			}
			if record.Offset+1 >= ends[record.Partition] {
				delete(ends, record.Partition)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return records
}

// Commit sets a group's offsets in partitions 0, 1 and so on. A negative offset leaves its partition out.
func (r *Rig) Commit(group, topic string, offsets ...int64) {
	r.t.Helper()
	r.CommitWithMetadata(group, topic, "", offsets...)
}

// CommitWithMetadata is Commit with the text that Kafka stores beside each offset.
func (r *Rig) CommitWithMetadata(group, topic, metadata string, offsets ...int64) {
	r.t.Helper()
	var commits kadm.Offsets
	for partition, at := range offsets {
		if at >= 0 {
			commits.Add(kadm.Offset{Topic: topic, Partition: int32(partition), At: at, LeaderEpoch: -1, Metadata: metadata})
		}
	}
	Must(r.t, r.Admin.CommitAllOffsets(r.t.Context(), group, commits))
}

// Committed returns a group's offset in each partition of a topic, or -1 where it has none.
func (r *Rig) Committed(group, topic string) []int64 {
	r.t.Helper()
	fetched, err := r.Admin.FetchOffsets(r.t.Context(), group)
	if !errors.Is(err, kerr.GroupIDNotFound) {
		Must(r.t, err)
	}
	offsets := slices.Repeat([]int64{-1}, len(r.Kafka.PartitionInfos(topic)))
	for partition := range offsets {
		if offset, ok := fetched.Lookup(topic, int32(partition)); ok {
			offsets[partition] = offset.At
		}
	}
	return offsets
}

// Join adds a member that commits nothing to a group, and waits until the group has partitions assigned.
// The member leaves when it is closed.
func (r *Rig) Join(group, topic string, options ...kgo.Opt) *kgo.Client {
	r.t.Helper()
	member := r.NewClient(append([]kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
	}, options...)...)
	Eventually(r.t, "group "+group+" has a member", func() bool {
		if _, generation := member.GroupMetadata(); generation <= 0 {
			return false
		}
		// A group answers to only one of the two requests, by the protocol that its members speak.
		classic, _ := r.Admin.DescribeGroups(r.t.Context(), group)
		modern, _ := r.Admin.DescribeConsumerGroups(r.t.Context(), group)
		return len(classic.AssignedPartitions())+len(modern.AssignedPartitions()) > 0
	})
	return member
}
