package replay

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/mapping"
)

// DefaultPatience is how long a replay waits out an outage.
const DefaultPatience = 2 * time.Minute

// Options shape the sending.
type Options struct {
	// Rate is records a second, in place of the route's rate_limit.records_per_second. Zero keeps that.
	Rate float64
	// Patience is how long one request is tried. Zero is DefaultPatience.
	Patience time.Duration
	Progress terminal.Progress

	// settled counts the plan's offsets as they are dealt with.
	settled *atomic.Int64
}

// Report says what became of a plan's records.
type Report struct {
	Sent  int64 `json:"sent"`
	Bytes int64 `json:"bytes"`
	// Echoes came from the Pub/Sub topic, and are never sent back to it.
	Echoes int64 `json:"echoes"`
	// Tombstones were refused by the topic's schema, on a route whose policy is to drop them.
	Tombstones int64     `json:"tombstones_dropped"`
	Failed     []Failure `json:"failed"`
	// Left is what a replay that stopped early has not finished, by route.
	Left map[string][]Range `json:"left"`
}

// A Failure is a record that could not be sent.
type Failure struct {
	Route     string `json:"route"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Reason    string `json:"reason"`
}

// Send carries out a plan, a topic at a time. The report is complete also after an error.
func (c *Client) Send(ctx context.Context, plan *Plan, options Options) (*Report, error) {
	options.Patience, options.settled = cmp.Or(options.Patience, DefaultPatience), new(atomic.Int64)
	total := plan.Offsets()
	stopPolling := options.Progress.Poll(func() (string, int64, int64) {
		done := options.settled.Load()
		return "Replaying: " + units.Number(done) + " of " + units.Count(total, "offset"), done, total
	})
	defer stopPolling()
	report := &Report{Failed: []Failure{}, Left: map[string][]Range{}}
	var err error
	for _, part := range plan.Parts {
		left := part.Ranges
		if err == nil && len(left) > 0 {
			left, err = c.sendPart(ctx, part, options, report)
		}
		if len(left) > 0 {
			report.Left[part.Route] = append(report.Left[part.Route], left...)
		}
	}
	slices.SortFunc(report.Failed, func(a, b Failure) int {
		return cmp.Or(cmp.Compare(a.Route, b.Route), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
	return report, err
}

func (c *Client) sendPart(ctx context.Context, part *Part, options Options, report *Report) (left []Range, err error) {
	link := part.link
	encoding := link.Encoding()
	encoding.Resend = true
	limit := link.Route.RateLimit
	conv := &converter{
		publisher: c.newPublisher(ctx, link, options, report), next: map[int32]int64{},
		encoder: mapping.NewEncoder(encoding), codec: c.Registry.Codec(link.Link),
		records: newLimiter(cmp.Or(options.Rate, float64(limit.RecordsPerSecond))),
		bytes:   newLimiter(float64(limit.BytesPerSecond)),
	}
	defer conv.stop(nil)
	conv.gate = conv.codec.Gate(c.Pool, link.PubSubTopic)
	ranges := map[int32]logrange.Range{}
	for _, r := range part.Ranges {
		ranges[r.Partition], conv.next[r.Partition] = logrange.Range{From: r.First, To: r.Last + 1}, r.First
	}
	reader := logrange.Reader{Client: c.Kafka, Topic: link.KafkaTopic, ID: link.TopicID}
	readErr := reader.Read(conv.ctx, ranges, conv.take)
	for partition, span := range ranges {
		if readErr == nil { // the remaining offsets held transaction markers, or nothing
			options.settled.Add(span.To - conv.next[partition])
			conv.next[partition] = span.To
		}
	}
	conv.sending.Wait()
	for _, m := range conv.unsent {
		conv.next[m.partition] = min(conv.next[m.partition], m.offset)
	}
	for _, r := range part.Ranges {
		r.First = conv.next[r.Partition]
		if r.First <= r.Last {
			left = append(left, r)
		}
	}
	if len(left) == 0 {
		return nil, nil
	}
	return left, cmp.Or(context.Cause(conv.ctx), readErr)
}
