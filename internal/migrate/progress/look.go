package progress

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/store/state"
)

const (
	// DefaultQuietPeriod is long enough to catch a nightly job.
	DefaultQuietPeriod = 24 * time.Hour
	// DefaultTimeout bounds one look.
	DefaultTimeout = 15 * time.Second

	retryTimeout = 2 * time.Second
	// These are small because a replica spends them outside its memory budget.
	maxResponseBytes = 2 << 20
	maxBatchBytes    = 32 << 20
)

// Options shape a look.
type Options struct {
	// Routes are the names to report on; all if there are none.
	Routes []string
	// QuietPeriod is how long producers must have been silent to count as gone.
	QuietPeriod time.Duration
	Timeout     time.Duration
}

// evidence is all that one look has found.
type evidence struct {
	cfg        *config.Config
	now        time.Time
	quietSince time.Time
	view       *topology.View
	// links are all routes' links of the reported topics, by topic: another route can keep a topic in use.
	links map[string][]config.Link

	logs   map[string]topicLog
	groups groupCensus
	tails  map[linkID][]*tail // by partition
	// handovers is nil with handoversErr.
	handovers    *state.Store
	handoversErr error
}

type linkID struct{ route, topic string }

func idOf(link config.Link) linkID { return linkID{link.Route.Name, link.KafkaTopic} }

// lookAt never fails: what it cannot find out, the report says.
func lookAt(ctx context.Context, cfg *config.Config, options Options, now time.Time) Report {
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	report := Report{Time: now.UTC(), QuietPeriodSeconds: options.QuietPeriod.Seconds(), Topics: []Topic{}}
	kafka, c, err := connect(ctx, cfg.Kafka)
	if err != nil {
		why := sample.Why(err)
		if known := env.Explain(err); known != nil {
			why = known.Cause + " " + known.Cure
		}
		report.Error = "cannot ask Kafka: " + why
		return report
	}
	defer c.Close()

	e := &evidence{cfg: cfg, now: now, quietSince: now.Add(-options.QuietPeriod), view: c.View}
	chosen := e.choose(options.Routes)
	var asking sync.WaitGroup
	asking.Go(func() { e.handovers, e.handoversErr = readHandovers(ctx, kafka, cfg.Kafka) })
	// The logs' ends come before the commits, so that a bridge that keeps up shows no lag.
	e.logs = listLogs(ctx, c, slices.Sorted(maps.Keys(e.links)), now)
	e.groups = takeCensus(ctx, c, e.links)
	e.readTails(ctx, c.Fetcher)
	asking.Wait()

	for _, link := range chosen {
		report.Topics = append(report.Topics, e.judge(link))
	}
	return report
}

// choose returns the links to report on, and notes their topics' other links.
func (e *evidence) choose(routes []string) (chosen []config.Link) {
	all := e.cfg.Links(slices.Sorted(maps.Keys(e.view.Topics)))
	e.links = map[string][]config.Link{}
	for _, link := range all {
		if len(routes) == 0 || slices.Contains(routes, link.Route.Name) {
			chosen, e.links[link.KafkaTopic] = append(chosen, link), nil
		}
	}
	for _, link := range all {
		if others, wanted := e.links[link.KafkaTopic]; wanted {
			e.links[link.KafkaTopic] = append(others, link)
		}
	}
	return chosen
}

// readHandovers returns a closed store. Without a state topic, no group has moved.
func readHandovers(ctx context.Context, kafka *kafka.Dialer, cfg config.Kafka) (*state.Store, error) {
	store, err := state.Open(kafka, cfg, state.Handovers.Kind)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	if err := store.Sync(ctx); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, err
	}
	return store, nil
}

func connect(ctx context.Context, cfg config.Kafka) (*kafka.Dialer, *fetch.Cluster, error) {
	kafka, err := kafka.NewDialer(cfg, nil)
	if err != nil {
		return nil, nil, err
	}
	limits := fetch.Limits{Room: func() int64 { return maxResponseBytes }, MaxBatch: maxBatchBytes}
	cluster, err := fetch.Open(ctx, kafka, limits, kgo.RetryTimeout(retryTimeout))
	return kafka, cluster, err
}
