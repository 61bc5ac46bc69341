package fetch_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A run is so many records of one leader epoch. Compacted ones keep only their offsets.
type run struct {
	epoch     int32
	records   int
	compacted bool
}

// A log is one broker's copy of partition 0. Each record's value is EPOCH@OFFSET.
type log struct {
	leaderEpoch int32
	runs        []run
}

// A model answers for partition 0 as Kafka does after unclean elections, which kfake does not know.
// A broker goes on answering for its log until it is given another, as one does that is cut off from the controller.
type model struct {
	fixture *fixture
	mu      sync.Mutex
	logs    map[int32]log
}

func newModel(r *fixture, runs ...run) *model {
	m := &model{fixture: r, logs: map[int32]log{0: {leaderEpoch: 1, runs: runs}}}
	rig.Intercept(r.Cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		l := m.current()
		r.SleepControl(func() { time.Sleep(5 * time.Millisecond) }) // stands in for the long poll
		response, topic := request.ResponseKind().(*kmsg.FetchResponse), request.Topics[0]
		response.Topics = []kmsg.FetchResponseTopic{{
			Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{l.fetch(topic.Partitions[0])},
		}}
		return response
	})
	rig.Intercept(r.Cluster, func(request *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
		l, asked, answer := m.current(), request.Topics[0].Partitions[0], kmsg.NewOffsetForLeaderEpochResponseTopicPartition()
		answer.ErrorCode = l.fence(asked.CurrentLeaderEpoch)
		answer.LeaderEpoch, answer.EndOffset = l.endOfEpoch(asked.LeaderEpoch)
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: orders, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{answer}}}
		return response
	})
	rig.Intercept(r.Cluster, func(request *kmsg.ListOffsetsRequest) kmsg.Response {
		l, asked, answer := m.current(), request.Topics[0].Partitions[0], kmsg.NewListOffsetsResponseTopicPartition()
		answer.ErrorCode, answer.Offset = l.fence(asked.CurrentLeaderEpoch), 0
		if asked.Timestamp == -1 {
			_, answer.Offset = l.endOfEpoch(l.leaderEpoch)
		}
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: orders, Partitions: []kmsg.ListOffsetsResponseTopicPartition{answer}}}
		return response
	})
	return m
}

func (m *model) current() log {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.logs[m.fixture.CurrentNode()]
}

// elect makes a broker the leader, in a later epoch.
func (m *model) elect(broker, epoch int32, runs ...run) {
	for m.fixture.PartitionInfo(orders, 0).Epoch < epoch {
		rig.Must(m.fixture.t, m.fixture.MoveTopicPartition(orders, 0, broker))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.logs[broker] = log{leaderEpoch: epoch, runs: runs}
}

func (l log) fence(epoch int32) int16 {
	switch {
	case epoch < l.leaderEpoch:
		return kerr.FencedLeaderEpoch.Code
	case epoch > l.leaderEpoch:
		return kerr.UnknownLeaderEpoch.Code
	}
	return 0
}

func (l log) endOfEpoch(epoch int32) (last int32, end int64) {
	if epoch < 0 || epoch > l.leaderEpoch {
		return -1, -1
	}
	last = epoch
	for _, r := range l.runs {
		if r.epoch > epoch {
			break
		}
		end += int64(r.records)
		if !r.compacted && epoch < l.leaderEpoch {
			last = r.epoch
		}
	}
	return last, end
}

func (l log) fetch(asked kmsg.FetchRequestTopicPartition) kmsg.FetchResponseTopicPartition {
	answer := kmsg.NewFetchResponseTopicPartition()
	_, size := l.endOfEpoch(l.leaderEpoch)
	answer.ErrorCode, answer.HighWatermark, answer.LastStableOffset = l.fence(asked.CurrentLeaderEpoch), size, size
	last, end := l.endOfEpoch(asked.LastFetchedEpoch)
	switch {
	case answer.ErrorCode != 0:
	case end >= 0 && (last < asked.LastFetchedEpoch || end < asked.FetchOffset):
		answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = last, end
	case asked.LastFetchedEpoch > l.leaderEpoch || asked.FetchOffset > size:
		answer.ErrorCode = kerr.OffsetOutOfRange.Code
	default:
		var offset int64
		for _, r := range l.runs {
			for range r.records {
				if offset >= asked.FetchOffset && !r.compacted {
					record := kmsg.Record{Value: fmt.Appendf(nil, "%d@%d", r.epoch, offset)}
					answer.RecordBatches = append(answer.RecordBatches, encode(kmsg.RecordBatch{FirstOffset: offset, PartitionLeaderEpoch: r.epoch}, record)...)
				}
				offset++
			}
		}
	}
	return answer
}

// encode makes a batch of one record.
func encode(batch kmsg.RecordBatch, record kmsg.Record) []byte {
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch.Magic, batch.NumRecords, batch.Records = 2, 1, record.AppendTo(nil)
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[8:], uint32(len(encoded)-12))
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	return slices.Clip(encoded)
}
