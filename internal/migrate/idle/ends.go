package idle

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

var commitPolling = retry.Policy{Initial: 100 * time.Millisecond, Max: time.Second}

// A distance is how far a route's groups are from the ends that its partitions had at first.
type distance struct {
	// reached is more than left being 0: an empty partition has yet to be taken up, and one with a gap to halt.
	reached     bool
	left, total int64
	// behindTransactions is the part of left that an open transaction hid at first.
	behindTransactions int64
	// subscriptions are the route's own, and feeders the routes that may publish to them what is not an echo.
	subscriptions, feeders []string
	// err is why Kafka could not be asked last time.
	err error
}

// An end is what one partition has to reach: its high watermark, as an open transaction also hides other producers' records.
type end struct {
	handover.Extent
	first, left int64
	// stale is a commit past the log's end, which Kafka has lost. It is -1 if there is none.
	stale   int64
	reached bool
}

// An errand is one Kafka topic on its way to Pub/Sub. It has no ends until Kafka has told them.
type errand struct {
	handover.Source
	ends []end
	err  error
}

// An endWatch follows committed offsets rather than this process's work, so other replicas may do part of it.
type endWatch struct {
	client *handover.Client
	routes []string

	listed  bool
	inbound []handover.Source
	errands []*errand

	mu        sync.Mutex
	distances map[string]distance // by route; nil until Kafka has listed its topics
	err       error
}

// distance reports false until Kafka has listed its topics.
func (w *endWatch) distance(route string) (distance, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.distances == nil {
		return distance{err: w.err}, false
	}
	return w.distances[route], true
}

func (w *endWatch) run(ctx context.Context) {
	for _, source := range w.listSources(ctx) {
		if source.Receives() {
			w.inbound = append(w.inbound, source)
		}
		if source.Publishes() {
			w.errands = append(w.errands, &errand{Source: source})
		}
	}
	w.listed = ctx.Err() == nil
	for rounds := 1; ctx.Err() == nil; rounds++ {
		w.refresh(ctx)
		retry.Sleep(ctx, commitPolling.Delay(rounds))
	}
}

// refresh must not be called beside run.
func (w *endWatch) refresh(ctx context.Context) {
	w.look(ctx)
	if w.listed && ctx.Err() == nil {
		w.publish()
	}
}

func (w *endWatch) listSources(ctx context.Context) []handover.Source {
	for failures := 1; ; failures++ {
		sources, err := w.client.Sources(ctx)
		if err == nil || ctx.Err() != nil {
			return slices.DeleteFunc(sources, func(s handover.Source) bool { return !slices.Contains(w.routes, s.Route.Name) })
		}
		w.mu.Lock()
		w.err = err
		w.mu.Unlock()
		retry.Sleep(ctx, commitPolling.Delay(failures))
	}
}

// look brings the unfinished errands up to date, and asks each group once.
func (w *endWatch) look(ctx context.Context) {
	var fresh []handover.Source
	if slices.ContainsFunc(w.errands, func(e *errand) bool { return e.Partitions == 0 }) {
		fresh, _ = w.client.Sources(ctx) // the topic stays missing, which is reported
	}
	commits := map[string]kadm.OffsetResponses{}
	for _, e := range w.errands {
		if i := slices.IndexFunc(fresh, func(s handover.Source) bool { return s.Route == e.Route && s.KafkaTopic == e.KafkaTopic }); i >= 0 && e.Partitions == 0 {
			e.Source = fresh[i]
		}
		if e.Partitions == 0 {
			e.err = fmt.Errorf("the Kafka topic %s does not exist, or may not be described", e.KafkaTopic)
			continue
		}
		if e.reached() {
			continue
		}
		offsets, asked := commits[e.Group]
		if !asked {
			offsets, e.err = w.client.Offsets(ctx, e.Group)
			if e.err != nil {
				continue
			}
			commits[e.Group] = offsets
		}
		e.err = e.update(ctx, w.client, offsets)
	}
}

// update needs offsets that were read before the ends, or another replica's commit could look stale.
func (e *errand) update(ctx context.Context, client *handover.Client, offsets kadm.OffsetResponses) error {
	isFirst := e.ends == nil
	if isFirst {
		extents, err := client.Extents(ctx, e.Source)
		if err != nil {
			return err
		}
		for _, extent := range extents {
			e.ends = append(e.ends, end{Extent: extent, stale: -1})
		}
	}
	for number := range e.ends {
		end, committed := &e.ends[number], note.Find(offsets, e.KafkaTopic, int32(number))
		counts := committed.In(state.TopicID(e.TopicID))
		end.left = max(end.HighWater-end.Start, 0)
		if counts {
			end.left = max(end.HighWater-committed.Offset, 0)
		}
		if isFirst {
			end.first = end.left
			if committed.Offset > end.HighWater {
				end.stale = committed.Offset
			}
		}
		end.reached = counts && end.left == 0 && committed.Offset != end.stale && committed.Note.CutBackTo == nil
	}
	return nil
}

func (e *errand) reached() bool {
	return e.ends != nil && !slices.ContainsFunc(e.ends, func(end end) bool { return !end.reached })
}

// feeds assumes the worst of a subscription whose route names no Pub/Sub topic.
func (e *errand) feeds(inbound handover.Source) bool {
	return e.KafkaTopic != inbound.KafkaTopic && (inbound.PubSubTopic == "" || inbound.PubSubTopic == e.PubSubTopic)
}

func (w *endWatch) publish() {
	distances := map[string]distance{}
	for _, route := range w.routes {
		distances[route] = distance{reached: true}
	}
	for _, source := range w.inbound {
		d := distances[source.Route.Name]
		d.subscriptions = append(d.subscriptions, source.Subscription)
		for _, e := range w.errands {
			if e.feeds(source) && !slices.Contains(d.feeders, e.Route.Name) {
				d.feeders = append(d.feeders, e.Route.Name)
			}
		}
		distances[source.Route.Name] = d
	}
	for _, e := range w.errands {
		d := distances[e.Route.Name]
		d.reached = d.reached && e.reached()
		if e.err != nil {
			d.err = e.err
		}
		for _, end := range e.ends {
			d.left += end.left
			d.total += max(end.first, end.left)
			d.behindTransactions += min(max(end.HighWater-end.End, 0), end.left)
		}
		distances[e.Route.Name] = d
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.distances = distances
}
