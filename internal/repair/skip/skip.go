// Package skip moves the bridge past a gap or a record that halts a partition.
package skip

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/group"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

// A Move is a change of one partition's position.
type Move struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// From is the committed offset, or -1 if the group has none in this incarnation of the topic.
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// GivenUp counts the offsets that Kafka still has and that will not be copied.
	GivenUp int64 `json:"given_up"`

	note note.Note
	// cutBack says that the log no longer is what the group read, so that going back resends nothing.
	cutBack bool
	// marked says that the bridge has noted this in its commit.
	marked bool
}

// Locate sets the move's group and topic from a route's link. The topic may be left out if the route has only one.
func (m *Move) Locate(cfg *config.Config, route string) error {
	if !slices.ContainsFunc(cfg.Routes, func(r config.Route) bool { return r.Name == route && r.Publishes() }) {
		return problem.New(problem.Invalid,
			"route %s reads no Kafka partition; to pass a refused message, give it a dead_letter topic", route)
	}
	links := slices.DeleteFunc(cfg.Links([]string{m.Topic}), func(l config.Link) bool {
		return l.Route.Name != route || l.KafkaTopic == "" || m.Topic != "" && l.KafkaTopic != m.Topic
	})
	switch {
	case len(links) == 1:
		m.Topic, m.Group = links[0].KafkaTopic, links[0].Group
		return nil
	case m.Topic == "":
		return problem.New(problem.Invalid, "route %s reads several topics; name one with --topic", route)
	default:
		return problem.New(problem.Invalid, "route %s does not read topic %q", route, m.Topic)
	}
}

// Needed reports false if the partition is already at or past the target, as after a skip that has been done.
func (m Move) Needed() bool { return m.To > m.From || m.To < m.From && m.cutBack || m.marked }

// ErrNotTaken reports an order that the running bridge did not act on.
var ErrNotTaken = problem.New(problem.Refused, "the running bridge did not take the order, so it was withdrawn: "+
	"it moves only a partition that is halted or held by a record").WithCure("see topicferry status")

// Open returns what Plan and Apply need. It looks for no credentials of Pub/Sub's.
func Open(cfg *config.Config, log *zap.Logger) (*env.Env, error) {
	return env.Open(cfg, log, env.Kafka(), env.State())
}

// Plan completes a move that has its group, topic, partition and target. It changes nothing.
// A move that makes no sense is a problem of kind Invalid.
func Plan(ctx context.Context, e *env.Env, m Move) (Move, error) {
	topic, err := kafka.DescribeTopic(ctx, e.Kafka, m.Topic)
	if err != nil {
		return m, fmt.Errorf("describe topic %s: %w", m.Topic, err)
	}
	if m.Partition < 0 || int(m.Partition) >= len(topic.Partitions) {
		return m, problem.New(problem.Invalid, "%s has partitions 0 to %d, not %d", m.Topic, len(topic.Partitions)-1, m.Partition)
	}
	extent := kafka.Extents(ctx, e.Kafka, map[string]int{m.Topic: len(topic.Partitions)})[m.Topic][m.Partition]
	if extent.Err != nil {
		return m, fmt.Errorf("list the offsets of %s/%d: %w", m.Topic, m.Partition, extent.Err)
	}
	start, end := extent.Start, extent.HighWatermark
	committed, err := m.committed(ctx, e)
	// Going back makes sense only after a cut. A bridge that has just halted at one says so in its next commit.
	goesBack := m.To < committed.Offset && committed.Offset <= end
	if err == nil && goesBack && committed.Note.CutBackTo == nil && retry.Sleep(ctx, 2*group.CommitInterval) {
		committed, err = m.committed(ctx, e)
	}
	if err != nil {
		return m, err
	}
	topicID := state.TopicID(topic.ID)
	m.From, m.note = -1, note.Note{TopicID: topicID, Partitions: committed.Note.Partitions, Terms: committed.Note.Terms}
	if committed.In(topicID) {
		m.From, m.note = committed.Offset, committed.Note.Under(topicID)
	}
	m.marked = m.note.CutBackTo != nil
	m.cutBack = m.From > end || m.marked
	m.note = m.note.Skipped(m.From, m.To)
	if m.Needed() && (m.To < start || m.To > end) || m.To < 0 {
		return m, problem.New(problem.Invalid, "--to must be from %d, where %s/%d starts, to %d, where it ends", start, m.Topic, m.Partition, end)
	}
	m.GivenUp = max(0, m.To-max(m.From, start))
	return m, nil
}

func (m Move) committed(ctx context.Context, e *env.Env) (note.Committed, error) {
	offsets, err := kafka.TopicCommits(ctx, e.Kafka, m.Group, m.Topic, m.Partition+1)
	return note.Find(offsets, m.Topic, m.Partition), err
}

// Apply commits the new position if no replica reads the topic.
// Otherwise it leaves an order in the state topic and waits, until ctx ends, for it to be obeyed.
func Apply(ctx context.Context, e *env.Env, m Move) error {
	revise := func(commits kadm.OffsetResponses) (offsets kadm.Offsets) {
		// A bridge may have gone past the target since the plan.
		if now := note.Find(commits, m.Topic, m.Partition); !m.doneAt(now) {
			offsets.Add(kadm.Offset{Topic: m.Topic, Partition: m.Partition, At: m.To, LeaderEpoch: -1, Metadata: m.note.Metadata()})
		}
		return offsets
	}
	err := e.Amend(ctx, m.Group, group.Amendment{Topics: []string{m.Topic}, Revise: revise})
	if !errors.Is(err, group.ErrRead) {
		return err
	}

	name := state.PartitionName(m.Group, m.Topic, m.Partition)
	order := map[string]state.Skip{name: {TopicID: m.note.TopicID, From: m.From, To: m.To, Time: time.Now().UTC()}}
	if err := state.Skips.PutCreating(ctx, e.State, order); errors.Is(err, state.ErrUnusable) || retry.FinalKafka(err) && env.Explain(err) == nil {
		return fmt.Errorf("%w; without the state topic, stop the bridge and skip again", err)
	} else if err != nil {
		return err
	}
	for retry.Sleep(ctx, 200*time.Millisecond) {
		if now, err := m.committed(ctx, e); err == nil && m.doneAt(now) {
			return nil
		}
	}
	withdrawing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if err := state.Skips.Put(withdrawing, e.State, map[string]state.Skip{name: {}}); err != nil {
		return fmt.Errorf("the bridge has not taken the order, and it could not be withdrawn: %w", err)
	}
	return ErrNotTaken
}

func (m Move) doneAt(now note.Committed) bool {
	return now.In(m.note.TopicID) && now.Note.CutBackTo == nil && now.Offset >= m.To && (now.Offset != m.From || m.marked)
}
