package provision

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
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
func (a *Admin) ReadSubjects(ctx context.Context, links []config.Link) (map[SubjectRange]Subject, error) {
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
	// The registry's credentials are read only here, since most configurations need none of its subjects.
	opened, err := env.Open(a.env.Config, a.env.Log, env.Registry)
	if err != nil {
		return nil, err
	}
	defer opened.Close()

	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for _, wanted := range ranges {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, a.timeout)
			defer cancel()
			versions, err := opened.Registry.Versions(ctx, wanted.Name, wanted.First)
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
