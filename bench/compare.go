package main

import (
	"cmp"
	"context"
	"slices"
)

// comparison is the result of one of the table's jobs.
type comparison struct {
	Job        string   `json:"job"`
	Title      string   `json:"title"`
	Topicferry summary  `json:"topicferry"`
	Baseline   *summary `json:"baseline,omitempty"`
	Figures    []figure `json:"figures"`
}

func (s *suite) compare(ctx context.Context, job tableJob) (comparison, error) {
	sc := newScenario(job.direction, cmp.Or(s.records, s.scaled(job.records)))
	sc.ordering, sc.backlog.Keys, sc.pubsub.Decode = job.ordering, job.keys, true
	ours, theirs, err := s.inTurns(ctx, job.name, sc, moveAll)
	if err != nil {
		return comparison{}, err
	}
	return newComparison(job, ours, theirs), nil
}

// inTurns runs both bridges on one scenario. They take turns to go first, so that drift in the machine favours neither.
// With --ours-only, theirs is empty.
func (s *suite) inTurns(ctx context.Context, job string, sc scenario, drive func(context.Context, *run) error) (ours, theirs []sample, err error) {
	bridges := []contender{topicferry}
	if !s.oursOnly {
		bridges = append(bridges, baseline)
	}
	samples := map[string][]sample{}
	err = s.withFixture(ctx, sc, func(f *fixture) error {
		for range s.runs {
			for _, bridge := range bridges {
				result, err := f.run(ctx, bridge, drive)
				if err != nil {
					return err
				}
				samples[bridge.name] = append(samples[bridge.name], result)
			}
			slices.Reverse(bridges)
		}
		if s.profileDir != "" {
			return f.profile(ctx, job, drive)
		}
		return nil
	})
	return samples[topicferry.name], samples[baseline.name], err
}

func newComparison(job tableJob, ours, theirs []sample) comparison {
	c := comparison{Job: job.name, Title: job.title, Topicferry: summarize(ours)}
	if len(theirs) > 0 {
		c.Baseline = new(summarize(theirs))
		c.Figures = []figure{
			measured("rate", c.Topicferry.Rate/c.Baseline.Rate, "x baseline").atLeast(job.rateTarget),
			measured("per CPU-second", c.Topicferry.PerCPUSecond/c.Baseline.PerCPUSecond, "x baseline").atLeast(job.cpuTarget),
		}
	}
	c.Figures = append(c.Figures, measured("peak RSS, worst run", withHighestPeak(ours).peakMiB(), "MiB").atMost(memoryLimitMiB))
	if c.Topicferry.Surplus > 0 {
		c.Figures = append(c.Figures, measured("delivered beyond the backlog", float64(c.Topicferry.Surplus), "records").atMost(0))
	}
	return c
}
