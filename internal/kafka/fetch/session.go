package fetch

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A session is a fetch session (KIP-227): after the first request, only changes are sent.
// That keeps a thousand quiet partitions from taxing a busy one.
type session struct {
	id, epoch int32
	// members are the partitions of the last request, but for the quiet ones.
	members []*slot
	// spoiled says that one of them is.
	spoiled bool
}

func (s *session) reset() {
	s.epoch, s.spoiled = 0, false
	for _, member := range s.members {
		member.entry.spoiled = false
	}
}

// spoil has a member left out of the next request. When it is back, the broker answers for it as for a new one.
func (s *session) spoil(slot *slot) {
	if slot.entry.known {
		slot.entry.spoiled, s.spoiled = true, true
	}
}

// conflictsWith reports a member whose partition has a new slot. One request cannot both forget and add it.
func (s *session) conflictsWith(a *assignment) bool {
	return slices.ContainsFunc(s.members, func(member *slot) bool {
		current := a.named[Partition{Topic: member.Topic, Number: member.Number}]
		return current != nil && current != member
	})
}

func (s *session) advance(response *kmsg.FetchResponse) {
	s.id = response.SessionID
	switch {
	case s.id == 0: // the broker keeps no session for us
		s.epoch = 0
	case s.epoch == math.MaxInt32:
		s.epoch = 1
	default:
		s.epoch++
	}
}

// fill makes a request ask for just these slots.
func (s *session) fill(request *kmsg.FetchRequest, slots []*slot) {
	request.SessionID, request.SessionEpoch, s.spoiled = s.id, s.epoch, false
	for _, member := range s.members {
		member.entry = entry{from: member.entry.from, known: s.epoch != 0}
	}
	for _, slot := range slots {
		// One that is behind is sent again for the sake of its limit.
		if e := slot.entry; !e.known || e.from != slot.demand.From || slot.behind() {
			slot.addTo(request)
		}
		slot.entry = entry{from: slot.demand.From, known: true, kept: true}
	}
	for _, member := range s.members {
		if e := &member.entry; e.known && !e.kept {
			e.known = false
			request.ForgottenTopics = append(request.ForgottenTopics,
				kmsg.FetchRequestForgottenTopic{Topic: member.Topic, TopicID: member.TopicID, Partitions: []int32{member.Number}})
		}
	}
	s.members = append(s.members[:0], slots...)
}

// An entry is what a session has of a slot.
type entry struct {
	from Position
	// known says that the broker remembers it, and kept that it is in the request being made.
	known, kept    bool
	spoiled, quiet bool
}

func (s *slot) addTo(request *kmsg.FetchRequest) {
	from := s.demand.From
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.CurrentLeaderEpoch, p.FetchOffset, p.PartitionMaxBytes = s.Number, s.leader.Epoch, from.Offset, int32(s.limit())
	if from != s.distrusted {
		p.LastFetchedEpoch = from.Epoch
	}
	s.append(request, p)
}

func (s *slot) append(request *kmsg.FetchRequest, p kmsg.FetchRequestTopicPartition) {
	if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != s.Topic || request.Topics[n-1].TopicID != s.TopicID {
		request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: s.Topic, TopicID: s.TopicID})
	}
	topic := &request.Topics[len(request.Topics)-1]
	topic.Partitions = append(topic.Partitions, p)
}
