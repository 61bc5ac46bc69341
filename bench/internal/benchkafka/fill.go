package benchkafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/retry"
)

// Fill writes the backlog to each topic, from the given partition on. Serial numbers run on from topic to topic.
// It returns the size of the batches as a reader fetches them.
func (c *Cluster) Fill(ctx context.Context, topics []string, firstPartition int) (size int, err error) {
	backlog := c.maker.backlog
	for i, topic := range topics {
		writer := batchWriter{cluster: c, topic: topic}
		for partition := firstPartition; partition < backlog.Partitions; partition++ {
			records := backlog.InPartition(partition)
			for offset := 0; offset < records; offset += c.maker.recordsPerBatch() {
				serial := i*backlog.Records + offset*backlog.Partitions + partition
				written, err := writer.write(ctx, int32(partition), serial, min(records-offset, c.maker.recordsPerBatch()))
				if err != nil {
					return 0, fmt.Errorf("fill %s/%d: %w", topic, partition, err)
				}
				size += written
			}
		}
	}
	return size, nil
}

// batchWriter produces ready-made batches, so that kfake and a real cluster serve the very same ones.
type batchWriter struct {
	cluster *Cluster
	topic   string
	detail  *kadm.TopicDetail // nil until looked up, and after a failure
}

func (w *batchWriter) write(ctx context.Context, partition int32, serial, count int) (size int, err error) {
	var batch []byte
	if maker := w.cluster.maker; w.cluster.storage == Generated {
		batch, size = encodeStub(serial, count), headerSize+maker.places[count-1].end
	} else {
		batch, err = maker.batch(serial, count)
		if err != nil {
			return 0, err
		}
		size = len(batch)
	}
	return size, untilLeadersSettle(ctx, func() error {
		err := w.produce(ctx, partition, batch)
		if err != nil {
			w.detail = nil
		}
		return err
	})
}

func (w *batchWriter) produce(ctx context.Context, partition int32, batch []byte) error {
	if w.detail == nil {
		details, err := w.cluster.admin.ListTopics(ctx, w.topic)
		if err = errors.Join(err, details.Error()); err != nil {
			return err
		}
		w.detail = new(details[w.topic])
	}
	led, known := w.detail.Partitions[partition]
	if !known || led.Leader < 0 {
		return kerr.LeaderNotAvailable
	}
	request := kmsg.NewPtrProduceRequest()
	request.Acks = -1
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic: w.topic, TopicID: w.detail.ID,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}},
	}}
	response, err := request.RequestWith(ctx, w.cluster.client.Broker(int(led.Leader)))
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

// untilLeadersSettle repeats a request while a new topic is unknown to a broker or has no leader there.
func untilLeadersSettle(ctx context.Context, request func() error) error {
	unsettled := func(err error) bool {
		return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID) ||
			errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.LeaderNotAvailable)
	}
	const pause = 50 * time.Millisecond
	return retry.Policy{Initial: pause, Max: pause, Limit: time.Minute}.Do(ctx, unsettled, request)
}
