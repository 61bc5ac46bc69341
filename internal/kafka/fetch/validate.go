package fetch

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/lists"
)

// longPause is less than it takes to delete a topic, create it and fill it again.
const longPause = 250 * time.Millisecond

// A validation says when a slot's position may be in another log, and checks that for several slots at once.
// The error of run is that of the request. A slot that does not pass is failed by run itself.
type validation struct {
	applies func(*slot) bool
	run     func(context.Context, []*slot, []replica) error
}

// validate leaves out the slots whose positions may be in a log that is gone. A broker would answer for those all the same.
func (l *loop) validate(ctx context.Context, slots []*slot) ([]*slot, error) {
	now, byName := time.Now(), l.fetcher.byName.Load()
	for _, t := range []validation{
		{func(s *slot) bool { return byName && s.hasID() && s.interrupted(now) }, l.compareIDs},
		{func(s *slot) bool { return s.anchored() && s.interrupted(now) }, l.compareAnchors},
		{(*slot).inOtherEpoch, l.compareEpochs},
	} {
		var doubted map[int32][]*slot // by leader
		for _, s := range slots {
			if t.applies(s) {
				if doubted == nil {
					doubted = map[int32][]*slot{}
				}
				doubted[s.leader.Broker] = append(doubted[s.leader.Broker], s)
			}
		}
		if len(doubted) == 0 {
			continue
		}
		for _, group := range doubted {
			if err := l.putToLeader(ctx, t, group); err != nil {
				return slots, err
			}
		}
		slots = slices.DeleteFunc(slots, func(s *slot) bool { return s.notBefore.After(now) })
	}
	return slots, nil
}

// putToLeader runs a validation for slots that have the same leader. Only the loop's own broker can fail the loop.
func (l *loop) putToLeader(ctx context.Context, t validation, slots []*slot) error {
	replicas := lists.Map(slots, l.replica)
	if slots[0].follower == nil {
		return t.run(ctx, slots, replicas)
	}
	ctx, cancel := context.WithTimeout(ctx, leaderTimeout)
	defer cancel()
	if err := t.run(ctx, slots, replicas); err != nil {
		for _, s := range slots {
			l.leave(s)
		}
	}
	return nil
}

func (s *slot) interrupted(now time.Time) bool {
	return !s.identityKnown || now.Sub(s.heard) > longPause
}

func (s *slot) anchored() bool { return !s.hasID() && s.demand.Anchor != Anchor{} }

// inOtherEpoch reports a position that this leader has not confirmed to be in its log.
// One check is enough: each fetch names the leader's epoch, so a later leader refuses it. The end of a page that it has just sent needs none.
func (s *slot) inOtherEpoch() bool {
	from := s.demand.From
	return !s.ahead && from.Epoch >= 0 && s.leader.Epoch >= 0 && from.Epoch != s.leader.Epoch && !s.leadsUpTo(from)
}

// compareIDs is for Kafka 2.8 and 3.0, which give topics IDs but fetch by name. The topic's watcher deals with a new one.
func (l *loop) compareIDs(ctx context.Context, slots []*slot, replicas []replica) error {
	metadata, err := kafka.DescribeTopics(ctx, replicas[0].broker(), slices.Collect(maps.Keys(byTopic(replicas)))...)
	if err != nil {
		return err
	}
	for _, s := range slots {
		if topic := metadata.Topics[s.Topic]; topic.Err != nil || int(s.Number) >= len(topic.Partitions) {
			l.fail(s, kerr.UnknownTopicOrPartition)
		} else if topic.ID != s.TopicID && topic.ID != [16]byte{} {
			l.fail(s, kerr.UnknownTopicID)
		}
	}
	return nil
}

// compareAnchors costs a batch for each slot. After a mere pause, which a backlog has before
// every fetch, it is enough that the log begins with the same offset and timestamp as before.
func (l *loop) compareAnchors(ctx context.Context, slots []*slot, replicas []replica) error {
	firsts, err := listOffsets(ctx, replicas, 0)
	for i, first := range firsts {
		s := slots[i]
		if first.err == nil && (!s.identityKnown || first.value != s.first || first.value.Millis <= 0) {
			first.err = l.checkAnchor(ctx, s)
		}
		if first.err != nil {
			l.fail(s, first.err)
		} else {
			s.first, s.identityKnown = first.value, true
		}
	}
	return err
}

func (l *loop) checkAnchor(ctx context.Context, s *slot) error {
	if !s.anchored() {
		return nil
	}
	r := l.replica(s)
	if verdict, err := r.check(ctx, s.demand.Anchor); verdict != Replaced {
		return err
	}
	start, end, err := r.bounds(ctx)
	if err != nil {
		return err
	}
	return &ReplacedError{Start: start, End: end}
}

// compareEpochs validates positions as Kafka's own consumer does (KIP-320). A fetch does that itself only from Kafka 2.7 on.
func (l *loop) compareEpochs(ctx context.Context, slots []*slot, replicas []replica) error {
	epochs := make([]int32, len(slots))
	for i, s := range slots {
		epochs[i] = s.demand.From.Epoch
	}
	ends, err := endsOfEpochs(ctx, replicas, epochs)
	for i, end := range ends {
		switch s, from := slots[i], slots[i].demand.From; {
		case end.err != nil:
			l.fail(s, end.err)
		case from.Epoch > s.leader.Epoch:
			l.fail(s, replicas[i].outdated(from.Epoch))
		case end.value == noPosition:
			s.validated = from
		case end.value.Epoch == from.Epoch && end.value.Offset >= from.Offset:
			s.validated = end.value
		default:
			l.fail(s, l.explainDivergence(ctx, s, end.value))
		}
	}
	return err
}
