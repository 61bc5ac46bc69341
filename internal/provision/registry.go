package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/schema"
)

// A SubjectRange is a registry's subject from one version on.
type SubjectRange struct {
	Name  string
	First int
}

// RangeOf returns the versions that a link with a schema moves.
func RangeOf(link config.Link) SubjectRange {
	return SubjectRange{link.Subject(), link.Route.Schema.FirstVersion}
}

// Subject is the registry's answer about a range. It has no versions if the subject does not exist yet.
type Subject struct {
	Versions []schema.Version
	// Refusal says why it could not be read.
	Refusal *problem.Problem
}

// ReadSubjects reads the subjects of the links that have a schema. An error means that the registry is out of reach.
func ReadSubjects(ctx context.Context, cfg *config.Config, links []config.Link, options Options) (map[SubjectRange]Subject, error) {
	var ranges []SubjectRange
	for _, link := range links {
		if link.Refused == nil && link.Route.Schema.Enabled() && !slices.Contains(ranges, RangeOf(link)) {
			ranges = append(ranges, RangeOf(link))
		}
	}
	subjects := map[SubjectRange]Subject{}
	if len(ranges) == 0 {
		return subjects, nil
	}
	registry, err := schema.Open(cfg, cmp.Or(options.Log, zap.NewNop()))
	if err != nil {
		return nil, err
	}
	defer registry.Close()

	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for _, wanted := range ranges {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, cmp.Or(options.Timeout, defaultTimeout))
			defer cancel()
			versions, err := registry.Versions(ctx, wanted.Name, wanted.First)
			refusal := schema.RegistryProblem(err)
			switch {
			case err != nil && (refusal == nil || schema.IsOutage(err)):
				return fmt.Errorf("read subject %s from the schema registry: %w", wanted.Name, err)
			case schema.IsNotFound(err):
				refusal = nil
			}
			mu.Lock()
			defer mu.Unlock()
			subjects[wanted] = Subject{versions, refusal}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return subjects, nil
}

// AddSubjects adds to a cluster the subjects that are to be bound to a topic.
func AddSubjects(ctx context.Context, cfg *config.Config, cluster *Cluster, options Options) (err error) {
	links := slices.DeleteFunc(linksOnceApplied(cfg, *cluster), func(link config.Link) bool { return !link.Route.Schema.Bind || link.PubSubTopic == "" })
	cluster.Subjects, err = ReadSubjects(ctx, cfg, links, options)
	return err
}
