package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/topicferry/topicferry/internal/retry"
)

const module = "github.com/topicferry/topicferry"

// suite is what the jobs of one invocation share.
type suite struct {
	options
	dir            string
	baselineBinary string
	started        int // processes so far, which numbers their files and groups
}

func newSuite(ctx context.Context, o options) (s *suite, err error) {
	s = &suite{options: o}
	s.dir, err = os.MkdirTemp("", "topicferry-bench-")
	if err != nil {
		return nil, err
	}
	if s.binary == "" {
		s.binary, err = s.build(ctx, "cmd/topicferry")
	}
	if err == nil && !s.oursOnly {
		s.baselineBinary, err = s.build(ctx, "bench/baseline")
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *suite) build(ctx context.Context, command string) (string, error) {
	progress("building %s", command)
	binary := filepath.Join(s.dir, filepath.Base(command))
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, module+"/"+command)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", command, err, output)
	}
	return binary, nil
}

func (s *suite) close() {
	if s.keep {
		progress("binaries, configs and logs are in %s", s.dir)
		return
	}
	os.RemoveAll(s.dir)
}

// runJobs goes on after a job fails, since the others' figures are still worth having.
func (s *suite) runJobs(ctx context.Context, selected selection) results {
	all := newResults(s.options)
	attempt := func(name string, job func() error) {
		err := ctx.Err()
		if err == nil {
			progress("%s", name)
			err = job()
		}
		if err != nil {
			progress("  failed")
			all.Failures = append(all.Failures, failure{Job: name, Error: err.Error()})
		}
	}
	for _, job := range selected.table {
		attempt(job.name, func() error {
			result, err := s.compare(ctx, job)
			if err == nil {
				all.Table = append(all.Table, result)
			}
			return err
		})
	}
	for _, job := range selected.limits {
		attempt(job.name, func() error {
			figures, err := job.measure(ctx, s)
			if err == nil {
				all.Limits = append(all.Limits, limitResult{Job: job.name, Title: job.title, Figures: figures})
			}
			return err
		})
	}
	return all
}

// scaled is a job's own number of records under --scale. Every partition gets at least one.
func (s *suite) scaled(records int) int {
	return max(partitions, int(float64(records)*s.scale))
}

func (s *suite) scaledTime(d time.Duration) time.Duration {
	return max(time.Second, time.Duration(float64(d)*s.scale))
}

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func pause(ctx context.Context, d time.Duration) error {
	retry.Sleep(ctx, d)
	return ctx.Err()
}
