// Package produce writes whole batches to Kafka, idempotently, one at a time per partition.
//
// franz-go's producer cuts its own batches, accepts new records after it has failed earlier ones,
// and cannot be stopped from retrying. Here a batch succeeds or fails as one, and the caller
// decides on every retry, so a refusal reorders nothing and a lapsed lease sends nothing.
package produce

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/topology"
)

const (
	// requestsPerBroker lets requests travel while the broker replicates the one before. With too few, a partition
	// that is ready waits out another's round trip before its own.
	requestsPerBroker = 5
	maxRequestBytes   = 4 << 20
	replicationWait   = 10 * time.Second
)

var errNoAnswer = fmt.Errorf("%w for the partition", kafka.ErrUnanswered)

// Writer gathers the batches bound for each broker into shared requests.
type Writer struct {
	client     *kgo.Client
	topology   *topology.Watcher
	compressor kgo.Compressor
	maxRequest int
	running    sync.WaitGroup
	reloads    rate.Sometimes

	mu      sync.Mutex
	brokers map[int32]*brokerQueue
}

type brokerQueue struct {
	waiting []*pendingBatch
	senders int
}

type pendingBatch struct {
	topic     string
	topicID   [16]byte
	partition int32
	batch     []byte
	wanted    func() bool
	result    chan error
}

// NewWriter returns a writer that connects on first use.
func NewWriter(dialer *kafka.Dialer, watcher *topology.Watcher, codec kgo.CompressionCodec) (*Writer, error) {
	compressor, err := kgo.DefaultCompressor(codec)
	if err != nil {
		return nil, err
	}
	client, err := dialer.Client()
	if err != nil {
		return nil, err
	}
	return &Writer{
		client: client, topology: watcher, compressor: compressor, maxRequest: dialer.RequestBytes(maxRequestBytes),
		reloads: rate.Sometimes{Interval: time.Second}, brokers: map[int32]*brokerQueue{},
	}, nil
}

// Close fails whatever is in flight.
func (w *Writer) Close() {
	w.client.Close()
	w.running.Wait()
}

// relocate has the leaders looked up again, and their addresses, which our client keeps for itself.
func (w *Writer) relocate() {
	w.topology.Refresh()
	w.reloads.Do(w.client.ForceMetadataRefresh)
}

func (w *Writer) deliver(ctx context.Context, p *pendingBatch) error {
	view := w.topology.View()
	topic, exists := view.Topics[p.topic]
	leader, led := view.Leader(p.topic, p.partition)
	if !exists {
		return kerr.UnknownTopicOrPartition
	} else if !led {
		return kerr.LeaderNotAvailable
	}
	p.topicID, p.result = topic.ID, make(chan error, 1)

	w.mu.Lock()
	queue := w.brokers[leader.Broker]
	if queue == nil {
		queue = &brokerQueue{}
		w.brokers[leader.Broker] = queue
	}
	queue.waiting = append(queue.waiting, p)
	if queue.senders < requestsPerBroker {
		queue.senders++
		w.running.Go(func() { w.sendAll(queue, w.client.Broker(int(leader.Broker))) })
	}
	w.mu.Unlock()

	select {
	case err := <-p.result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

type topicPartition struct {
	topic     string
	partition int32
}

func (w *Writer) sendAll(queue *brokerQueue, broker *kgo.Broker) {
	for {
		batches := w.takeRequest(queue)
		if batches == nil {
			return
		}
		err := send(broker, batches)
		for _, unanswered := range batches {
			unanswered.result <- err
		}
	}
}

// takeRequest takes the next request's batches, or returns nil and retires the sender.
func (w *Writer) takeRequest(queue *brokerQueue) map[topicPartition]*pendingBatch {
	w.mu.Lock()
	defer w.mu.Unlock()
	batches, size := map[topicPartition]*pendingBatch{}, 0
	var left []*pendingBatch
	for _, p := range queue.waiting {
		at := topicPartition{p.topic, p.partition}
		if batches[at] != nil || size > 0 && size+len(p.batch) > w.maxRequest {
			left = append(left, p)
			continue
		}
		batches[at] = p
		size += len(p.batch)
	}
	queue.waiting = left
	if len(batches) == 0 {
		queue.senders--
		return nil
	}
	return batches
}

// A lateRequest picks its batches only when it is encoded. That is after any wait
// for a connection, during which the process may have been paused.
type lateRequest struct {
	*kmsg.ProduceRequest
	batches map[topicPartition]*pendingBatch
}

func (r lateRequest) AppendTo(dst []byte) []byte {
	r.Topics = nil
	places := map[string]int{}
	for _, p := range r.batches {
		if !p.wanted() {
			continue
		}
		at, seen := places[p.topic]
		if !seen {
			at, places[p.topic] = len(r.Topics), len(r.Topics)
			r.Topics = append(r.Topics, kmsg.ProduceRequestTopic{Topic: p.topic, TopicID: p.topicID})
		}
		r.Topics[at].Partitions = append(r.Topics[at].Partitions, kmsg.ProduceRequestTopicPartition{Partition: p.partition, Records: p.batch})
	}
	return r.ProduceRequest.AppendTo(dst)
}

// send answers and removes the batches that the broker answered, and returns the error for the rest.
func send(broker *kgo.Broker, batches map[topicPartition]*pendingBatch) error {
	request := lateRequest{ProduceRequest: kmsg.NewPtrProduceRequest(), batches: batches}
	request.Acks, request.TimeoutMillis = -1, int32(replicationWait.Milliseconds())
	names := map[[16]byte]string{}
	for _, p := range batches {
		names[p.topicID] = p.topic
	}
	addressed := topology.Addressed(request, slices.Collect(maps.Keys(names))...)
	// The client times the request out, and Close ends it.
	response, err := broker.Request(context.Background(), addressed)
	if err != nil {
		return err
	}
	for _, topic := range response.(*kmsg.ProduceResponse).Topics {
		if topic.Topic == "" {
			topic.Topic = names[topic.TopicID]
		}
		for _, answer := range topic.Partitions {
			at := topicPartition{topic.Topic, answer.Partition}
			if p := batches[at]; p != nil {
				delete(batches, at)
				p.result <- ErrorOf(answer)
			}
		}
	}
	return errNoAnswer
}

// ErrorOf returns why a broker did not take a batch, with its words on the first record at fault, or nil.
func ErrorOf(answer kmsg.ProduceResponseTopicPartition) error {
	err := kerr.ErrorForCode(answer.ErrorCode)
	switch {
	case err == nil || errors.Is(err, kerr.DuplicateSequenceNumber):
		return nil
	case len(answer.ErrorRecords) > 0 && answer.ErrorRecords[0].ErrorMessage != nil:
		return fmt.Errorf("%w %s", err, *answer.ErrorRecords[0].ErrorMessage)
	default:
		return err
	}
}
