package group

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
)

// Offset is a position to commit.
type Offset struct {
	fetch.Partition
	fetch.Position
	Metadata string
}

// CommitInterval is the time between two commits of a running bridge.
const CommitInterval = time.Second

// maxCommitBytes keeps a commit well under 1 MiB, since the broker stores it as one batch of at most that size.
const maxCommitBytes = 512 << 10

// Commit commits what collect returns, and returns an error for each topic of which any partition failed.
// The generation is read first, so the coordinator refuses the commit if any of those partitions has changed hands since.
func (m *Member) Commit(ctx context.Context, collect func() []Offset) (failed map[string]error) {
	seat := m.seat.Load()
	failed = map[string]error{}
	for offsets := collect(); len(offsets) > 0; {
		count := 0
		for size := 0; count < len(offsets) && size < maxCommitBytes; count++ {
			const overhead = 64
			size += len(m.config.Group) + len(offsets[count].Topic) + len(offsets[count].Metadata) + overhead
		}
		codes, err := m.commit(ctx, seat, offsets[:count])
		for _, o := range offsets[:count] {
			if refusal := cmp.Or(err, m.refusalOf(o, codes)); refusal != nil {
				failed[o.Topic] = refusal
			}
		}
		offsets = offsets[count:]
	}
	return failed
}

// refusalOf finds a partition in an answer, which has either its topic's name or its ID.
func (m *Member) refusalOf(o Offset, codes map[fetch.Partition]int16) error {
	for _, id := range []fetch.Partition{{Topic: o.Topic, Number: o.Number}, {TopicID: o.TopicID, Number: o.Number}} {
		if code, answered := codes[id]; answered {
			return m.coordinator.check(code)
		}
	}
	return kafka.ErrUnanswered
}

func (m *Member) commit(ctx context.Context, seat *seat, offsets []Offset) (codes map[fetch.Partition]int16, err error) {
	if seat.generation < 0 {
		return nil, kerr.UnknownMemberID // it would pass as an administrator's commit
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.InstanceID = m.config.Group, m.instanceID()
	request.MemberID, request.Generation = seat.memberID, seat.generation
	topics := map[string]int{}
	for _, o := range offsets {
		at, seen := topics[o.Topic]
		if !seen {
			at, topics[o.Topic] = len(request.Topics), len(request.Topics)
			request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: o.Topic, TopicID: o.TopicID})
		}
		request.Topics[at].Partitions = append(request.Topics[at].Partitions,
			kmsg.OffsetCommitRequestTopicPartition{Partition: o.Number, Offset: o.Offset, LeaderEpoch: o.Epoch, Metadata: &o.Metadata})
	}
	response, err := request.RequestWith(ctx, m.coordinator)
	if err != nil {
		return nil, err
	}
	codes = make(map[fetch.Partition]int16, len(offsets))
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			codes[fetch.Partition{Topic: topic.Topic, TopicID: topic.TopicID, Number: partition.Partition}] = partition.ErrorCode
		}
	}
	return codes, nil
}
