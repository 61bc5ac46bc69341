package fetch

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
)

// These requests ask one broker about several of its replicas, and return the results in the same order.

type result[T any] struct {
	value T
	err   error
}

// results files a response's answers. One that the broker left out is kafka.ErrUnanswered.
type results[T any] struct {
	all   []result[T]
	index map[Partition]int
}

func newResults[T any](replicas []replica) results[T] {
	r := results[T]{all: make([]result[T], len(replicas)), index: make(map[Partition]int, len(replicas))}
	for i, replica := range replicas {
		r.all[i].err, r.index[Partition{Topic: replica.Topic, Number: replica.Number}] = kafka.ErrUnanswered, i
	}
	return r
}

func (r results[T]) set(topic string, number int32, value T, code int16) {
	if i, asked := r.index[Partition{Topic: topic, Number: number}]; asked {
		r.all[i] = result[T]{value, kerr.ErrorForCode(code)}
	}
}

// byTopic returns the indexes of each topic's replicas, since these requests must name a topic only once.
func byTopic(replicas []replica) map[string][]int {
	topics := map[string][]int{}
	for i, r := range replicas {
		topics[r.Topic] = append(topics[r.Topic], i)
	}
	return topics
}

func listOffsets(ctx context.Context, replicas []replica, timestamp int64) ([]result[kafka.Stamp], error) {
	request := kmsg.NewPtrListOffsetsRequest()
	for name, indexes := range byTopic(replicas) {
		topic := kmsg.ListOffsetsRequestTopic{Topic: name}
		for _, i := range indexes {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.CurrentLeaderEpoch, p.Timestamp = replicas[i].Number, replicas[i].leader.Epoch, timestamp
			topic.Partitions = append(topic.Partitions, p)
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := request.RequestWith(ctx, replicas[0].broker())
	if err != nil {
		return nil, err
	}
	stamps := newResults[kafka.Stamp](replicas)
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			stamps.set(topic.Topic, p.Partition, kafka.Stamp{Offset: p.Offset, Millis: p.Timestamp}, p.ErrorCode)
		}
	}
	return stamps.all, nil
}

// endsOfEpochs asks what replica.endOfEpoch does.
func endsOfEpochs(ctx context.Context, replicas []replica, epochs []int32) ([]result[Position], error) {
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = -1
	for name, indexes := range byTopic(replicas) {
		topic := kmsg.OffsetForLeaderEpochRequestTopic{Topic: name}
		for _, i := range indexes {
			p := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
			p.Partition, p.CurrentLeaderEpoch, p.LeaderEpoch = replicas[i].Number, replicas[i].leader.Epoch, epochs[i]
			topic.Partitions = append(topic.Partitions, p)
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := request.RequestWith(ctx, replicas[0].broker())
	if err != nil && kafka.Lacks(ctx, replicas[0].broker(), kmsg.OffsetForLeaderEpoch) {
		return slices.Repeat([]result[Position]{{value: noPosition}}, len(replicas)), nil
	} else if err != nil {
		return nil, err
	}
	ends := newResults[Position](replicas)
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			ends.set(topic.Topic, p.Partition, Position{Offset: p.EndOffset, Epoch: p.LeaderEpoch}, p.ErrorCode)
		}
	}
	for i := range ends.all {
		if end := &ends.all[i].value; end.Offset < 0 || end.Epoch < 0 || end.Epoch > epochs[i] {
			*end = noPosition
		}
	}
	return ends.all, nil
}
