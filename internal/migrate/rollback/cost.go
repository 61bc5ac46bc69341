package rollback

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/pubsub"
)

const (
	snapshotsPerReading = 2
	sampleRecords       = 100
	// attributeBytes is about what the bridge's attributes add to a record.
	attributeBytes = 200
)

// announceCost comes before the first snapshot. It says what all those of the group's subscriptions may cost, unless that is little.
func (p *Plan) announceCost(ctx context.Context) error {
	var names []string
	var snapshots, billed int64
	for _, s := range p.Subscriptions {
		if s.Basis != FromProgress {
			continue
		}
		count := int64(snapshotsPerReading)
		if pushes(s.target.Configured) { // It is measured again after the switch-off.
			count *= 2
		}
		// The estimate has a measurement of its own, since the answer may take long. One that fails leaves only the rate to be told.
		estimate := &measurement{Subscription: p.run.newSubscription(s.target, s.entry)}
		bytes, _ := estimate.worstBacklog(ctx)
		names, snapshots, billed = append(names, pubsub.ShortName(s.Name)), snapshots+count, billed+count*bytes
	}
	cost := pubsub.SnapshotsCost(snapshots, billed)
	if cost == "" {
		return nil
	}
	notice := fmt.Sprintf("A rollback takes snapshots of %s. If nothing was acked since the cutover, %s.", strings.Join(names, ", "), cost)
	if ask := p.run.options.AskCost; ask != nil && !p.run.options.DryRun {
		return ask(ctx, notice)
	}
	p.run.options.Progress.Step("%s", notice)
	return nil
}

// worstBacklog is its size in bytes if the subscriber has acked nothing that its subscription can still hold.
// Only a snapshot tells more.
func (m *measurement) worstBacklog(ctx context.Context) (int64, error) {
	if err := m.findCutover(ctx); err != nil {
		return 0, err
	}
	since := time.Now().Add(-pubsub.SnapshotLife)
	var bytes int64
	for _, t := range m.topics {
		young, err := m.offsetsSince(ctx, t, since)
		if err != nil {
			return 0, err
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
			return 0, err
		}
		bytes += records * size
	}
	return bytes, nil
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
