package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bench/internal/child"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/cutover"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

const (
	pauseLimit = 10 * time.Second
	seekDelay  = 20 * time.Second
	// backlogAge puts the backlog well before the margin of a seek, as one that has grown for days would be.
	backlogAge = 150 * time.Second
)

// cutoverCase is the backlog that a group's subscription has, and whether the group has consumed it in Kafka.
type cutoverCase struct {
	backlog  int
	consumed bool
}

// productionTiming has the waits for Google's service. The binary shortens them for any local server,
// which is why the cutover runs in this process.
func (s *suite) productionTiming() cutover.Timing {
	timing := cutover.DefaultTiming()
	timing.Settle, timing.Margin = s.scaledTime(time.Minute), s.scaledTime(time.Minute)
	timing.Quiet, timing.Patience = s.scaledTime(10*time.Second), s.scaledTime(45*time.Second)
	timing.Slack = max(s.scaledTime(10*time.Second), pubsubd.RoughExpiryError)
	return timing
}

func measureCutover(ctx context.Context, s *suite, c cutoverCase) ([]figure, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	debug.FreeOSMemory() // the previous job's backlog
	box, err := sandbox.Start(sandbox.Options{PubSub: pubsubd.Options{Rough: true, Latency: callDelay}})
	if err != nil {
		return nil, err
	}
	defer box.Close()
	box.PubSub.SetSeekDelay(s.scaledTime(seekDelay))
	cfg, bridge, err := s.startMirror(ctx, box)
	if err != nil {
		return nil, err
	}
	defer bridge.Kill()
	app, err := startApplication(ctx, box, s.scaled(c.backlog), c.consumed)
	if err != nil {
		return nil, err
	}
	defer app.close()

	copied := func() int { return box.PubSub.TopicStats(sandbox.TopicName(cutoverTopic)).Messages }
	if err := s.awaitCount(ctx, "copy the backlog", app.backlog, copied); err != nil {
		return nil, fmt.Errorf("%w\nthe bridge's log ends:\n%s", err, bridge.LogTail(8))
	}
	progress("  the backlog is in Pub/Sub, and now ages")
	if err := pause(ctx, s.scaledTime(backlogAge)); err != nil {
		return nil, err
	}

	var ready, left time.Time
	began := time.Now()
	report, err := s.cutOver(ctx, cfg, func() {
		ready = time.Now()
		left = app.leaveGroup()
	})
	ended := time.Now()
	if err != nil || ready.IsZero() {
		return nil, errors.Join(errors.New("the cutover did not follow the group to its end"), err)
	}
	snapshots := box.PubSub.SnapshotStats()
	repeats, err := app.subscribe(ctx, s)
	if err != nil {
		return nil, err
	}
	return []figure{
		measured("pause", ended.Sub(left).Seconds(), "s").atMost(pauseLimit.Seconds()),
		measured("time to Ready", ready.Sub(began).Seconds(), "s"),
		measured("stated repeats", float64(report.Repeats), "records"),
		measured("repeats", float64(repeats), "records").atMost(float64(report.Repeats)),
		measured("snapshots", float64(snapshots.Taken), "taken"),
		measured("billed for snapshots", float64(snapshots.BilledBytes)/mebibyte, "MiB"),
	}, nil
}

// startMirror makes the topics and subscriptions with the binary, and starts its bridge.
func (s *suite) startMirror(ctx context.Context, box *sandbox.Sandbox) (*config.Config, *child.Process, error) {
	s.started++
	prefix := filepath.Join(s.dir, fmt.Sprintf("%03d-cutover", s.started))
	text := fmt.Appendf(nil, `kafka: {brokers: [%q]}
pubsub: {project: %s}
http: {listen: "127.0.0.1:0"}
routes:
  - name: orders
    direction: both
    kafka: {topic: %s}
    pubsub: {topic: %[3]s, subscription: ferry}
    consumers: [{group: %s, subscription: %[4]s, ack_deadline: 1m}]
`, box.KafkaBrokers()[0], sandbox.Project, cutoverTopic, cutoverGroup)
	cfg, err := config.Parse(prefix+".yaml", text)
	err = errors.Join(err, os.WriteFile(prefix+".yaml", text, 0o600), box.CreateKafkaTopic(cutoverTopic, partitions),
		os.Setenv("PUBSUB_EMULATOR_HOST", box.PubSubAddr())) // for the clients in this process
	if err != nil {
		return nil, nil, err
	}
	apply, err := child.Start(ctx, prefix+"-apply.log", box.PubSubAddr(), s.binary, "apply", "--yes", "--config", prefix+".yaml")
	if err != nil {
		return nil, nil, err
	}
	if _, err := apply.Wait(s.patience); err != nil {
		return nil, nil, fmt.Errorf("apply: %w\n%s", err, apply.LogTail(8))
	}
	bridge, err := child.Start(ctx, prefix+".log", box.PubSubAddr(), s.binary, "run", "--config", prefix+".yaml")
	return cfg, bridge, err
}

// cutOver does what cutover --wait --yes does. As an operator would, it stops the consumers while the cutover goes on.
func (s *suite) cutOver(ctx context.Context, cfg *config.Config, stopConsumers func()) (*cutover.Report, error) {
	client, err := handover.Open(cfg, zap.NewNop())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var stopping sync.WaitGroup
	defer stopping.Wait()
	stopOnce, began := sync.OnceFunc(stopConsumers), time.Now()
	return cutover.Run(ctx, client, cutover.Options{
		Group: cutoverGroup, Wait: true, Timing: s.productionTiming(),
		Confirm:  func(*cutover.Report) error { return nil },
		Ready:    func(*cutover.Report) { stopping.Go(stopOnce) },
		Progress: func(text string, _, _ int64) { progress("  %4.0f s  %s", time.Since(began).Seconds(), text) },
	})
}

// awaitCount waits until a count has reached its goal, and fails if it stands still for the suite's patience.
func (s *suite) awaitCount(ctx context.Context, doing string, goal int, count func() int) error {
	last, movedAt := -1, time.Now()
	for now := count(); now < goal; now = count() {
		if now != last {
			last, movedAt = now, time.Now()
		} else if time.Since(movedAt) > s.patience {
			return fmt.Errorf("%s: stuck at %d of %d records", doing, now, goal)
		}
		if err := pause(ctx, slowPoll); err != nil {
			return err
		}
	}
	return nil
}
