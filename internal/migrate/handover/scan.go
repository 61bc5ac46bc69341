package handover

import (
	"context"
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
)

// A Range is the offsets from From up to, and without, To.
type Range = logrange.Range

// Scan is ScanRecords for the records' identities.
func (c *Client) Scan(ctx context.Context, source Source, ranges map[int32]Range, visit func(Record) error) error {
	identifier := NewIdentifier(source)
	return c.ScanRecords(ctx, source.KafkaTopic, ranges, func(r *kgo.Record) error { return visit(identifier.identify(r)) })
}

// ScanRecords calls visit for each committed record of the ranges, in order within a partition, and holds few at a time.
// A range must lie within its partition's Extent. It joins no group, and fails rather than leave a record out.
func (c *Client) ScanRecords(ctx context.Context, topic string, ranges map[int32]Range, visit func(*kgo.Record) error) error {
	// A client of its own keeps one scan's fetches from waiting behind another's.
	client, err := c.dialer.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	reader := logrange.Reader{Client: client, Topic: topic}
	return reader.Read(ctx, maps.Clone(ranges), visit)
}
