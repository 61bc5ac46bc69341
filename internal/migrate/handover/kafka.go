package handover

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/retry"
)

// Members returns the group's live members, each as its client ID and host.
func (c Client) Members(ctx context.Context, group string) (members []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	described, err := kafka.DescribeGroup(ctx, c.Kafka, group)
	for _, member := range described.Members {
		members = append(members, member.String())
	}
	slices.Sort(members)
	return members, err
}

// Offsets returns what a group has committed, which is nothing if it does not exist. note.Find reads the result.
func (c Client) Offsets(ctx context.Context, group string) (kadm.OffsetResponses, error) {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	return kafka.Commits(ctx, c.Kafka, group)
}

// Extents returns those of the partitions that the link had when it was resolved, with the first record at each time.
func (c Client) Extents(ctx context.Context, link Link, times ...time.Time) ([]kafka.Extent, error) {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	extents := kafka.Extents(ctx, c.Kafka, map[string]int{link.KafkaTopic: int(link.Partitions)}, times...)[link.KafkaTopic]
	if err := kafka.FirstErr(extents); err != nil {
		return nil, fmt.Errorf("list the offsets of the Kafka topic %s: %w", link.KafkaTopic, err)
	}
	return extents, nil
}

// Scan calls visit for each committed record of the ranges, in order within a partition, and uses the ranges up.
// A range must lie within its partition's extent. Scan joins no group, and fails rather than leave a record out.
func (c Client) Scan(ctx context.Context, link Link, ranges map[int32]logrange.Range, visit func(Record) error) error {
	// A client of its own keeps one scan's fetches from waiting behind another's.
	client, err := c.Dialer.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	reader, identifier := logrange.Reader{Client: client, Topic: link.KafkaTopic}, NewIdentifier(link)
	return reader.Read(ctx, ranges, func(r *kgo.Record) error { return visit(identifier.identify(r)) })
}
