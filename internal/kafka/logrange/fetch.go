package logrange

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/topology"
)

const (
	defaultResponseBytes = 4 << 20
	leastPartitionBytes  = 1 << 20
	// inflatedResponses is how many times the size of a response one partition's batches may inflate to at once.
	inflatedResponses = 4
	// A batch starts with its first offset and the length of the rest.
	lengthAt, lengthEnd = 8, 12
	// remoteWait is what a read from tiered storage may take. Kafka 3.6 and 3.7 give it only the request's own wait.
	remoteWait = 10 * time.Second
)

// A place is a partition as a response names it: by the topic's ID if the request did, and else by its name.
type place struct {
	topic     string
	id        [16]byte
	partition int32
}

// responseBytes is the scan's part of ResponseBytes, which grows as the other scans end.
func (s *scan) responseBytes() int {
	return cmp.Or(s.ResponseBytes, defaultResponseBytes) / max(int(s.shared.running.Load()), 1)
}

// fetch sends one request for the cursors that a broker leads, and hands them what it returns.
func (s *scan) fetch(ctx context.Context, broker int32, cursors []*Cursor) {
	request, asked := s.request(cursors)
	// The client times the request out, and does not count the wait for a throttle.
	raw, err := s.Client.Broker(int(broker)).Request(ctx, request)
	if err != nil {
		for _, c := range cursors {
			c.setback, s.located = err, false
		}
		return
	}
	response := raw.(*kmsg.FetchResponse)
	s.progressed = s.progressed || response.ThrottleMillis > 0
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		for _, c := range cursors {
			s.setBack(c, err)
		}
		return
	}
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			answer := &topic.Partitions[i]
			if c := asked[place{topic.Topic, topic.TopicID, answer.Partition}]; c != nil && !c.finished() && !s.aborted {
				s.receive(ctx, c, answer)
			}
		}
	}
}

// request also returns the cursors that it covers. It may name a partition only once, so a second cursor waits its turn.
func (s *scan) request(cursors []*Cursor) (kmsg.Request, map[place]*Cursor) {
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = 1, int32(s.responseBytes()), int32(remoteWait.Milliseconds())
	if !s.Uncommitted {
		request.IsolationLevel = 1
	}
	share := max(s.responseBytes()/len(cursors), leastPartitionBytes)
	asked, topicAt := map[place]*Cursor{}, map[string]int{}
	var ids [][16]byte
	for _, c := range cursors {
		byName, byID := place{topic: c.Topic, partition: c.Partition}, place{id: c.ID, partition: c.Partition}
		if asked[byName] != nil {
			continue
		}
		asked[byName], asked[byID] = c, c
		if _, listed := topicAt[c.Topic]; !listed {
			topicAt[c.Topic], ids = len(request.Topics), append(ids, c.ID)
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: c.Topic, TopicID: c.ID})
		}
		room := max(cmp.Or(c.FetchBytes, share), s.batchBytes[c.Topic]*9/8) // the next batch may be a little larger
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.CurrentLeaderEpoch = c.Partition, c.leader.LeaderEpoch
		wanted.FetchOffset, wanted.PartitionMaxBytes = c.From, int32(min(room, s.responseBytes()))
		topic := &request.Topics[topicAt[c.Topic]]
		topic.Partitions = append(topic.Partitions, wanted)
	}
	return topology.Addressed(request, ids...), asked
}

// receive hands a cursor the records of its range in a broker's answer, and moves it past them.
func (s *scan) receive(ctx context.Context, c *Cursor, answer *kmsg.FetchResponseTopicPartition) {
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		if !errors.Is(err, kerr.OffsetOutOfRange) || !s.SkipDeleted || !s.skipDeleted(ctx, c) {
			s.setBack(c, fmt.Errorf("partition %d: %w", c.Partition, err))
		}
		return
	}
	s.shared.visiting.Lock()
	defer s.shared.visiting.Unlock()
	options := kgo.ProcessFetchPartitionOpts{Offset: c.From, Topic: c.Topic, Partition: c.Partition}
	if !s.Uncommitted {
		options.IsolationLevel = kgo.ReadCommitted()
	}
	inflater := &boundedInflater{s.Client.OptValue(kgo.WithDecompressor).(kgo.Decompressor), inflatedResponses * s.responseBytes()}
	fetched, next := kgo.ProcessFetchPartition(options, answer, inflater, nil)
	s.progressed = s.progressed || next > c.From
	if batches := answer.RecordBatches; len(batches) >= lengthEnd {
		s.batchBytes[c.Topic] = max(s.batchBytes[c.Topic], lengthEnd+int(binary.BigEndian.Uint32(batches[lengthAt:])))
	}
	for _, record := range fetched.Records {
		if record.Offset >= c.To {
			break
		}
		if err := c.Visit(record); errors.Is(err, ErrEnough) {
			c.To = record.Offset + 1
		} else if err != nil {
			s.fail(c, err)
			return
		}
		c.From = record.Offset + 1
	}
	c.From = max(c.From, min(next, c.To))
	if fetched.Err != nil && !errors.Is(fetched.Err, errInflatedEnough) && c.From < c.To {
		s.fail(c, fmt.Errorf("partition %d, offset %d: %w", c.Partition, c.From, fetched.Err))
	}
}

var errInflatedEnough = errors.New("the rest is left for the next fetch")

// A boundedInflater stops franz-go, which would inflate all of an answer's batches at once, after so many bytes.
type boundedInflater struct {
	kgo.Decompressor
	left int
}

func (b *boundedInflater) Decompress(batch []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if b.left <= 0 {
		return nil, errInflatedEnough
	}
	inflated, err := b.Decompressor.Decompress(batch, codec)
	b.left -= len(inflated)
	return inflated, err
}
