package cutover

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/filter"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/state"
)

// A move is one subscription's cutover.
type move struct {
	Subscription
	target handover.Target
	// entry is the stored one, as this run last read or wrote it.
	entry  state.Handover
	topics []*topic

	ordered        bool
	filter         filter.Filter
	hasFilter      bool
	topicRetention time.Duration
	// refusesTombstones says that the Pub/Sub topic's schema does. It is looked up only if a route drops them.
	refusesTombstones bool
	// horizon is a publish time. Every unconsumed message from before it is among the needs.
	horizon time.Time
	// inTransit is the publish time of the oldest message that the bridge has yet to copy to Kafka, or zero.
	inTransit time.Time
	// bridgeLags says that a running bridge may have published records that are not among the needs.
	bridgeLags bool
	needs      *needs
	// rehearsal is the one that the real subscription follows.
	rehearsal *rehearsal
	// interrupted says that an earlier run did not finish, and snapshotDue that this one has yet to take its snapshot.
	interrupted, snapshotDue bool
}

func (m *move) short() string { return pubsub.ShortName(m.Name) }

func (m *move) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(m.Notes, note) {
		m.Notes = append(m.Notes, note)
	}
}

func unfinished(moves []*move) []*move { return without(moves, None) }

func unpositioned(moves []*move) []*move { return without(moves, None, Finish) }

func without(moves []*move, methods ...Method) []*move {
	return slices.DeleteFunc(slices.Clone(moves), func(m *move) bool { return slices.Contains(methods, m.Method) })
}

func entriesOf(moves ...*move) handover.Entries {
	entries := handover.Entries{}
	for _, m := range moves {
		entries[m.Name] = m.entry
	}
	return entries
}

// plan checks and rehearses every subscription, and changes none.
func (r *run) plan(ctx context.Context) ([]*move, error) {
	moves, err := r.load(ctx)
	if err != nil || len(unfinished(moves)) == 0 {
		return moves, err
	}
	if err := r.locate(ctx, unfinished(moves)); err != nil {
		return nil, err
	}
	open := unpositioned(moves)
	if len(open) == 0 {
		return moves, nil
	}
	if err := each(ctx, open, r.inspect); err != nil {
		return nil, err
	}
	// A failure does not matter, since what a killed run has left also expires by itself.
	_, _ = scratch.Sweep(ctx, r.client.PubSub, r.client.Config.PubSub.Project)
	r.began, err = r.readClock(ctx, open[0])
	if err != nil {
		return nil, err
	}
	// The order matters, because records keep moving. One that a step misses
	// is either published after the horizon, or found by the next step.
	for _, step := range []func(context.Context, *move) error{r.findHorizon, r.awaitBridge, r.listNeeds, r.rehearse} {
		if err := each(ctx, open, step); err != nil {
			return nil, err
		}
	}
	return moves, r.checkMissing(open)
}

func (r *run) load(ctx context.Context) ([]*move, error) {
	targets, err := r.client.Resolve(ctx, r.Group, r.Routes)
	if err != nil {
		return nil, err
	}
	entries, err := r.client.Read(ctx, targets)
	if errors.Is(err, state.ErrUnusable) {
		return nil, refuse("run topicferry apply, and give this Kafka user READ and WRITE on it", "%v", err)
	} else if err != nil {
		return nil, err
	}
	var moves []*move
	for _, target := range targets {
		entry := entries[target.Name()]
		m := &move{target: target, entry: entry, interrupted: entry.Phase == state.CuttingOver, Subscription: Subscription{Name: target.Name(), Phase: entry.Phase}}
		switch {
		case entry.Phase != state.OnKafka && entry.Group != r.Group:
			return nil, refuse("give each group a subscription of its own", "%s is %s for group %s", m.short(), entry.Phase, entry.Group)
		case entry.Phase == state.RollingBack:
			return nil, refuse("repeat topicferry rollback first", "a rollback of %s has not finished", m.short())
		case entry.Phase == state.OnPubSub:
			m.adopt(None)
		default:
			m.SwitchesOn, _ = handover.SwitchedOn(target.Configured)
		}
		moves = append(moves, m)
	}
	return moves, nil
}

// adopt takes over the outcome of an earlier run.
func (m *move) adopt(method Method) {
	m.Method, m.Topics, m.Snapshot, m.Repeats = method, m.entry.Topics, m.entry.Snapshot, m.entry.Repeats
}

// locate reads where the idle group stands.
func (r *run) locate(ctx context.Context, moves []*move) error {
	offsets, err := r.idleOffsets(ctx)
	if err != nil {
		return err
	}
	return each(ctx, moves, func(ctx context.Context, m *move) error {
		for _, link := range m.target.Links {
			t, err := r.locateIn(ctx, m, link, offsets)
			if err != nil {
				return err
			}
			m.topics, m.Topics = append(m.topics, t), append(m.Topics, t.stored())
		}
		if m.interrupted && m.entry.Positioned && reflect.DeepEqual(m.Topics, m.entry.Topics) {
			return r.resume(ctx, m)
		}
		return nil
	})
}

// resume keeps the position that an interrupted run has set, if the subscription is still the same one.
func (r *run) resume(ctx context.Context, m *move) error {
	live, err := r.client.Describe(ctx, m.Name)
	switch {
	case status.Code(err) == codes.NotFound: // inspect refuses it later.
	case err != nil:
		return err
	case handover.Replaced(live, m.entry):
		m.notef("it has lost its label %s, as if it was made again, so it is positioned anew; what a subscriber has acked meanwhile repeats", handover.LabelKey)
	default:
		m.adopt(Finish)
	}
	return nil
}

// inspect reads the settings that the subscription and its topic really have.
func (r *run) inspect(ctx context.Context, m *move) error {
	topicName := m.target.Configured.GetTopic()
	sub, err := r.client.Describe(ctx, m.Name)
	switch {
	case status.Code(err) == codes.NotFound:
		return refuse("run topicferry apply", "%s does not exist", m.Name)
	case err != nil:
		return err
	case sub.GetTopic() != topicName || sub.GetDetached():
		return refuse("topicferry plan says how to mend that", "%s is not attached to %s", m.Name, topicName)
	}
	m.hasFilter = sub.GetFilter() != ""
	m.filter, err = filter.Parse(sub.GetFilter())
	if err != nil {
		// The filter is Pub/Sub's and not the operator's input, so the problem's kind is not passed on.
		return fmt.Errorf("read the filter of %s: %s", m.Name, err.Error())
	}
	described, err := r.client.Topics.GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: topicName})
	if err != nil {
		return fmt.Errorf("describe %s: %w", topicName, err)
	}
	m.ordered, m.topicRetention = sub.GetEnableMessageOrdering(), described.GetMessageRetentionDuration().AsDuration()
	dropsTombstones := func(link handover.Link) bool { return link.Route.Schema.Tombstones == config.TombstonesDrop }
	if slices.ContainsFunc(m.target.Links, dropsTombstones) {
		m.refusesTombstones, err = schema.RefusesTombstones(ctx, r.client.PubSub, described)
		if err != nil {
			return err
		}
	}
	if !m.ordered && m.target.Configured.GetEnableMessageOrdering() {
		m.notef("it was made without message ordering, so the subscriber gets a key's records in any order")
	}
	return nil
}

func (r *run) checkMissing(moves []*move) error {
	var missing int64
	var where []string
	for _, m := range moves {
		missing += m.Missing
		if m.Missing > 0 {
			where = append(where, fmt.Sprintf("%d for %s, such as %s", m.Missing, m.short(), strings.Join(m.rehearsal.examples(), ", ")))
		}
	}
	if missing <= r.AcceptMissing {
		return nil
	}
	return refuse(fmt.Sprintf("let the group consume them in Kafka, redrive them if they are dead letters, or give them up with --accept-missing %d", missing),
		"group %s still needs records that are not in Pub/Sub and will not arrive: %s", r.Group, strings.Join(where, ", and "))
}
