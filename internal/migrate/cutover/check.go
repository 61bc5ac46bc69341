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
	"github.com/twmb/franz-go/pkg/kadm"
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
	entry  state.Handover // as this run last read or wrote it
	topics []*topic

	live      *pubsubpb.Subscription
	filter    filter.Filter
	retention time.Duration // the topic's
	// refusesTombstones says that the Pub/Sub topic's schema does. It is looked up only if a route drops them.
	refusesTombstones bool
	// began is a moment before Kafka was first read, by Pub/Sub's clock, and beganHere the same by ours.
	began, beganHere time.Time
	wide             bool // an attempt did not go back far enough

	// The rest is of one attempt. from is a guess at the earliest publish time that matters, and inTransit is that
	// of the oldest message that the bridge has yet to copy to Kafka. letters are the records that Pub/Sub has refused,
	// and refused the publish times of the messages that Kafka has.
	from, inTransit time.Time
	letters         []place
	refused         []time.Time
	ledger          *ledger
	tally           tally
	follower        *follower
	scratch         *scratch.Subscription
	witness         *scratch.Reader
}

func (m *move) short() string { return pubsub.ShortName(m.Name) }

func (m *move) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(m.Notes, note) {
		m.Notes = append(m.Notes, note)
	}
}

// adopt takes over the outcome of an earlier run.
func (m *move) adopt(method Method) {
	m.Method, m.Topics, m.Snapshot, m.Repeats = method, m.entry.Topics, m.entry.Snapshot, m.entry.Repeats
}

// check finds out what there is to do, and whether it can be done. It changes nothing.
func (r *run) check(ctx context.Context) error {
	offsets, err := r.readGroup(ctx)
	if err != nil {
		return err
	}
	if err := r.checkGroup(ctx, offsets); err != nil || len(r.open) == 0 {
		return err
	}
	// A failure does not matter, since what a killed run has left also expires by itself.
	_, _ = scratch.Sweep(ctx, r.client.PubSub, r.client.Config.PubSub.Project)
	err = steps(each(r.open, func(ctx context.Context, m *move) error { return r.locate(ctx, m, offsets) }), each(r.open, r.inspect))(ctx)
	r.followed = slices.DeleteFunc(slices.Clone(r.open), func(m *move) bool { return m.Method == Finish })
	return err
}

func (r *run) load(ctx context.Context) error {
	targets, err := r.client.Resolve(ctx, r.Group, r.Routes)
	if err != nil {
		return err
	}
	entries, err := r.client.Read(ctx, targets)
	if errors.Is(err, state.ErrUnusable) {
		return refuse("run topicferry apply, and give this Kafka user READ and WRITE on it", "%v", err)
	} else if err != nil {
		return err
	}
	for _, target := range targets {
		entry := entries[target.Name()]
		m := &move{target: target, entry: entry, Subscription: Subscription{Name: target.Name(), Phase: entry.Phase}}
		switch {
		case entry.Phase != state.OnKafka && entry.Group != r.Group:
			return refuse("give each group a subscription of its own", "%s is %s for group %s", m.short(), entry.Phase, entry.Group)
		case entry.Phase == state.RollingBack:
			return refuse("repeat topicferry rollback first", "a rollback of %s has not finished", m.short())
		case entry.Phase == state.OnPubSub:
			m.adopt(None)
		default:
			m.SwitchesOn, _ = handover.SwitchedOn(target.Configured)
			r.open = append(r.open, m)
		}
		r.all = append(r.all, m)
	}
	return nil
}

// checkGroup refuses a group that would end up on both sides, or with a part of its work on neither.
func (r *run) checkGroup(ctx context.Context, offsets kadm.OffsetResponses) error {
	back := len(r.members) > 0 && len(r.open)+len(r.Routes) == 0 && !r.Partial
	for _, m := range r.all {
		if m.Method == None && (back || slices.ContainsFunc(m.Topics, func(t state.HandoverTopic) bool { return t.PassedBy(offsets) })) {
			return refuse("stop its Kafka consumers; then delete its offsets to stay on Pub/Sub, or run topicferry rollback",
				"group %s is on Pub/Sub, and has been back in Kafka since, so records may be handled twice", r.Group)
		}
	}
	if len(r.open) == 0 {
		return nil
	}
	reads, err := r.client.Reads(ctx, r.Group, offsets)
	switch {
	case err != nil:
		return err
	case len(reads.Outside) > 0 && !r.Partial:
		return refuse("list the group under a route of each, or add --partial and keep reading them from Kafka",
			"group %s also reads topics for which the config gives it no subscription: %s", r.Group, strings.Join(reads.Outside, ", "))
	case !reads.Commits && !r.Stopped:
		return refuse("stop it, and say so with --stopped; the subscriber then starts at the beginning of the log",
			"group %s has no offsets in its topics, as with Spark or a share group, so nothing shows whether it has stopped", r.Group)
	case !reads.Joins && !r.Stopped:
		return refuse("stop it, and say so with --stopped",
			"group %s commits without joining, as with Flink or assign(), so nothing shows whether it has stopped", r.Group)
	}
	return nil
}

// inspect reads the settings that the subscription and its topic really have, and tries those that are to come.
func (r *run) inspect(ctx context.Context, m *move) (err error) {
	topicName := m.target.Configured.GetTopic()
	m.live, err = r.client.Describe(ctx, m.Name)
	switch {
	case status.Code(err) == codes.NotFound:
		return refuse("run topicferry apply", "%s does not exist", m.Name)
	case err != nil:
		return err
	case m.live.GetTopic() != topicName || m.live.GetDetached():
		return refuse("topicferry plan says how to mend that", "%s is not attached to %s", m.Name, topicName)
	case !m.live.GetEnableMessageOrdering() && m.target.Configured.GetEnableMessageOrdering():
		m.notef("it was made without message ordering, so the subscriber gets a key's records in any order")
	}
	if m.entry.Phase == state.CuttingOver && m.entry.Positioned {
		if len(r.members) == 0 && reflect.DeepEqual(m.Topics, m.entry.Topics) && !handover.Replaced(m.live, m.entry) {
			m.adopt(Finish)
			return nil
		}
		m.notef("it or the group has changed since the interrupted cutover, so it is positioned anew; what a subscriber has acked meanwhile repeats")
	}
	m.filter, err = filter.Parse(m.live.GetFilter())
	if err != nil {
		// The filter is Pub/Sub's and not the operator's input, so the problem's kind is not passed on.
		return fmt.Errorf("read the filter of %s: %s", m.Name, err.Error())
	}
	described, err := r.client.Topics.GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: topicName})
	if err != nil {
		return fmt.Errorf("describe %s: %w", topicName, err)
	}
	m.retention = described.GetMessageRetentionDuration().AsDuration()
	if slices.ContainsFunc(m.target.Links, func(link handover.Link) bool { return link.Route.Schema.Tombstones == config.TombstonesDrop }) {
		m.refusesTombstones, err = schema.RefusesTombstones(ctx, r.client.PubSub, described)
		if err != nil {
			return err
		}
	}
	m.beganHere = time.Now()
	m.began, err = r.client.TryDelivery(ctx, m.target, r.scratchOptions(m))
	return err
}

func (r *run) scratchOptions(m *move) scratch.Options {
	project := r.client.Config.PubSub.Project
	return scratch.Options{Project: project, Topic: m.live.GetTopic(), Filter: m.live.GetFilter(), Owner: scratchOwner, Retention: pubsub.SnapshotLife}
}
