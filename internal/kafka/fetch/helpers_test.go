package fetch_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	plenty = 8 << 20
	orders = "orders"
)

var beginning = fetch.Position{Epoch: -1}

func TestMain(m *testing.M) {
	// These tests mostly wait, for polls and backoffs. -parallel still overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// A fixture is a cluster with the topic orders, and a fetcher that connects when the first reader needs it.
type fixture struct {
	*kfake.Cluster
	// SleepControl is the rig's, in place of the cluster's.
	SleepControl func(wakeup func())

	t         *testing.T
	client    func(...kgo.Opt) *kgo.Client
	room      int64
	rack      string
	started   *fetch.Fetcher
	firstView *topology.View
}

// newFixture has broker n%brokers lead partition n. Each then begins in leader epoch 1.
func newFixture(t *testing.T, brokers, partitions int, options ...kfake.Opt) *fixture {
	t.Parallel()
	shared := rig.Start(t, rig.Options{
		Kafka:  append(options, kfake.NumBrokers(brokers), kfake.SeedTopics(int32(partitions), orders)),
		Client: []kgo.Opt{kgo.DefaultProduceTopic(orders)},
	})
	cluster := shared.Kafka
	for n := range partitions {
		rig.Must(t, cluster.MoveTopicPartition(orders, int32(n), int32(n%brokers)))
	}
	return &fixture{Cluster: cluster, SleepControl: shared.SleepControl, client: shared.NewClient, t: t, room: 64 << 20}
}

func (r *fixture) fetcher() *fetch.Fetcher {
	if r.started != nil {
		return r.started
	}
	dialer, err := kafka.NewDialer(config.Kafka{Brokers: r.ListenAddrs()[:1], Rack: r.rack}, nil)
	rig.Must(r.t, err)
	client, err := dialer.Client()
	rig.Must(r.t, err)
	watcher := topology.NewWatcher(client, nil)
	fetcher := fetch.New(dialer, watcher, fetch.Limits{Room: func() int64 { return r.room }, MaxBatch: 4 << 20})
	fetcher.SetRound(50 * time.Millisecond)
	var watching sync.WaitGroup
	r.t.Cleanup(func() { watching.Wait(); fetcher.Close(); client.Close() })
	watching.Go(func() {
		watcher.Run(r.t.Context(), time.Minute, func(*topology.View, error) { fetcher.FollowLeaders() })
	})
	rig.Eventually(r.t, "there is a view", func() bool { return watcher.View().Topics != nil })
	r.started, r.firstView = fetcher, watcher.View()
	return fetcher
}

func (r *fixture) partition(number int32) fetch.Partition {
	r.fetcher()
	return fetch.Partition{Topic: orders, TopicID: r.firstView.Topics[orders].ID, Number: number}
}

// produce writes a batch for each value, which is also its key.
func (r *fixture) produce(partition int32, values ...string) (written []*kgo.Record) {
	r.t.Helper()
	client := r.client()
	defer client.Close()
	for _, value := range values {
		written = append(written, &kgo.Record{Partition: partition, Key: []byte(value), Value: []byte(value)})
		rig.Must(r.t, client.ProduceSync(r.t.Context(), written[len(written)-1]).FirstErr())
	}
	return written
}

// metadata returns the cluster's present answer, to be edited and given to serve.
func (r *fixture) metadata() *kmsg.MetadataResponse {
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(r.t.Context(), r.client())
	rig.Must(r.t, err)
	return response
}

func serve(metadata *kmsg.MetadataResponse, request *kmsg.MetadataRequest) kmsg.Response {
	response := *metadata
	response.Version = request.Version
	return &response
}

// A reader takes every record while it has room, and stops at an error that a bridge would halt at.
type reader struct {
	fixture *fixture

	mu     sync.Mutex
	demand fetch.Demand
	values []string
	// problem is the last page's error, and final the one that it has stopped at.
	problem, final     error
	end, highWatermark int64
	pages, problems    int
}

func (r *fixture) read(partition int32, from fetch.Position) *reader {
	return r.readOn(partition, fetch.Demand{From: from, Room: plenty})
}

func (r *fixture) readOn(partition int32, demand fetch.Demand) *reader {
	reader := &reader{fixture: r, demand: demand}
	rig.Must(r.t, r.fetcher().Add(map[fetch.Partition]fetch.Reader{r.partition(partition): reader}))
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
	if page.Err == nil {
		r.end, r.highWatermark = page.End, page.HighWatermark
	}
	if page.From != r.demand.From {
		return
	}
	r.pages++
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
	if page.Err != nil {
		r.problems++
	}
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
	r.fixture.fetcher().Wake()
}

// await fails if the reader stops first.
func (r *reader) await(what string, done func() bool) {
	r.fixture.t.Helper()
	rig.Eventually(r.fixture.t, what, func() bool {
		r.fixture.t.Helper()
		r.mu.Lock()
		defer r.mu.Unlock()
		if !done() && r.final != nil {
			r.fixture.t.Fatalf("waiting until %s, it stopped at: %v", what, r.final)
		}
		return done()
	})
}

// awaitValues takes all that the reader has ever had, separated by spaces.
func (r *reader) awaitValues(values string) {
	r.fixture.t.Helper()
	want := strings.Fields(values)
	var got []string
	r.await("it has read "+values, func() bool { got = slices.Clone(r.values); return len(got) >= len(want) })
	if !slices.Equal(got, want) {
		r.fixture.t.Fatalf("it read %v, not %v", got, want)
	}
}

func (r *reader) awaitProblem(want error) {
	r.fixture.t.Helper()
	r.await(fmt.Sprintf("it hears %q", want), func() bool { return errors.Is(r.problem, want) })
}

// awaitStop fails if the reader gets more than so many records in all.
func awaitStop[E error](r *reader, records int) E {
	r.fixture.t.Helper()
	r.await("it stops", func() bool {
		r.fixture.t.Helper()
		if len(r.values) > records {
			r.fixture.t.Fatalf("it went on to read %v", r.values[records:])
		}
		return r.final != nil
	})
	final, ok := errors.AsType[E](r.final)
	if !ok {
		r.fixture.t.Fatalf("it stopped at: %v", r.final)
	}
	return final
}
