package fetch_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
)

const (
	// patience bounds a hang and says nothing about speed.
	patience = time.Minute
	plenty   = 8 << 20
	orders   = "orders"
)

var beginning = fetch.Position{Epoch: -1}

func TestMain(m *testing.M) {
	// These tests mostly wait, for polls and backoffs. -parallel still overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// A rig is a cluster with the topic orders, and a fetcher that connects when the first reader needs it.
type rig struct {
	*kfake.Cluster
	t       *testing.T
	room    int64
	cluster *fetch.Cluster
}

// newRig has broker n%brokers lead partition n. Each then begins in leader epoch 1.
func newRig(t *testing.T, brokers, partitions int, options ...kfake.Opt) *rig {
	t.Parallel()
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(brokers), kfake.SeedTopics(int32(partitions), orders))...)
	must(t, err)
	t.Cleanup(cluster.Close)
	for n := range partitions {
		must(t, cluster.MoveTopicPartition(orders, int32(n), int32(n%brokers)))
	}
	return &rig{Cluster: cluster, t: t, room: 64 << 20}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (r *rig) fetcher() *fetch.Fetcher {
	if r.cluster == nil {
		kafka, err := kafka.NewDialer(config.Kafka{Brokers: r.ListenAddrs()[:1]}, nil)
		must(r.t, err)
		r.cluster, err = fetch.Open(r.t.Context(), kafka, fetch.Limits{Room: func() int64 { return r.room }, MaxBatch: 4 << 20})
		must(r.t, err)
		r.t.Cleanup(r.cluster.Close)
	}
	return r.cluster.Fetcher
}

func (r *rig) partition(number int32) fetch.Partition {
	r.fetcher()
	return fetch.Partition{Topic: orders, TopicID: r.cluster.View.Topics[orders].ID, Number: number}
}

func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(r.ListenAddrs()...), kgo.DefaultProduceTopic(orders), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
	}, options...)...)
	must(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

// produce writes a batch for each value, which is also its key.
func (r *rig) produce(partition int32, values ...string) (written []*kgo.Record) {
	r.t.Helper()
	client := r.client()
	defer client.Close()
	for _, value := range values {
		written = append(written, &kgo.Record{Partition: partition, Key: []byte(value), Value: []byte(value)})
		must(r.t, client.ProduceSync(r.t.Context(), written[len(written)-1]).FirstErr())
	}
	return written
}

// watch shows each request of a kind to see, and then leaves it to the broker unless see has answered it.
func watch[R kmsg.Request](r *rig, key kmsg.Key, see func(R) kmsg.Response) {
	r.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.KeepControl()
		response := see(request.(R))
		return response, nil, response != nil
	})
}

func (r *rig) count(key kmsg.Key) *atomic.Int64 {
	var count atomic.Int64
	watch(r, key, func(kmsg.Request) kmsg.Response { count.Add(1); return nil })
	return &count
}

// metadata returns the cluster's present answer, to be edited and given to serve.
func (r *rig) metadata() *kmsg.MetadataResponse {
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(r.t.Context(), r.client())
	must(r.t, err)
	return response
}

func serve(metadata *kmsg.MetadataResponse, request *kmsg.MetadataRequest) kmsg.Response {
	response := *metadata
	response.Version = request.Version
	return &response
}

// A reader takes every record while it has room, and stops at an error that a bridge would halt at.
type reader struct {
	rig *rig

	mu     sync.Mutex
	demand fetch.Demand
	values []string
	// problem is the last page's error, and final the one that it has stopped at.
	problem, final     error
	end, highWatermark int64
	pages              int
}

func (r *rig) read(partition int32, from fetch.Position) *reader {
	return r.readOn(partition, fetch.Demand{From: from, Room: plenty})
}

func (r *rig) readOn(partition int32, demand fetch.Demand) *reader {
	reader := &reader{rig: r, demand: demand}
	must(r.t, r.fetcher().Add(map[fetch.Partition]fetch.Reader{r.partition(partition): reader}))
	return reader
}

func (r *reader) Demand() fetch.Demand {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.demand
}

func (r *reader) Receive(page *fetch.Page) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if page.From != r.demand.From {
		return
	}
	r.pages++
	if page.Err == nil {
		r.end, r.highWatermark = page.End, page.HighWatermark
	}
	if r.demand.Room <= 0 {
		return
	}
	for batch, ok := page.Next(); ok; batch, ok = page.Next() {
		for _, record := range batch {
			r.values = append(r.values, string(record.Value))
		}
		r.demand.From = page.Position
	}
	r.problem = page.Err
	if is[*fetch.GapError](page.Err) || is[*fetch.TruncatedError](page.Err) || is[*fetch.ReplacedError](page.Err) || is[*fetch.UnreadableError](page.Err) {
		r.final, r.demand.Room = page.Err, 0
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func (r *reader) setRoom(room int64) {
	r.mu.Lock()
	r.demand.Room = room
	r.mu.Unlock()
	r.rig.fetcher().Wake()
}

// await fails if the reader stops first.
func (r *reader) await(what string, done func() bool) {
	r.rig.t.Helper()
	r.rig.await(what, func() bool {
		r.rig.t.Helper()
		r.mu.Lock()
		defer r.mu.Unlock()
		if !done() && r.final != nil {
			r.rig.t.Fatalf("waiting until %s, it stopped at: %v", what, r.final)
		}
		return done()
	})
}

// awaitValues takes all that the reader has ever had, separated by spaces.
func (r *reader) awaitValues(values string) {
	r.rig.t.Helper()
	want := strings.Fields(values)
	var got []string
	r.await("it has read "+values, func() bool { got = slices.Clone(r.values); return len(got) >= len(want) })
	if !slices.Equal(got, want) {
		r.rig.t.Fatalf("it read %v, not %v", got, want)
	}
}

func (r *reader) awaitProblem(want error) {
	r.rig.t.Helper()
	r.await(fmt.Sprintf("it hears %q", want), func() bool { return errors.Is(r.problem, want) })
}

// awaitStop fails if the reader gets more than so many records in all.
func awaitStop[E error](r *reader, records int) E {
	r.rig.t.Helper()
	r.await("it stops", func() bool {
		r.rig.t.Helper()
		if len(r.values) > records {
			r.rig.t.Fatalf("it went on to read %v", r.values[records:])
		}
		return r.final != nil
	})
	final, ok := errors.AsType[E](r.final)
	if !ok {
		r.rig.t.Fatalf("it stopped at: %v", r.final)
	}
	return final
}
