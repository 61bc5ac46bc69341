package group

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	protocolType = "consumer"
	// quietOutage is how long joining can fail unreported. A new cluster needs a moment to make its offsets topic.
	quietOutage = 5 * time.Second
	// quietRounds is how many rebalances in a row can leave partitions out before that is reported.
	quietRounds = 5
)

var (
	rejoining = retry.Policy{Initial: 100 * time.Millisecond, Max: 3 * time.Second}
	leaving   = retry.Policy{Initial: 50 * time.Millisecond, Max: 200 * time.Millisecond}
	// completing spaces the rebalances that a member starts because the last one left partitions out.
	completing = retry.Policy{Initial: 2 * time.Second, Max: time.Minute}
)

// ErrIncomplete reports a group whose leader keeps assigning other partitions than this member knows of.
var ErrIncomplete = errors.New("the group's leader sees other partitions than this replica, so some may be read by nobody")

// ErrUnstored reports a rebalance that the coordinator failed to write down. It keeps each as one record,
// in which every member names every topic, and does not say so when that is too large.
var ErrUnstored = errors.New("the coordinator cannot store the group's assignment (UNKNOWN_SERVER_ERROR), most likely because it is too large")

// keepJoined takes part in every rebalance until ctx ends.
func (m *Member) keepJoined(ctx context.Context) {
	for incomplete := 0; ; {
		outcome, joined := m.joinPatiently(ctx)
		if !joined {
			return
		}
		revoked := m.adopt(outcome.assignment)
		var again <-chan time.Time
		if outcome.complete {
			incomplete = 0
		} else {
			incomplete++
			again = time.After(completing.Delay(incomplete))
		}
		if incomplete > quietRounds {
			m.handler.Joined(ErrIncomplete)
		} else {
			m.handler.Joined(nil)
		}
		if !revoked { // otherwise the next round, at once, hands those partitions on
			m.awaitRebalance(ctx, again)
		}
	}
}

// adopt hands an assignment to the handler, and reports whether it takes any partition away.
func (m *Member) adopt(assignment Assignment) bool {
	revoked := Assignment{}
	for topic, numbers := range m.owned {
		for _, number := range numbers {
			if !slices.Contains(assignment[topic], number) {
				revoked[topic] = append(revoked[topic], number)
			}
		}
	}
	m.owned = assignment
	signal(m.leaseDue)
	m.handler.Assigned(assignment)
	if len(revoked) > 0 {
		m.handler.Revoked(revoked)
	}
	return len(revoked) > 0
}

func (m *Member) awaitRebalance(ctx context.Context, again <-chan time.Time) {
	for {
		select {
		case <-ctx.Done():
		case <-m.resubscribed:
		case <-again:
		case <-m.refused:
			// A heartbeat that crossed a join is refused as a matter of course.
			refusal := m.refusal.Load()
			if refusal.seat != m.seat.Load() {
				continue
			}
			m.heed(refusal.err)
		}
		return
	}
}

// heed gives up every partition if the coordinator's answer means that the group may have gone on without us.
// The seat goes first, so that nothing of theirs is committed under a later one.
func (m *Member) heed(err error) {
	if transient(err) || errors.Is(err, kerr.RebalanceInProgress) {
		return
	}
	next := &seat{memberID: m.seat.Load().memberID, generation: -1}
	// A fenced member keeps its ID. Without one, it would fence the other in turn.
	if errors.Is(err, kerr.UnknownMemberID) {
		next.memberID = ""
	}
	m.seat.Store(next)
	m.leasedUntil.Store(nil)
	m.owned = nil
	m.handler.Lost()
}

// An outcome is what a rebalance gave this member.
type outcome struct {
	assignment Assignment
	// complete says that every partition that the member knows of has an owner.
	complete bool
}

// joinPatiently reports false if ctx ends first.
func (m *Member) joinPatiently(ctx context.Context) (outcome, bool) {
	var failingSince time.Time
	for failures := 0; ctx.Err() == nil; {
		result, err := m.join(ctx)
		if err == nil || ctx.Err() != nil {
			return result, ctx.Err() == nil
		} else if errors.Is(err, kerr.MemberIDRequired) {
			continue
		}
		m.heed(err)
		if failures == 0 {
			failingSince = time.Now()
		}
		failures++
		passing := transient(err) && problem.As(err) == nil ||
			errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration)
		switch {
		case errors.Is(err, kerr.RebalanceInProgress):
			failures = 0
		case errors.Is(err, ErrUnstored) && len(m.owned) > 0: // without claims, the next round is smaller
			m.adopt(nil)
		case errors.Is(err, ErrUnstored), !passing || time.Since(failingSince) > quietOutage:
			m.handler.Joined(err)
		}
		retry.Sleep(ctx, rejoining.Delay(max(failures, 1)))
	}
	return outcome{}, false
}

// join makes one attempt at a rebalance.
func (m *Member) join(ctx context.Context) (outcome, error) {
	select {
	case <-m.resubscribed:
	default:
	}
	topics, before := *m.subscription.Load(), *m.seat.Load()
	claimed := Assignment{}
	for topic, numbers := range m.owned {
		if _, wanted := topics[topic]; wanted && len(numbers) > 0 {
			claimed[topic] = numbers
		}
	}
	m.owned = claimed

	request := kmsg.NewPtrJoinGroupRequest()
	request.Group, request.MemberID, request.InstanceID = m.config.Group, before.memberID, m.instanceID()
	request.SessionTimeoutMillis = int32(m.config.SessionTimeout.Milliseconds())
	request.RebalanceTimeoutMillis = int32(m.config.RebalanceTimeout.Milliseconds())
	request.ProtocolType = protocolType
	request.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: Protocol, Metadata: joinMetadata(topics, claimed, before.generation)}}
	joined, err := request.RequestWith(ctx, m.coordinator)
	if err != nil {
		return outcome{}, err
	}
	err = m.coordinator.check(joined.ErrorCode)
	if errors.Is(err, kerr.MemberIDRequired) {
		m.seat.Store(&seat{memberID: joined.MemberID, generation: -1})
	}
	if err != nil {
		return outcome{}, err
	}
	// A static member that misses a round is not expelled, and yet its partitions can have gone to others.
	if m.config.InstanceID != "" && len(claimed) > 0 && joined.Generation > before.generation+1 {
		m.heed(kerr.IllegalGeneration)
	}
	m.seat.Store(&seat{memberID: joined.MemberID, generation: joined.Generation})
	given, err := m.sync(ctx, joined, topics)
	if errors.Is(err, kerr.UnknownServerError) {
		return outcome{}, ErrUnstored
	} else if err != nil {
		return outcome{}, err
	}
	m.seat.Store(new(*m.seat.Load()))
	return outcomeOf(given, topics, before.generation < 0), nil
}

func (m *Member) sync(ctx context.Context, joined *kmsg.JoinGroupResponse, topics Subscription) (given kmsg.ConsumerMemberAssignment, err error) {
	request := kmsg.NewPtrSyncGroupRequest()
	request.Group, request.MemberID, request.InstanceID = m.config.Group, joined.MemberID, m.instanceID()
	request.Generation, request.ProtocolType, request.Protocol = joined.Generation, new(protocolType), new(Protocol)
	if joined.LeaderID == joined.MemberID && !joined.SkipAssignment {
		request.GroupAssignment, err = m.balance(ctx, joined.Members, topics)
		if err != nil {
			return given, err
		}
	}
	response, err := request.RequestWith(ctx, m.coordinator)
	if err != nil {
		return given, err
	}
	if err := m.coordinator.check(response.ErrorCode); err != nil || len(response.MemberAssignment) == 0 {
		return given, err
	}
	return given, given.ReadFrom(response.MemberAssignment)
}
