package rollback

import (
	"context"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/pubsub"
)

const (
	sampleRecords = 100
	// attributeBytes is about what the bridge's attributes add to a record.
	attributeBytes = 200
)

// worstCost says what a snapshot costs if the subscriber has acked nothing that its subscription can still hold.
// It is empty if that is little. Only a snapshot tells more about a backlog.
func (m *measurement) worstCost(ctx context.Context, live *pubsubpb.Subscription) (string, error) {
	since := time.Now().Add(-min(live.GetMessageRetentionDuration().AsDuration(), pubsub.SnapshotLife))
	var bytes int64
	for _, t := range m.topics {
		young, err := m.offsetsSince(ctx, t, since)
		if err != nil {
			return "", err
		}
		var records int64
		var fullest int32
		var sample logrange.Range
		for i, p := range t.partitions {
			held := logrange.Range{From: min(max(p.Cutover, young[i]), p.End), To: p.End}
			records += held.To - held.From
			if held.To-held.From > sample.To-sample.From {
				fullest, sample = p.Number, held
			}
		}
		sample.From = max(sample.From, sample.To-sampleRecords)
		size, err := m.meanSize(ctx, t, fullest, sample)
		if err != nil {
			return "", err
		}
		bytes += records * size
	}
	return pubsub.SnapshotCost(bytes), nil
}

// meanSize is that of the messages that a range's records become.
func (m *measurement) meanSize(ctx context.Context, t *topic, partition int32, sample logrange.Range) (int64, error) {
	if sample.From == sample.To {
		return 0, nil
	}
	client, err := m.client.Dialer.Client()
	if err != nil {
		return 0, err
	}
	defer client.Close()
	var bytes, records int
	reader := logrange.Reader{Client: client, Topic: t.KafkaTopic}
	err = reader.Read(ctx, map[int32]logrange.Range{partition: sample}, func(r *kgo.Record) error {
		bytes, records = bytes+len(r.Key)+len(r.Value), records+1
		for _, header := range r.Headers {
			bytes += len(header.Key) + len(header.Value)
		}
		return nil
	})
	return int64(attributeBytes + bytes/max(records, 1)), err
}

// announceCost comes before the snapshots of the subscription. An estimate that fails leaves the rate.
func (m *measurement) announceCost(ctx context.Context, live *pubsubpb.Subscription) {
	if worst, _ := m.worstCost(ctx, live); worst != "" {
		m.options.Progress.Step("If the subscriber of %s has acked nothing, %s", pubsub.ShortName(m.Name), worst)
	}
}
