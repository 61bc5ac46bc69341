package fetch

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// scoutRound is how old the leader's word on a partition that is read from a follower may be.
	scoutRound = 2 * time.Second
	// idleRounds pass before a leader that has named no follower is asked again.
	idleRounds = 15
	// leaseRounds come to five minutes, for which Kafka's own consumer keeps a follower.
	leaseRounds = 150
	// leaderTimeout is how long a leader may take over a question that is put for a follower's sake.
	leaderTimeout = 3 * time.Second
)

func (f *Fetcher) rounds(n int) time.Duration { return time.Duration(n) * f.round }

// scout keeps asking the leaders which replica a client in our rack should read from (KIP-392).
// The answer also has the leader's own offsets, which show up a follower that has fallen behind.
func (f *Fetcher) scout() {
	for logged := -1; retry.Sleep(f.ctx, f.round); {
		due := f.dueForScout(time.Now())
		var asking sync.WaitGroup
		for _, slots := range due {
			asking.Go(func() { f.scoutLeader(slots) })
		}
		asking.Wait()
		if followed, all := f.countFollowed(); len(due) > 0 && followed != logged {
			logged = followed
			f.dialer.Log().Info("partitions read from a follower", zap.String("rack", f.dialer.Rack()), zap.Int("count", followed), zap.Int("of", all))
		}
	}
}

// dueForScout returns a list of slots for each request. A partition leaves its leader only once that has served its position.
func (f *Fetcher) dueForScout(now time.Time) (due [][]*slot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, t := range f.clientSets {
		byLeader := map[int32][]*slot{}
		for _, state := range t.readers {
			if s := state.slot; s != nil && (s.follower != nil || s.sound.Load() && !now.Before(state.scoutAt)) {
				byLeader[s.leader.Broker] = append(byLeader[s.leader.Broker], s)
			}
		}
		for _, slots := range byLeader {
			due = append(due, slots)
		}
	}
	return due
}

func (f *Fetcher) countFollowed() (followed, all int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, t := range f.clientSets {
		all += len(t.readers)
		for _, state := range t.readers {
			if state.slot != nil && state.slot.follower != nil {
				followed++
			}
		}
	}
	return followed, all
}

// scoutLeader asks one leader. If it does not answer, its partitions return to it, so that their readers hear why.
func (f *Fetcher) scoutLeader(slots []*slot) {
	slices.SortFunc(slots, func(a, b *slot) int { return strings.Compare(a.Topic, b.Topic) })
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.SessionEpoch, request.MaxBytes, request.Rack = 1, -1, 1, f.dialer.Rack()
	ids, demands := make([][16]byte, len(slots)), make([]Demand, len(slots))
	for i, s := range slots {
		ids[i], demands[i] = s.TopicID, s.reader.Demand()
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.FetchOffset, p.PartitionMaxBytes = s.Number, s.leader.Epoch, demands[i].From.Offset, 1
		s.append(request, p)
	}
	ctx, cancel := context.WithTimeout(f.ctx, leaderTimeout)
	defer cancel()
	client, answers := slots[0].state.set.scout, map[Partition]*kmsg.FetchResponseTopicPartition{}
	raw, err := client.Broker(int(slots[0].leader.Broker)).Request(ctx, topology.Addressed(request, ids...))
	if err != nil {
		client.ForceMetadataRefresh()
	} else {
		for _, topic := range raw.(*kmsg.FetchResponse).Topics {
			for i, answer := range topic.Partitions {
				answers[Partition{Topic: topic.Topic, TopicID: topic.TopicID, Number: answer.Partition}] = &topic.Partitions[i]
			}
		}
	}
	for i, s := range slots {
		answer := answers[Partition{TopicID: s.TopicID, Number: s.Number}]
		if answer == nil {
			answer = answers[Partition{Topic: s.Topic, Number: s.Number}]
		}
		f.heed(s, demands[i], answer)
	}
}

// heed acts on what a leader has said of a partition, which is nil if it has said nothing.
func (f *Fetcher) heed(s *slot, demand Demand, answer *kmsg.FetchResponseTopicPartition) {
	named, leaders, lags := int32(-1), ends{}, false
	if answer != nil && answer.ErrorCode == 0 {
		named, leaders = answer.PreferredReadReplica, endsOf(answer)
		if s.follower != nil {
			var news bool
			news, lags = s.follower.compare(leaders, demand)
			if page := (&Page{From: noPosition, Position: noPosition, slot: s}); news && s.follower.correct(page) {
				s.reader.Receive(page)
			}
		}
	}
	if named == s.leader.Broker {
		named = -1
	}
	if s.follower != nil && (named < 0 || lags) {
		f.returnToLeader(s)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch state, now := s.state, time.Now(); {
	case state.slot != s || f.ctx.Err() != nil:
	case named < 0:
		state.scoutAt = now.Add(f.rounds(idleRounds))
	case s.follower != nil && now.Sub(s.follower.since) < f.rounds(leaseRounds):
		// Of two followers in one rack, a leader names now one and now the other.
	case named == s.source:
		s.follower.since, state.returns = now, 0
	default:
		next := newSlot(state, s.leader, named)
		next.follower = newFollower(leaders, now)
		f.seat(state, next)
		f.announce()
	}
}
