package deadletter

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/kafka/topology"
)

const (
	produceAttempts = 5
	produceBackoff  = 50 * time.Millisecond
	requestTimeout  = time.Minute
)

// A Producer writes each record in a request of its own, and looks its topic up each time.
// franz-go's producer would batch records and fail all of a partition's with the one that is
// refused, so a refusal would not tell whose fault it is. It is safe for concurrent use.
type Producer struct {
	client *kgo.Client
	// expiries holds a *produce.Expiry by topic.
	expiries sync.Map
}

// NewProducer returns a producer, which connects on first use.
func NewProducer(kafka *kafka.Dialer) (*Producer, error) {
	client, err := kafka.Client(kgo.RequiredAcks(kgo.AllISRAcks()))
	if err != nil {
		return nil, err
	}
	return &Producer{client: client}, nil
}

// Close ends every request.
func (p *Producer) Close() { p.client.Close() }

// Produce writes a record to the partition that place picks from the topic's count, and waits for
// every in-sync replica. It rides out a change of leader; a lost reply can store the record twice.
// For a record that Kafka would delete at once, it returns a *produce.ExpiredError.
func (p *Producer) Produce(ctx context.Context, r *kgo.Record, place func(partitions int) int32) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	batch := encodeBatch(r)
	for attempt := 1; ; attempt++ {
		// Cancelling a request closes its connection, under other callers' requests too, so it is left to finish.
		done := make(chan error, 1)
		go func() { done <- p.send(ctx, r.Topic, r.Timestamp, batch, place) }()
		var err error
		select {
		case err = <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err == nil || attempt == produceAttempts || !mayPass(err) {
			return err
		}
		select {
		case <-time.After(produceBackoff << (attempt - 1)):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}

func mayPass(err error) bool {
	if refusal, ok := errors.AsType[*kerr.Error](err); ok {
		return refusal.Retriable && refusal != kerr.UnknownTopicOrPartition
	}
	return kgo.IsRetryableBrokerErr(err)
}

func (p *Producer) send(caller context.Context, topic string, timestamp time.Time, batch []byte, place func(int) int32) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(caller), requestTimeout)
	defer cancel()
	described, err := p.describe(ctx, topic)
	if err != nil {
		return err
	}
	partition, leader := place(len(described.Partitions)), int32(-1)
	for _, candidate := range described.Partitions {
		if candidate.Partition == partition {
			leader = candidate.Leader
		}
	}
	if leader < 0 {
		return kerr.LeaderNotAvailable
	}
	expiry, _ := p.expiries.LoadOrStore(topic, produce.NewExpiry(p.client, topic))
	if err := expiry.(*produce.Expiry).Check(ctx, partition, timestamp); err != nil {
		return err
	}
	if err := caller.Err(); err != nil {
		return err
	}
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis = -1, 10_000
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic: topic, TopicID: described.TopicID,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}},
	}}
	response, err := p.client.Broker(int(leader)).Request(ctx, topology.Addressed(request, described.TopicID))
	if err != nil {
		return err
	}
	reply := response.(*kmsg.ProduceResponse)
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return errors.New("the broker's reply does not mention the record")
	}
	return kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
}

func (p *Producer) describe(ctx context.Context, topic string) (*kmsg.MetadataResponseTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = false
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	reply, err := request.RequestWith(ctx, p.client)
	if err != nil {
		return nil, err
	}
	if len(reply.Topics) != 1 {
		return nil, kerr.UnknownTopicOrPartition
	}
	described := &reply.Topics[0]
	if described.ErrorCode == 0 && len(described.Partitions) == 0 {
		return nil, kerr.LeaderNotAvailable
	}
	return described, kerr.ErrorForCode(described.ErrorCode)
}

// encodeBatch returns an uncompressed record batch (magic 2) of one record.
func encodeBatch(r *kgo.Record) []byte {
	const lengthAt, crcAt, crcEnd = 8, 17, 21
	record := kmsg.Record{Key: r.Key, Value: r.Value, Headers: make([]kmsg.Header, len(r.Headers))}
	for i, h := range r.Headers {
		record.Headers[i] = kmsg.Header(h)
	}
	fields := record.AppendTo(nil)[1:] // without the length, which is still 0
	millis := r.Timestamp.UnixMilli()
	head := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: millis, MaxTimestamp: millis,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1,
	}
	batch := append(binary.AppendVarint(head.AppendTo(nil), int64(len(fields))), fields...)
	binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-lengthAt-4))
	binary.BigEndian.PutUint32(batch[crcAt:], crc32.Checksum(batch[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}
