package replay

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

const askTimeout = 30 * time.Second

// A Plan is what a replay would send.
type Plan struct {
	Parts []*Part `json:"topics"`
}

// A Part is one Kafka topic of one route.
type Part struct {
	Route       string `json:"route"`
	KafkaTopic  string `json:"kafka_topic"`
	PubSubTopic string `json:"pubsub_topic"`
	// Subscriptions all get the records. It is nil if we may not list them.
	Subscriptions []string `json:"subscriptions"`
	Ranges        []Range  `json:"ranges"`
	// Unsent were chosen, and are left to the route, which has yet to commit them. A copy would overtake the original.
	Unsent []Range `json:"left_to_the_route"`
	// Deleted were chosen by offset, and Kafka no longer has them.
	Deleted []Range `json:"deleted"`
	// Held is all that Kafka has of the chosen partitions, chosen or not.
	Held []Range `json:"in_kafka"`
	// BothWays says that the route also copies the Pub/Sub topic to this one.
	BothWays bool `json:"both_ways"`
	// BeginsLate says that Kafka has deleted records which may have been within the chosen times.
	BeginsLate bool `json:"begins_late"`

	source handover.Source
}

// Offsets counts all that is to be read.
func (p *Plan) Offsets() (total int64) {
	for _, part := range p.Parts {
		total += Offsets(part.Ranges)
	}
	return total
}

// Offsets counts ranges.
func Offsets(ranges []Range) (total int64) {
	for _, r := range ranges {
		total += r.Offsets()
	}
	return total
}

// Plan turns a choice into offsets. It changes nothing.
func (d *Desk) Plan(ctx context.Context, choice Choice) (*Plan, error) {
	all, err := d.client.Sources(ctx)
	if err != nil {
		return nil, err
	}
	sources, err := choice.pick(all)
	if err != nil {
		return nil, err
	}
	plan := new(Plan)
	for _, source := range sources {
		part, err := d.planPart(ctx, source, choice)
		if err == nil && len(part.Ranges) > 0 {
			part.Subscriptions, err = d.audience(ctx, source.Link)
		}
		if err != nil {
			return nil, err
		}
		plan.Parts = append(plan.Parts, part)
	}
	return plan, nil
}

func (d *Desk) planPart(ctx context.Context, source handover.Source, choice Choice) (*Part, error) {
	commits, err := d.client.Offsets(ctx, source.Group)
	if err != nil {
		return nil, err
	}
	source.Generations = note.Generations(commits, source.KafkaTopic, source.TopicID)
	extents, err := d.client.Extents(ctx, source)
	if err != nil {
		return nil, err
	}
	since, err := d.offsetsAt(ctx, source, choice.Since)
	if err != nil {
		return nil, err
	}
	until, err := d.offsetsAt(ctx, source, choice.Until)
	if err != nil {
		return nil, err
	}
	part := &Part{
		Route: source.Route.Name, KafkaTopic: source.KafkaTopic, PubSubTopic: source.PubSubTopic, source: source,
		Ranges: []Range{}, Unsent: []Range{}, Deleted: []Range{}, Held: []Range{}, BothWays: source.Receives(),
	}
	for partition := range source.Partitions {
		first, last, chosen := choice.bounds(source.KafkaTopic, partition)
		if !chosen {
			continue
		}
		add := func(to *[]Range, first, last int64) {
			if first <= last {
				*to = append(*to, Range{source.KafkaTopic, partition, first, last})
			}
		}
		extent := extents[partition]
		add(&part.Held, extent.Start, extent.End-1)
		if since != nil {
			first = max(first, since[partition])
			part.BeginsLate = part.BeginsLate || extent.Start > 0 && since[partition] <= extent.Start
		}
		if until != nil {
			last = min(last, until[partition]-1)
		}
		sent := sentUpTo(note.Find(commits, source.KafkaTopic, partition), source, extent)
		add(&part.Deleted, first, min(last, extent.Start-1))
		first, last = max(first, extent.Start), min(last, extent.End-1)
		add(&part.Ranges, first, min(last, sent-1))
		add(&part.Unsent, max(first, sent), last)
	}
	return part, nil
}

// sentUpTo is the offset below which the route has settled the records that the partition holds now.
func sentUpTo(committed note.Committed, source handover.Source, extent handover.Extent) int64 {
	switch {
	case !committed.In(state.TopicID(source.TopicID)):
		return 0
	case committed.Note.CutBackTo != nil:
		return min(committed.Offset, *committed.Note.CutBackTo)
	case committed.Offset > extent.HighWater: // the log has lost its end, and the route has yet to find out where
		return 0
	default:
		return committed.Offset
	}
}

// offsetsAt returns, by partition, the first offset with a timestamp at or after a time, or the end. The zero time gives nil.
func (d *Desk) offsetsAt(ctx context.Context, source handover.Source, at time.Time) ([]int64, error) {
	if at.IsZero() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	// To Kafka, negative times are words such as "latest".
	listed, err := d.client.Admin.ListOffsetsAfterMilli(ctx, max(at.UnixMilli(), 0), source.KafkaTopic)
	offsets := make([]int64, source.Partitions)
	for partition := range source.Partitions {
		found, ok := listed.Lookup(source.KafkaTopic, partition)
		if !ok {
			found.Err = kerr.UnknownTopicOrPartition
		}
		if err := cmp.Or(err, found.Err); err != nil {
			return nil, fmt.Errorf("look up times in the Kafka topic %s: %w", source.KafkaTopic, err)
		}
		offsets[partition] = found.Offset
	}
	return offsets, nil
}

func (d *Desk) audience(ctx context.Context, link config.Link) ([]string, error) {
	subscriptions, err := pubsub.Audience(ctx, d.client.Topics, link.PubSubTopic, "", link.Route.PubSub.AcceptTransforms)
	if problem.Is(err, problem.Refused) || err == nil {
		return subscriptions, err
	} else if status.Code(err) == codes.NotFound {
		return nil, problem.New(problem.Refused, "%s does not exist; topicferry apply makes it", link.PubSubTopic)
	}
	return nil, fmt.Errorf("look at %s: %w", link.PubSubTopic, err)
}
