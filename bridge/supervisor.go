package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

// errReplaced ends a worker whose topics have changed, as opposed to a stop of the bridge.
var errReplaced = errors.New("the topics changed")

// A supervisor keeps one worker running for each consumer group and subscription that the
// config and the cluster's topics call for. When a worker's topics change, it drains and starts afresh.
type supervisor struct {
	ctx     context.Context
	bridge  *Bridge
	running sync.WaitGroup

	mu       sync.Mutex
	workers  map[string]*worker
	observed bool
}

type worker struct {
	signature string
	stop      context.CancelCauseFunc
	done      chan struct{}
}

// A job is a worker that should exist.
type job struct {
	route *route
	links []link
}

// A link is a config.Link whose Kafka topic exists.
type link struct {
	config.Link
	clusterID  string
	topicID    [16]byte
	partitions int
}

func newSupervisor(ctx context.Context, b *Bridge) *supervisor {
	return &supervisor{ctx: ctx, bridge: b, workers: map[string]*worker{}}
}

// wait returns once every worker has drained. The supervisor's context must have ended.
func (s *supervisor) wait() {
	s.mu.Lock()
	s.workers = nil
	s.mu.Unlock()
	s.running.Wait()
}

func (s *supervisor) observe(view *topology.View, err error) {
	s.bridge.fetcher.FollowLeaders()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	if err != nil {
		for _, r := range s.bridge.routes {
			r.problems.set("cluster", kafkaProblem(err, cmp.Or(strings.Join(s.bridge.config.Kafka.Brokers, ","), "Kafka"), "describe the cluster"))
			r.count(func(c *counts) { c.retries++ })
		}
		return
	}
	jobs := s.plan(view)
	s.observed = true
	for name, w := range s.workers {
		if jobs[name] == nil {
			w.stop(errReplaced)
			w.signature = ""
			select {
			case <-w.done:
				delete(s.workers, name)
			default:
			}
		}
	}
	for name, j := range jobs {
		s.ensure(name, j)
	}
}

func (s *supervisor) plan(view *topology.View) map[string]*job {
	byRoute := map[*config.Route][]config.Link{}
	for _, l := range s.bridge.config.Links(slices.Collect(maps.Keys(view.Topics))) {
		byRoute[l.Route] = append(byRoute[l.Route], l)
	}
	jobs, subscriptions := map[string]*job{}, 0
	for _, r := range s.bridge.routes {
		problems := map[string]health.Problem{}
		if len(byRoute[r.config]) == 0 {
			problems[""] = health.Problem{State: health.Running, Where: r.config.Kafka.TopicPattern, Cause: "no Kafka topic matches the pattern yet",
				Cure: "If one should, check that the pattern matches its whole name and that the bridge may DESCRIBE it."}
			if !s.observed {
				s.running.Go(func() { s.startEmpty(r) })
			}
		}
		for _, l := range byRoute[r.config] {
			topic, exists := view.Topics[l.KafkaTopic]
			if problem, ok := linkProblem(l, exists); ok {
				problems[l.KafkaTopic] = problem
				continue
			}
			name := "group " + l.Group
			if r.direction == config.ToKafka {
				name = "subscription " + l.Subscription
				subscriptions++
				if problem, ok := writeThrottleProblem(s.bridge.kafka, l.KafkaTopic, topic); ok {
					problems[l.KafkaTopic] = problem
				}
			}
			if jobs[name] == nil {
				jobs[name] = &job{route: r}
			}
			if !s.observed {
				r.topicsAtStart = append(r.topicsAtStart, l.KafkaTopic)
			}
			jobs[name].links = append(jobs[name].links, link{Link: l, clusterID: view.ClusterID, topicID: topic.ID, partitions: len(topic.Leaders)})
		}
		r.problems.clear("cluster")
		r.problems.replace("topic ", problems)
	}
	s.bridge.allowance.divideAmong(subscriptions)
	return jobs
}

// startEmpty notes that a pattern began with no topics, since no worker will.
func (s *supervisor) startEmpty(r *route) {
	for failures := 1; r.startsPatternAtLatest(); failures++ {
		ctx, cancel := context.WithTimeout(s.ctx, positionTimeout)
		_, err := s.bridge.firstTopics(ctx, r)
		cancel()
		if err == nil || !retry.Sleep(s.ctx, r.retry.Delay(failures)) {
			break
		}
	}
	r.markStarted()
}

func linkProblem(l config.Link, exists bool) (health.Problem, bool) {
	switch {
	case l.Refused != nil:
		return health.Problem{State: health.Held, Where: l.KafkaTopic, Cause: l.Refused.Error(), Cure: "Change the routes' names or patterns, and restart."}, true
	case !exists:
		return health.Problem{State: health.Held, Where: l.KafkaTopic, Cause: "the Kafka topic does not exist, or the bridge may not describe it",
			Cure: "Create the topic, or grant the bridge READ (to Pub/Sub) or WRITE (to Kafka) on it."}, true
	}
	return health.Problem{}, false
}

func (s *supervisor) ensure(name string, j *job) {
	var signature []byte
	for _, l := range j.links {
		signature = fmt.Appendf(signature, "%s %x %d,", l.KafkaTopic, l.topicID, l.partitions)
	}
	previous := s.workers[name]
	if previous != nil && previous.signature == string(signature) {
		return
	}
	ctx, stop := context.WithCancelCause(s.ctx)
	w := &worker{signature: string(signature), stop: stop, done: make(chan struct{})}
	s.workers[name] = w
	s.running.Go(func() {
		defer close(w.done)
		if previous != nil {
			previous.stop(errReplaced)
			<-previous.done
		}
		for ctx.Err() == nil && s.bridge.awaitContinuity(ctx, name, j) {
			if j.route.direction == config.ToKafka {
				runSubscription(ctx, s.bridge, j.route, j.links[0])
			} else {
				runMembership(ctx, s.bridge, j.route, j.links)
			}
		}
	})
}

func (l link) deadLetterTarget() deadletter.Target {
	return deadletter.Target{KafkaTopic: l.DeadLetterKafkaTopic, PubSubTopic: l.DeadLetterPubSubTopic}
}
