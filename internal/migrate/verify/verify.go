// Package verify compares Kafka and Pub/Sub record by record. It publishes and produces nothing,
// and reads Pub/Sub only through scratch subscriptions. docs/internals/verify.md says how it judges.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// The defaults of Options. The timeout outlasts a slow seek.
const (
	DefaultTimeout = 90 * time.Second
	DefaultSettle  = 2 * time.Second
)

const (
	pairingsAtOnce = 16
	// turnsAtOnce bounds the pairings that fetch from Kafka or judge, which is where memory goes.
	turnsAtOnce = 4
)

// By is what makes a record on one side the same as one on the other.
type By string

// The ways to compare.
const (
	ByID      By = "id"
	ByContent By = "content"
)

// Options chooses what to compare. The zero value takes all that every route retains, by ferry_id.
type Options struct {
	Routes []string
	By     By
	// Since is inclusive and Until is not. They apply to a source's timestamp or publish time.
	Since, Until time.Time
	// AllowForeign says that applications are meant to publish to the topic of a one-way route.
	AllowForeign bool
	// Timeout is how long to wait for what is absent, once both sides have been read.
	Timeout time.Duration
	// Settle is the silence after which no further copy is expected.
	Settle time.Duration
	// SeekDelay is how long a seek may take. Only an emulator's is shorter than the default.
	SeekDelay time.Duration
	// Version goes into the report.
	Version  string
	Log      *zap.Logger
	Progress terminal.Progress
}

// A session is what the pairings of one run share.
type session struct {
	Options
	cfg                *config.Config
	project, clusterID string
	dialer             *kafka.Dialer
	kafka              *kgo.Client
	pubsub             *pubsub.Pool
	registry           *schema.Registry
	turns              chan struct{}
	counts             progressCounts
}

// takeTurn needs no context: whoever has a turn gives it back when the run is interrupted.
func (s *session) takeTurn() (giveBack func()) {
	s.turns <- struct{}{}
	return func() { <-s.turns }
}

// Run compares the routes of a config. Its error is for credentials that cannot be read.
// Whatever else goes wrong, an interrupt included, is a doubt in the report.
func Run(ctx context.Context, cfg *config.Config, options Options) (*Report, error) {
	s, err := openSession(ctx, cfg, options)
	if err != nil {
		return nil, err
	}
	defer s.close()
	stopPolling := options.Progress.Poll(s.counts.describe)
	defer stopPolling()
	return s.run(ctx, cfg), nil
}

func openSession(ctx context.Context, cfg *config.Config, options Options) (*session, error) {
	options.By = cmp.Or(options.By, ByID)
	options.Timeout, options.Settle = cmp.Or(options.Timeout, DefaultTimeout), cmp.Or(options.Settle, DefaultSettle)
	options.SeekDelay = cmp.Or(options.SeekDelay, pubsub.ServiceSeekDelay)
	s := &session{Options: options, cfg: cfg, project: cfg.PubSub.Project, turns: make(chan struct{}, turnsAtOnce)}
	kafka, err := kafka.NewDialer(cfg.Kafka, options.Log)
	if err != nil {
		return nil, err
	}
	s.dialer = kafka
	s.registry, err = schema.Open(cfg, options.Log)
	if err != nil {
		return nil, err
	}
	s.kafka, err = kafka.Client(kgo.RetryTimeout(5*time.Second), kgo.MetadataMinAge(250*time.Millisecond))
	if err != nil {
		return nil, err
	}
	// Credentials must outlive an interrupt, after which scratch subscriptions are still to be deleted.
	s.pubsub, err = pubsub.Connect(cfg.PubSub)
	if err != nil {
		s.kafka.Close()
		return nil, err
	}
	return s, nil
}

func (s *session) close() {
	s.kafka.Close()
	s.pubsub.Close()
	s.registry.Close()
}

func (s *session) run(ctx context.Context, cfg *config.Config) *Report {
	report := &Report{
		Version: reportVersion, Tool: s.Version, By: s.By, Since: s.Since.UTC(), Until: s.Until.UTC(),
		Started: time.Now().UTC(), Comparisons: []Comparison{},
	}
	var sweeping sync.WaitGroup
	var swept []string
	var sweepErr error
	sweeping.Go(func() { swept, sweepErr = scratch.Sweep(ctx, s.pubsub, s.project) })
	cleaningErr := s.compareAll(ctx, cfg, report)
	sweeping.Wait()
	if len(swept) > 0 {
		report.Notes = append(report.Notes, "deleted what earlier runs had left: "+units.Few(swept, 3))
	}
	if err := errors.Join(sweepErr, cleaningErr); err != nil {
		report.Notes = append(report.Notes, "scratch subscriptions may remain until a later run, or for a day: "+explain(err))
	}
	report.Finished = time.Now().UTC()
	report.sum()
	return report
}

// compareAll fills in the report, and returns what it could not clean up.
func (s *session) compareAll(ctx context.Context, cfg *config.Config, report *Report) error {
	links, err := s.resolve(ctx, cfg)
	if err != nil {
		report.Doubts = append(report.Doubts, explain(err))
		return nil
	}
	report.ClusterID = s.clusterID
	for i := range cfg.Routes {
		route := &cfg.Routes[i]
		if s.takes(route) && !slices.ContainsFunc(links, func(link config.Link) bool { return link.Route == route }) {
			report.Doubts = append(report.Doubts, "the pattern of route "+route.Name+" matches no topic that this identity may describe")
		}
	}
	pairings := s.pairingsOf(s.legsOf(ctx, links), links)
	if len(pairings)+len(report.Doubts) == 0 {
		report.Doubts = append(report.Doubts, "there is no route to compare")
	}
	found, cleaning := make([][]Comparison, len(pairings)), make([]error, len(pairings))
	var comparing errgroup.Group
	comparing.SetLimit(pairingsAtOnce)
	for i, p := range pairings {
		pairings[i] = nil // so that its buffers go when it is done
		comparing.Go(func() error {
			if doubt := p.legs[0].doubt; doubt != nil {
				found[i] = p.failed(doubt)
			} else {
				found[i], cleaning[i] = p.compare(ctx)
			}
			return nil
		})
	}
	_ = comparing.Wait() // failures are doubts
	report.Comparisons = append(report.Comparisons, slices.Concat(found...)...)
	return errors.Join(cleaning...)
}

func (s *session) resolve(ctx context.Context, cfg *config.Config) ([]config.Link, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	admin := kadm.NewClient(s.kafka)
	describe := admin.BrokerMetadata
	if slices.ContainsFunc(cfg.Routes, func(r config.Route) bool { return r.Kafka.TopicPattern != "" }) {
		describe = func(ctx context.Context) (kadm.Metadata, error) { return admin.Metadata(ctx) }
	}
	cluster, err := describe(ctx)
	if err != nil {
		return nil, fmt.Errorf("reach Kafka: %w", err)
	}
	s.clusterID = cluster.Cluster
	cluster.Topics.FilterInternal()
	return cfg.Links(cluster.Topics.Names()), nil
}

// retryPubSub rides out a few seconds of faults that may pass.
func retryPubSub(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	passing := []codes.Code{codes.Unavailable, codes.ResourceExhausted, codes.Aborted, codes.Internal}
	for failures := 1; ; failures++ {
		err := call(ctx)
		if failures == 5 || !slices.Contains(passing, status.Code(err)) || !retry.Sleep(ctx, retryPolicy.Delay(failures)) {
			return err
		}
	}
}
