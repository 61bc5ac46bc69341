// Package replay sends a range of Kafka's records to Pub/Sub again. It joins no group and commits nothing,
// so a running route does not notice.
package replay

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

// A Client plans and carries out replays for one configuration.
type Client struct{ *env.Env }

// Open reads the credentials, and connects on first use.
func Open(cfg *config.Config, log *zap.Logger) (*Client, error) {
	e, err := env.Open(cfg, log, env.Kafka(), env.PubSub, env.Registry)
	return &Client{e}, err
}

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
	// InKafka is all that Kafka has of the chosen partitions, chosen or not.
	InKafka []Range `json:"in_kafka"`
	// BothWays says that the route also copies the Pub/Sub topic to this one.
	BothWays bool `json:"both_ways"`
	// BeginsLate says that Kafka has deleted records which may have been within the chosen times.
	BeginsLate bool `json:"begins_late"`

	link env.Link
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
func (c *Client) Plan(ctx context.Context, choice Choice) (*Plan, error) {
	all, _, err := c.Links(ctx)
	if err != nil {
		return nil, err
	}
	links, err := choice.pick(all)
	if err != nil {
		return nil, err
	}
	plan, groups := new(Plan), c.Groups()
	for _, link := range links {
		part, err := c.planPart(ctx, link, choice, groups)
		if err == nil && len(part.Ranges) > 0 {
			part.Subscriptions, err = c.audience(ctx, link.Link)
		}
		if err != nil {
			return nil, err
		}
		plan.Parts = append(plan.Parts, part)
	}
	return plan, nil
}

func (c *Client) planPart(ctx context.Context, link env.Link, choice Choice, groups *env.Groups) (*Part, error) {
	commits, err := groups.Commits(ctx, link.Group)
	if err != nil {
		return nil, err
	}
	link.Generations = note.Generations(commits, link.KafkaTopic, link.TopicID)
	times := slices.DeleteFunc([]time.Time{choice.Since, choice.Until}, time.Time.IsZero)
	extents, err := c.Extents(ctx, link, times...)
	if err != nil {
		return nil, err
	}
	part := &Part{
		Route: link.Route.Name, KafkaTopic: link.KafkaTopic, PubSubTopic: link.PubSubTopic, link: link,
		Ranges: []Range{}, Unsent: []Range{}, Deleted: []Range{}, InKafka: []Range{}, BothWays: link.Route.Receives(),
	}
	for partition := range link.Partitions {
		first, last, chosen := choice.bounds(link.KafkaTopic, partition)
		if !chosen {
			continue
		}
		add := func(to *[]Range, first, last int64) {
			if first <= last {
				*to = append(*to, Range{link.KafkaTopic, partition, first, last})
			}
		}
		extent := extents[partition]
		add(&part.InKafka, extent.Start, extent.StableEnd-1)
		if !choice.Since.IsZero() {
			since := extent.Firsts[0].Offset
			first = max(first, since)
			part.BeginsLate = part.BeginsLate || extent.Start > 0 && since <= extent.Start
		}
		if !choice.Until.IsZero() {
			last = min(last, extent.Firsts[len(times)-1].Offset-1)
		}
		sent := sentUpTo(note.Find(commits, link.KafkaTopic, partition), link, extent)
		add(&part.Deleted, first, min(last, extent.Start-1))
		first, last = max(first, extent.Start), min(last, extent.StableEnd-1)
		add(&part.Ranges, first, min(last, sent-1))
		add(&part.Unsent, max(first, sent), last)
	}
	return part, nil
}

// sentUpTo returns the offset below which the route has settled the records that the partition has today. A commit
// from before the topic was re-created, or its log was cut, says nothing about those.
func sentUpTo(committed note.Committed, link env.Link, extent kafka.Extent) int64 {
	switch {
	case !committed.In(state.TopicID(link.TopicID)):
		return 0
	case committed.Note.CutBackTo != nil:
		return min(committed.Offset, *committed.Note.CutBackTo)
	case committed.Offset > extent.HighWatermark: // the log has lost its end, and the route has yet to find out where
		return 0
	default:
		return committed.Offset
	}
}

func (c *Client) audience(ctx context.Context, link config.Link) ([]string, error) {
	subscriptions, err := pubsub.Audience(ctx, c.Topics, link.PubSubTopic, "", link.Route.PubSub.AcceptTransforms)
	if problem.Is(err, problem.Refused) || err == nil {
		return subscriptions, err
	} else if status.Code(err) == codes.NotFound {
		return nil, problem.New(problem.Refused, "%s does not exist; topicferry apply makes it", link.PubSubTopic)
	}
	return nil, fmt.Errorf("look at %s: %w", link.PubSubTopic, err)
}
