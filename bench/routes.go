package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/topicferry/topicferry/bench/internal/workload"
	"github.com/topicferry/topicferry/config"
)

const (
	// binaryTarget is a binary route's share of a plain route's rate, and jsonTarget a JSON route's ratio to the baseline's.
	binaryTarget = 0.8
	jsonTarget   = 2

	orderSubject = "orders-value"
)

var routeJobs = []limitJob{
	schemaJob("avro-binary", sr.TypeAvro, config.Binary, config.ToPubSub, 400_000),
	schemaJob("protobuf-binary", sr.TypeProtobuf, config.Binary, config.ToPubSub, 400_000),
	schemaJob("avro-json", sr.TypeAvro, config.JSON, config.ToPubSub, 150_000),
	schemaJob("protobuf-json", sr.TypeProtobuf, config.JSON, config.ToPubSub, 100_000),
	schemaJob("avro-binary-to-kafka", sr.TypeAvro, config.Binary, config.ToKafka, 300_000),
	schemaJob("protobuf-binary-to-kafka", sr.TypeProtobuf, config.Binary, config.ToKafka, 300_000),
	schemaJob("avro-json-to-kafka", sr.TypeAvro, config.JSON, config.ToKafka, 100_000),
	schemaJob("protobuf-json-to-kafka", sr.TypeProtobuf, config.JSON, config.ToKafka, 60_000),
	{"push", "to Kafka, delivery: push", measurePush},
	{"pull", "to Kafka, delivery: pull", measurePull},
	{"exactly-once", "to Kafka, from an exactly-once subscription", measureExactlyOnce},
}

// schemaCase is a backlog of orders that crosses a route with a schema.
type schemaCase struct {
	name      string
	kind      sr.SchemaType
	encoding  config.SchemaEncoding
	direction config.Direction
	records   int
}

func schemaJob(name string, kind sr.SchemaType, encoding config.SchemaEncoding, direction config.Direction, records int) limitJob {
	title := fmt.Sprintf("orders of 1 KiB in %s, schema.encoding: %s, %s", kind, encoding, direction)
	return limitJob{name, title, with(measureSchema, schemaCase{name, kind, encoding, direction, records})}
}

func measureSchema(ctx context.Context, s *suite, c schemaCase) ([]figure, error) {
	registry := srfake.New()
	defer registry.Close()
	id, _, err := registry.RegisterSchema(orderSubject, workload.OrderSchema(c.kind))
	if err != nil {
		return nil, err
	}
	orders, err := workload.NewOrders(ctx, c.kind, id)
	if err != nil {
		return nil, err
	}
	from, to := workload.Framed, workload.Binary
	if c.encoding == config.JSON {
		to = workload.JSON
	}
	sc, drive := newScenario(c.direction, s.scaled(c.records)), moveAll
	if c.direction == config.ToKafka {
		from, to = to, from
		sc.live, drive = true, readingBack(releaseAll)
	}
	sc.backlog.Orders, sc.backlog.Form, sc.backlog.ValueSize = orders, from, orders.Size(from)
	sc.pubsub.Decode, sc.pubsub.Serial = true, orders.Serials(to)
	sc.settings = []string{fmt.Sprintf("schema_registry: {url: %q}\ndefaults: {schema: {encoding: %s, subject: %s}}", registry.URL(), c.encoding, orderSubject)}
	sc.baselineFlags = []string{"-registry", registry.URL(), "-subject", orderSubject}

	if c.encoding == config.JSON {
		ours, theirs, err := s.inTurns(ctx, c.name, sc, drive)
		return besideOther(ours, theirs, baseline.name, jsonTarget), err
	}
	plain := sc
	plain.settings, plain.pubsub.Serial = nil, orders.Serials(from)
	ours, theirs, err := s.besidePlain(ctx, c.name, sc, plain, drive)
	return besideOther(ours, theirs, "plain route", binaryTarget), err
}

// besidePlain is inTurns for two routes of topicferry's that move the same backlog.
func (s *suite) besidePlain(ctx context.Context, job string, sc, plain scenario, drive func(context.Context, *run) error) (ours, theirs []sample, err error) {
	type side struct {
		scenario
		bridge  contender
		samples *[]sample
	}
	sides := []side{{sc, topicferry, &ours}, {plain, contender{"plain", topicferryCommand}, &theirs}}
	err = s.withFixture(ctx, sc, func(f *fixture) error {
		for range s.runs {
			for _, turn := range sides {
				f.scenario = turn.scenario
				result, err := f.run(ctx, turn.bridge, drive)
				if err != nil {
					return err
				}
				*turn.samples = append(*turn.samples, result)
			}
			slices.Reverse(sides)
		}
		if s.profileDir == "" {
			return nil
		}
		f.scenario = sc
		return f.profile(ctx, job, drive)
	})
	return ours, theirs, err
}

// besideOther gives the medians of our runs, and their ratios to the other's if it ran. A target of zero is none.
func besideOther(ourRuns, theirRuns []sample, other string, rateTarget float64) []figure {
	if len(ourRuns) == 0 {
		return nil
	}
	ours, worst := summarize(ourRuns), withHighestPeak(ourRuns)
	figures := []figure{measured("rate", ours.Rate, "records/s"), measured("per CPU-second", ours.PerCPUSecond, "records")}
	if len(theirRuns) > 0 {
		theirs := summarize(theirRuns)
		rate := measured("rate", ours.Rate/theirs.Rate, "x "+other)
		if rateTarget > 0 {
			rate = rate.atLeast(rateTarget)
		}
		figures = append(figures, rate,
			measured("per CPU-second", ours.PerCPUSecond/theirs.PerCPUSecond, "x "+other), measured(other+"'s peak RSS", theirs.PeakMiB, "MiB"))
	}
	worst.Surplus = ours.Surplus
	return withCommonFigures(worst, append(figures, peakRSS(worst).atMost(memoryLimitMiB))...)
}
