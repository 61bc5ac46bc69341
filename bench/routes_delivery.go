package main

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/bench/internal/workload"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/issuer"
)

const (
	pushAccount  = "pusher@" + project + ".iam.gserviceaccount.com"
	pushAudience = "https://bridge.example.com"
)

// newDeliveryScenario is live, so that Kafka keeps the records for readingBack.
func newDeliveryScenario(records int, settings string, baselineFlags ...string) scenario {
	sc := newScenario(config.ToKafka, records)
	sc.live, sc.settings, sc.baselineFlags, sc.pubsub.Serial = true, []string{settings}, baselineFlags, workload.Serial
	return sc
}

func measurePull(ctx context.Context, s *suite) ([]figure, error) {
	sc := newDeliveryScenario(s.scaled(250_000), "defaults: {pubsub: {delivery: pull}}", "-pull")
	ours, theirs, err := s.inTurns(ctx, "pull", sc, readingBack(releaseAll))
	return besideOther(ours, theirs, baseline.name, 0), err
}

// measureExactlyOnce stops the clock only once every ack has been taken.
func measureExactlyOnce(ctx context.Context, s *suite) ([]figure, error) {
	sc := newDeliveryScenario(s.scaled(60_000), "defaults: {pubsub: {exactly_once: true}}", "-exactly-once")
	sc.pubsub.ExactlyOnce = true
	ours, theirs, err := s.inTurns(ctx, "exactly-once", sc, readingBack(func(ctx context.Context, r *run) error {
		err := releaseAll(ctx, r)
		r.finished = time.Now()
		return err
	}))
	return besideOther(ours, theirs, baseline.name, 0), err
}

// measurePush has no baseline, since Google's library receives no pushes.
func measurePush(ctx context.Context, s *suite) ([]figure, error) {
	google, err := issuer.Start()
	if err != nil {
		return nil, err
	}
	defer google.Close()
	token, err := google.Token(pushAccount, pushAudience)
	if err != nil {
		return nil, err
	}
	probe, err := net.Listen("tcp", "127.0.0.1:0") // only to find a free port
	if err != nil {
		return nil, err
	}
	address := probe.Addr().String()
	probe.Close()
	sc := newDeliveryScenario(s.scaled(80_000), fmt.Sprintf(
		"defaults: {pubsub: {delivery: push}}\npush: {listen: %q, url: %q, audience: %[2]q, service_account: %q, keys_url: %q}",
		address, pushAudience, pushAccount, google.KeysURL()))
	drive := readingBack(func(ctx context.Context, r *run) error {
		var pushing sync.WaitGroup
		defer pushing.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		pushing.Go(func() { r.server.Push(ctx, "projects/"+project+"/subscriptions/"+r.topics[0], address, token) })
		return moveAll(ctx, r)
	})
	oursOnly := s.oursOnly
	defer func() { s.oursOnly = oursOnly }()
	s.oursOnly = true
	ours, _, err := s.inTurns(ctx, "push", sc, drive)
	return besideOther(ours, nil, "", 0), err
}

func releaseAll(ctx context.Context, r *run) error {
	r.subscriptions[0].Release(r.backlog.Records)
	return moveAll(ctx, r)
}

// readingBack adds a check to a run towards Kafka, after its clock has stopped:
// Kafka must hold every message of the backlog, in the form that is expected, and each key's in order.
func readingBack(drive func(context.Context, *run) error) func(context.Context, *run) error {
	return func(ctx context.Context, r *run) error {
		if err := drive(ctx, r); err != nil {
			return err
		}
		check := newOrderCheck(r.backlog)
		if err := r.kafka.Drain(ctx, r.topics[0], func(record *kgo.Record) { check.add(r.pubsub.Serial(record.Value)) }); err != nil {
			return err
		}
		return check.err()
	}
}

// An orderCheck follows the first copy of each record. The run counts the later ones.
type orderCheck struct {
	records             int
	next                []int // by key
	inOrder, unexpected int
}

func newOrderCheck(backlog workload.Backlog) *orderCheck {
	c := &orderCheck{records: backlog.Records}
	for key := range backlog.Keys {
		c.next = append(c.next, key)
	}
	return c
}

func (c *orderCheck) add(serial int) {
	switch {
	case serial < 0 || serial >= c.records:
		c.unexpected++
	case serial == c.next[serial%len(c.next)]:
		c.next[serial%len(c.next)] += len(c.next)
		c.inOrder++
	}
}

func (c *orderCheck) err() error {
	if c.unexpected > 0 || c.inOrder < c.records {
		return fmt.Errorf("only %d of %d records are in Kafka in their keys' order, and %d there are not from the backlog", c.inOrder, c.records, c.unexpected)
	}
	return nil
}
