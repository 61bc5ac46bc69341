package idle

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

var commitPolling = retry.Policy{Initial: 100 * time.Millisecond, Max: time.Second}

// A backlog is how far a route's groups are from the ends that its partitions had at the start of the run.
type backlog struct {
	// reached says more than that left is 0: the bridge must also have taken up each empty partition, and none may
	// have a gap.
	reached     bool
	left, total int64
	// behindTransactions is the part of left that an open transaction hid at first.
	behindTransactions int64
	// subscriptions are the route's own. feeders are the routes of this run that may publish something other than an
	// echo to them.
	subscriptions, feeders []string
	// err is why Kafka could not be asked last time.
	err error
}

// An end is what one partition has to reach. That is its high watermark and not its stable end, because an open
// transaction also hides the records that other producers have had confirmed.
type end struct {
	kafka.Extent
	first, left int64
	// lostCommit is a commit past the log's end, which Kafka has lost. It is -1 if there is none.
	lostCommit int64
	reached    bool
}

// topicEnds is one Kafka topic on its way to Pub/Sub. It has no ends until Kafka has told them.
type topicEnds struct {
	env.Link
	ends []end
	err  error
}

// An endWatch follows committed offsets rather than this process's work, so other replicas may do part of it.
type endWatch struct {
	env    *env.Env
	routes []string

	listed  bool
	inbound []env.Link
	topics  []*topicEnds

	mu       sync.Mutex
	backlogs map[string]backlog // by route; nil until Kafka has listed its topics
	err      error
}

// backlog reports false until Kafka has listed its topics.
func (w *endWatch) backlog(route string) (backlog, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.backlogs == nil {
		return backlog{err: w.err}, false
	}
	return w.backlogs[route], true
}

func (w *endWatch) run(ctx context.Context) {
	for _, link := range w.listLinks(ctx) {
		if link.Route.Receives() {
			w.inbound = append(w.inbound, link)
		}
		if link.Route.Publishes() {
			w.topics = append(w.topics, &topicEnds{Link: link})
		}
	}
	w.listed = ctx.Err() == nil
	for rounds := 1; ctx.Err() == nil; rounds++ {
		w.refresh(ctx)
		retry.Sleep(ctx, commitPolling.Delay(rounds))
	}
}

// refresh must not be called while run is running.
func (w *endWatch) refresh(ctx context.Context) {
	w.update(ctx)
	if w.listed && ctx.Err() == nil {
		w.summarize()
	}
}

func (w *endWatch) listLinks(ctx context.Context) []env.Link {
	for failures := 1; ; failures++ {
		links, _, err := w.env.Links(ctx)
		if err == nil || ctx.Err() != nil {
			return slices.DeleteFunc(links, func(s env.Link) bool { return !slices.Contains(w.routes, s.Route.Name) })
		}
		w.mu.Lock()
		w.err = err
		w.mu.Unlock()
		retry.Sleep(ctx, commitPolling.Delay(failures))
	}
}

// update brings the unfinished topics up to date, and asks each group once.
func (w *endWatch) update(ctx context.Context) {
	var fresh []env.Link
	if slices.ContainsFunc(w.topics, func(e *topicEnds) bool { return e.Partitions == 0 }) {
		fresh, _, _ = w.env.Links(ctx) // the topic stays missing, which is reported
	}
	commits := map[string]kadm.OffsetResponses{}
	for _, e := range w.topics {
		i := slices.IndexFunc(fresh, func(l env.Link) bool { return l.Route == e.Route && l.KafkaTopic == e.KafkaTopic })
		if i >= 0 && e.Partitions == 0 {
			e.Link = fresh[i]
		}
		e.err = e.CheckTopic()
		if e.err != nil || e.reached() {
			continue
		}
		offsets, asked := commits[e.Group]
		if !asked {
			offsets, e.err = w.env.Commits(ctx, e.Group)
			if e.err != nil {
				continue
			}
			commits[e.Group] = offsets
		}
		e.err = w.measure(ctx, e, offsets)
	}
}

// measure needs offsets that were read before the ends, or another replica's commit could seem to lie past them.
func (w *endWatch) measure(ctx context.Context, e *topicEnds, offsets kadm.OffsetResponses) error {
	isFirst := e.ends == nil
	if isFirst {
		extents, err := w.env.Extents(ctx, e.Link)
		if err != nil {
			return err
		}
		for _, extent := range extents {
			e.ends = append(e.ends, end{Extent: extent, lostCommit: -1})
		}
	}
	for number := range e.ends {
		end, committed := &e.ends[number], note.Find(offsets, e.KafkaTopic, int32(number))
		counts := committed.In(state.TopicID(e.TopicID))
		end.left = max(end.HighWatermark-end.Start, 0)
		if counts {
			end.left = max(end.HighWatermark-committed.Offset, 0)
		}
		if isFirst {
			end.first = end.left
			if committed.Offset > end.HighWatermark {
				end.lostCommit = committed.Offset
			}
		}
		end.reached = counts && end.left == 0 && committed.Offset != end.lostCommit && committed.Note.CutBackTo == nil
	}
	return nil
}

func (e *topicEnds) reached() bool {
	return e.ends != nil && !slices.ContainsFunc(e.ends, func(end end) bool { return !end.reached })
}

// feeds reports whether the topic's records may arrive on an inbound link's subscription. If that link names no
// Pub/Sub topic, it assumes that they do.
func (e *topicEnds) feeds(inbound env.Link) bool {
	return e.KafkaTopic != inbound.KafkaTopic && (inbound.PubSubTopic == "" || inbound.PubSubTopic == e.PubSubTopic)
}

func (w *endWatch) summarize() {
	backlogs := map[string]backlog{}
	for _, route := range w.routes {
		backlogs[route] = backlog{reached: true}
	}
	for _, link := range w.inbound {
		d := backlogs[link.Route.Name]
		d.subscriptions = append(d.subscriptions, link.Subscription)
		for _, e := range w.topics {
			if e.feeds(link) && !slices.Contains(d.feeders, e.Route.Name) {
				d.feeders = append(d.feeders, e.Route.Name)
			}
		}
		backlogs[link.Route.Name] = d
	}
	for _, e := range w.topics {
		d := backlogs[e.Route.Name]
		d.reached = d.reached && e.reached()
		if e.err != nil {
			d.err = e.err
		}
		for _, end := range e.ends {
			d.left += end.left
			d.total += max(end.first, end.left)
			d.behindTransactions += min(max(end.HighWatermark-end.StableEnd, 0), end.left)
		}
		backlogs[e.Route.Name] = d
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.backlogs = backlogs
}
