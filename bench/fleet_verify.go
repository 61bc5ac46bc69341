package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/bench/internal/child"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/verify"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

const (
	fleetVerifyLimit = 2 * time.Minute
	// adminQuota is Google's, for verify and the replicas together.
	adminQuota = 6000
)

// measureFleetVerify runs verify with its defaults, beside two replicas that have copied all records but one.
func measureFleetVerify(ctx context.Context, s *suite) (figures []figure, err error) {
	shape := largeFleet
	shape.topics = s.scaled(shape.topics)
	err = s.withFleet(ctx, shape, func(f *fleet) error {
		if err := f.plantLoss(ctx); err != nil {
			return err
		}
		replicas, err := f.startReplicas(ctx, 2)
		if err != nil {
			return err
		}
		if err := f.awaitRunning(ctx, replicas); err != nil {
			return err
		}
		// As in topicferry sandbox, a new resource is not found at first, and a snapshot tells the time roughly.
		f.box.PubSub.SetCreationDelay(pubsubd.RoughCreationDelay)
		f.box.PubSub.SetExpiryError(-pubsubd.RoughExpiryError, pubsubd.RoughExpiryError)
		before, began := f.box.PubSub.AdminStats(), time.Now()
		usage, err := f.verify(ctx)
		took, admin := time.Since(began), f.box.PubSub.AdminStats()
		if err != nil {
			return err
		}
		figures = []figure{
			measured("verify took", took.Seconds(), "s").atMost(fleetVerifyLimit.Seconds()),
			measured("admin calls", float64(admin.Answered-before.Answered)/float64(f.topics), "a topic"),
			measured("admin calls", float64(admin.BusiestMinute), "in the busiest minute").atMost(adminQuota),
			measured("admin calls", float64(admin.Refused), "refused").atMost(0),
			measured("peak RSS", float64(usage.PeakRSS)/mebibyte, "MiB").atMost(memoryLimitMiB),
			measured("CPU time", usage.CPU.Seconds(), "s"),
		}
		_, err = f.stopReplicas(replicas)
		return err
	})
	return figures, err
}

// plantLoss has the bridge start after the only record of the first topic. verify waits --timeout for a record before
// it calls it missing, so a loss in a topic whose turn comes later would add up to that much to the run.
func (f *fleet) plantLoss(ctx context.Context) error {
	cfg, err := config.Load(f.configPaths...)
	if err != nil {
		return err
	}
	for _, link := range cfg.Links(f.names) {
		if link.KafkaTopic == f.names[0] {
			var offsets kadm.Offsets
			offsets.AddOffset(link.KafkaTopic, 0, 1, -1)
			f.produced--
			return kadm.NewClient(f.producer).CommitAllOffsets(ctx, link.Group, offsets)
		}
	}
	return fmt.Errorf("no route reads %s", f.names[0])
}

// verify fails unless the command has judged every record of every topic rightly, and has left nothing behind.
func (f *fleet) verify(ctx context.Context) (child.Usage, error) {
	prefix := f.newFilePrefix("verify")
	process, err := child.Start(ctx, prefix+".log", f.box.PubSubAddr(), f.suite.binary,
		append([]string{"verify", "--report", prefix + ".json"}, f.configFlags()...)...)
	if err != nil {
		return child.Usage{}, err
	}
	usage, exitErr := process.Wait(5 * fleetVerifyLimit)
	var report verify.Report
	encoded, err := os.ReadFile(prefix + ".json")
	if err != nil {
		return usage, fmt.Errorf("verify wrote no report: %w\n%s", errors.Join(exitErr, err), process.LogTail(8))
	} else if exitErr == nil {
		return usage, errors.New("verify exited with 0 despite the loss")
	}
	if err := json.Unmarshal(encoded, &report); err != nil {
		return usage, err
	}
	return usage, f.checkReport(report)
}

func (f *fleet) checkReport(report verify.Report) error {
	// A note would say that a scratch resource has stayed, or that the results were not remembered.
	if len(report.Comparisons) != f.topics || len(report.Doubts)+len(report.Notes) > 0 {
		return fmt.Errorf("verify compared %d of %d topics: %q %q", len(report.Comparisons), f.topics, report.Doubts, report.Notes)
	}
	byTopic := map[string]verify.Comparison{}
	for _, c := range report.Comparisons {
		byTopic[c.Kafka[0].Topic] = c
	}
	for i, name := range f.names {
		records := int64(f.partitionsOf(i))
		result, counts := verify.Same, verify.Counts{Records: records, Matched: records}
		if i == 0 {
			result, counts.Matched, counts.Missing = verify.Different, records-1, 1
		}
		// A comparison that matched has a note if no snapshot has shown its end.
		if c := byTopic[name]; c.Result != result || c.Counts != counts || len(c.Doubts) > 0 || i > 0 && len(c.Notes) > 0 {
			return fmt.Errorf("verify calls %s %q, not %q: %+v %q %q", name, c.Result, result, c.Counts, c.Doubts, c.Notes)
		}
	}
	return nil
}
