package bridge

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/bridge/internal/tokafka"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/retry"
)

// A supervisor keeps one worker running for each consumer group and subscription that the
// config and the cluster's topics call for. When a link's topic changes, the link drains and starts afresh.
type supervisor struct {
	ctx     context.Context
	bridge  *Bridge
	running sync.WaitGroup
	// topicProblems are those of each route's Kafka topics.
	topicProblems map[*route.Route]*route.Problems
	// stateTried is closed after the first attempt to read the state topic.
	stateTried chan struct{}

	mu       sync.Mutex
	workers  map[string]*worker
	observed bool
	// view is the last one that was planned for. It is nil while the cluster cannot be described.
	view *topology.View
	// links are the routes resolved against resolvedFor. That is too slow to repeat for every view of thousands of topics.
	links       map[*config.Route][]env.Link
	resolvedFor *topology.View
}

type worker struct {
	// links is nil once the worker has been told to stop.
	links []route.Link
	// plans takes a group's worker its new links. A subscription's is replaced instead.
	plans chan []route.Link
	stop  context.CancelCauseFunc
	done  chan struct{}
}

func newSupervisor(ctx context.Context, b *Bridge) *supervisor {
	s := &supervisor{
		ctx: ctx, bridge: b, workers: map[string]*worker{}, topicProblems: map[*route.Route]*route.Problems{}, stateTried: make(chan struct{}),
	}
	for _, r := range b.routes {
		s.topicProblems[r] = r.NewProblems()
	}
	return s
}

// wait returns once every worker has drained. The supervisor's context must have ended.
func (s *supervisor) wait() {
	s.mu.Lock()
	s.workers = nil
	s.mu.Unlock()
	s.running.Wait()
}

func (s *supervisor) observe(view *topology.View, err error) {
	s.bridge.publisher.FollowLeaders()
	if err == nil {
		<-s.stateTried // or a retired link whose topic is gone would raise an alarm at each start
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	if err != nil {
		s.view = nil
		for _, r := range s.bridge.routes {
			if r.Retired() {
				continue
			}
			r.Problems.Set("cluster", route.KafkaProblem(err, cmp.Or(strings.Join(s.bridge.env.Config.Kafka.Brokers, ","), "Kafka"), "describe the cluster"))
			r.CountRetry()
		}
		return
	}
	s.view = view
	s.arrange()
}

// arrange starts and stops workers to fit the view and the retirements. The caller holds mu.
func (s *supervisor) arrange() {
	jobs := s.plan()
	s.observed = true
	for name, w := range s.workers {
		if jobs[name] == nil {
			w.stop(route.ErrReplaced)
			w.links = nil
			select {
			case <-w.done:
				delete(s.workers, name)
			default:
			}
		}
	}
	for name, links := range jobs {
		s.ensure(name, links)
	}
}

// resolve returns each route's links.
func (s *supervisor) resolve() map[*config.Route][]env.Link {
	alike := func(a, b topology.Topic) bool { return a.ID == b.ID && len(a.Leaders) == len(b.Leaders) }
	if then := s.resolvedFor; then == nil || then.ClusterID != s.view.ClusterID || !maps.EqualFunc(then.Topics, s.view.Topics, alike) {
		s.links = map[*config.Route][]env.Link{}
		for _, l := range env.Links(s.bridge.env.Config, s.view) {
			s.links[l.Route] = append(s.links[l.Route], l)
		}
	}
	s.resolvedFor = s.view
	return s.links
}

// plan returns the links of each worker that should exist.
func (s *supervisor) plan() map[string][]route.Link {
	byRoute, jobs, subscriptions := s.resolve(), map[string][]route.Link{}, 0
	for _, r := range s.bridge.routes {
		problems := map[string]health.Problem{}
		if len(byRoute[r.Config]) == 0 {
			problems[""] = health.Problem{State: health.Running, Where: r.Config.Kafka.TopicPattern, Cause: "no Kafka topic matches the pattern yet",
				Cure: "If one should, check that the pattern matches its whole name and that the bridge may DESCRIBE it."}
			if !s.observed {
				s.running.Go(func() { s.startEmpty(r) })
			}
		}
		for _, l := range s.unretired(r, byRoute[r.Config], problems) {
			if fault, ok := linkProblem(l); ok {
				problems[l.KafkaTopic] = fault
				continue
			}
			name := "group " + l.Group
			if r.Direction == config.ToKafka {
				name = "subscription " + l.Subscription
				subscriptions++
				if fault, ok := route.WriteThrottleProblem(s.bridge.services.Kafka, l.KafkaTopic, s.view.Topics[l.KafkaTopic]); ok {
					problems[l.KafkaTopic] = fault
				}
			}
			if !s.observed {
				r.TopicsAtStart = append(r.TopicsAtStart, l.KafkaTopic)
			}
			jobs[name] = append(jobs[name], route.Link{Link: l, Owner: r})
		}
		r.Problems.Clear("cluster")
		s.topicProblems[r].Replace(problems)
	}
	s.bridge.toKafkaBudget.DivideAmong(subscriptions)
	return jobs
}

// startEmpty notes that a pattern began with no topics, since no worker will.
func (s *supervisor) startEmpty(r *route.Route) {
	for failures := 1; r.StartsPatternAtLatest(); failures++ {
		ctx, cancel := context.WithTimeout(s.ctx, route.StartTimeout)
		_, err := s.bridge.services.FirstTopics(ctx, r)
		cancel()
		if err == nil || !retry.Sleep(s.ctx, r.Backoff.Delay(failures)) {
			break
		}
	}
	r.MarkStarted()
}

func linkProblem(l env.Link) (health.Problem, bool) {
	switch {
	case l.Refused != nil:
		return health.Problem{State: health.Held, Where: l.KafkaTopic, Cause: l.Refused.Error(), Cure: "Change the routes' names or patterns, and restart."}, true
	case !l.Exists:
		return health.Problem{State: health.Held, Where: l.KafkaTopic, Cause: "the Kafka topic does not exist, or the bridge may not describe it",
			Cure: "Create the topic, or grant the bridge READ (to Pub/Sub) or WRITE (to Kafka) on it."}, true
	}
	return health.Problem{}, false
}

func (s *supervisor) ensure(name string, links []route.Link) {
	previous := s.workers[name]
	switch {
	case previous != nil && slices.EqualFunc(previous.links, links, route.Link.Same):
		return
	case previous != nil && previous.links != nil && previous.plans != nil:
		previous.replan(links)
		return
	}
	ctx, stop := context.WithCancelCause(s.ctx)
	w, first := &worker{links: links, stop: stop, done: make(chan struct{})}, links[0]
	if first.Owner.Direction == config.ToPubSub {
		w.plans = make(chan []route.Link, 1)
		w.replan(links)
	}
	s.workers[name] = w
	s.running.Go(func() {
		defer close(w.done)
		if previous != nil {
			previous.stop(route.ErrReplaced)
			<-previous.done
		}
		if w.plans != nil {
			s.bridge.runGroup(ctx, first.Group, w.plans)
			return
		}
		for ctx.Err() == nil && s.bridge.awaitContinuity(ctx, first) {
			tokafka.Run(ctx, s.bridge.services, s.bridge.toKafkaBudget, s.bridge.push, first.Owner, first.Link)
		}
	})
}

// replan takes the place of any plan that the worker has not read yet.
func (w *worker) replan(links []route.Link) {
	select {
	case <-w.plans:
	default:
	}
	w.links = links
	w.plans <- links
}
