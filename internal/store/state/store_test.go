package state

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func open(t *testing.T, options ...kfake.Opt) *Store {
	return openOn(t, rig.Cluster(t, options...))
}

func openOn(t *testing.T, cluster *kfake.Cluster) *Store {
	dialer, err := kafka.NewDialer(config.Kafka{Brokers: cluster.ListenAddrs()}, zap.NewNop())
	rig.Must(t, err)
	store, err := Open(dialer, config.Kafka{StateTopic: "state"}, Positions.Kind, Skips.Kind)
	rig.Must(t, err)
	t.Cleanup(store.Close)
	return store
}

func TestVersion1OfTheEntriesIsWrittenAndReadAsReleased(t *testing.T) {
	released := map[string]string{
		"source/orders/3/ferry": `{"v":1,"entry":{"topic_id":"AQAAAAAAAAAAAAAAAAAAAA","offset":40}}`,
		"skip/orders/3/ferry":   `{"v":1,"entry":{"topic_id":"AQAAAAAAAAAAAAAAAAAAAA","from":40,"to":41,"time":"2026-12-25T00:00:00Z"}}`,
	}
	name, id := PartitionName("ferry", "orders", 3), TopicID([16]byte{1})
	position, skip := Position{TopicID: id, Offset: 40}, Skip{TopicID: id, From: 40, To: 41, Time: time.Date(2026, 12, 25, 0, 0, 0, 0, time.UTC)}

	writer, reader := open(t, kfake.SeedTopics(1, "state")), open(t, kfake.SeedTopics(1, "state"))
	err := errors.Join(Positions.Put(t.Context(), writer, map[string]Position{name: position}), Skips.Put(t.Context(), writer, map[string]Skip{name: skip}))
	for key, value := range released {
		if written := string(writer.entries[key]); written != value {
			t.Errorf("wrote %s as %s", key, written)
		}
		err = errors.Join(err, reader.client.ProduceSync(t.Context(), &kgo.Record{Topic: "state", Key: []byte(key), Value: []byte(value)}).FirstErr())
	}
	newer := &kgo.Record{Topic: "state", Key: []byte("source/newer"), Value: []byte(`{"v":2,"entry":{}}`)}
	if err := errors.Join(err, reader.client.ProduceSync(t.Context(), newer).FirstErr(), reader.Sync(t.Context())); err != nil {
		t.Fatal(err)
	}
	if got, _, err := Positions.Get(reader, name); !reflect.DeepEqual(got, position) || err != nil {
		t.Errorf("read %+v, %v", got, err)
	}
	if got, _, err := Skips.Get(reader, name); got != skip || err != nil {
		t.Errorf("read %+v, %v", got, err)
	}
	if _, _, err := Positions.Get(reader, "newer"); err == nil {
		t.Error("an entry of a later version was read as this one")
	}
}

func TestWithoutItsTopicTheStoreSaysSoAndStillRemembers(t *testing.T) {
	store := open(t)
	if err := store.Sync(t.Context()); !errors.Is(err, ErrUnusable) {
		t.Errorf("sync: %v", err)
	}
	if err := Positions.Put(t.Context(), store, map[string]Position{"a": {Offset: 1}}); !errors.Is(err, ErrUnusable) {
		t.Errorf("put: %v", err)
	}
	if _, found, _ := Positions.Get(store, "a"); !found {
		t.Error("the entry was forgotten")
	}
}

func TestLinksAndCarriedSourcesKeepTheirSpelling(t *testing.T) {
	store, epoch := open(t, kfake.SeedTopics(1, "state")), int32(2)
	store.kinds = append(store.kinds, Links.Kind)
	err := errors.Join(
		Positions.Put(t.Context(), store, map[string]Position{"a": {TopicID: "AQ", Offset: 4, Epoch: &epoch, Note: []byte(`{"topicferry":1}`), Carried: true}}),
		Links.Put(t.Context(), store, map[string]LinkEntry{"a": {Group: "ferry"}, "b": {Placement: "murmur2 by key"}}))
	rig.Must(t, err)
	for key, want := range map[string]string{
		"source/a": `{"v":1,"entry":{"topic_id":"AQ","offset":4,"epoch":2,"note":{"topicferry":1},"carried":true}}`,
		"link/a":   `{"v":1,"entry":{"group":"ferry"}}`,
		"link/b":   `{"v":1,"entry":{"placement":"murmur2 by key"}}`,
	} {
		if got := string(store.entries[key]); got != want {
			t.Errorf("wrote %s as %s", key, got)
		}
	}
}

// Before Kafka 2.8, WRITE on the topic does not give IDEMPOTENT_WRITE.
func TestAStoreThatGetsNoProducerIDIsUnusable(t *testing.T) {
	cluster := rig.Cluster(t, kfake.SeedTopics(1, "state"))
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.ClusterAuthorizationFailed, Count: -1})
	if err := Links.Put(t.Context(), openOn(t, cluster), map[string]LinkEntry{"a": {Group: "ferry"}}); !errors.Is(err, ErrUnusable) {
		t.Errorf("put: %v", err)
	}
}

func TestSyncGoesOnPastDeletedRecords(t *testing.T) {
	cluster := rig.Cluster(t, kfake.SeedTopics(1, "state"))
	writer, reader := openOn(t, cluster), openOn(t, cluster)
	for _, name := range []string{"read", "deleted", "kept"} {
		rig.Must(t, Positions.Put(t.Context(), writer, map[string]Position{name: {Offset: 1}}))
		if name == "read" {
			rig.Must(t, reader.Sync(t.Context()))
		}
	}
	rig.Must(t, cluster.DeleteRecords("state", 0, 2))
	rig.Must(t, reader.Sync(t.Context()))
	if all, err := Positions.Below(reader, ""); err != nil || len(all) != 2 || all["kept"].Offset != 1 || all["read"].Offset != 1 {
		t.Errorf("the store has %v: %v", all, err)
	}
}

// A bridge syncs and writes for each of its topics as it starts.
func TestASyncOrAWriteListsOffsetsOnce(t *testing.T) {
	cluster := rig.Cluster(t, kfake.SeedTopics(1, "state"))
	store := openOn(t, cluster)
	var requests atomic.Int64
	cluster.ControlKey(kmsg.ListOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		requests.Add(1)
		return nil, nil, false
	})
	rig.Must(t, Positions.Put(t.Context(), store, map[string]Position{"a": {Offset: 1}}))
	rig.Equal(t, "the requests of a write", requests.Swap(0), 1)
	rig.Must(t, store.Sync(t.Context()))
	rig.Equal(t, "the requests of a sync with news", requests.Swap(0), 1)
	rig.Must(t, store.Sync(t.Context()))
	rig.Equal(t, "the requests of a sync without", requests.Swap(0), 1)
}

func TestSyncReadsAShorterLogFromItsStart(t *testing.T) {
	cluster := rig.Cluster(t, kfake.SeedTopics(1, "state"))
	writer, reader := openOn(t, cluster), openOn(t, cluster)
	for _, name := range []string{"deleted", "kept"} {
		rig.Must(t, Positions.Put(t.Context(), writer, map[string]Position{name: {Offset: 1}}))
	}
	rig.Must(t, cluster.DeleteRecords("state", 0, 1))
	reader.next = 10 // as after reading a longer log of the same name
	rig.Must(t, reader.Sync(t.Context()))
	if all, err := Positions.Below(reader, ""); err != nil || len(all) != 1 || all["kept"].Offset != 1 {
		t.Errorf("the store has %v: %v", all, err)
	}
}

// A stop calls off the write from a partition's start, just as the last one joins it in the producer's buffer.
func TestOneWriteThatIsCalledOffFailsNoOther(t *testing.T) {
	cluster := rig.Cluster(t, kfake.SeedTopics(1, "state"))
	store := openOn(t, cluster)
	fault := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	put := func(ctx context.Context, offset int64) chan error {
		done := make(chan error, 1)
		go func() { done <- Positions.Put(ctx, store, map[string]Position{"p": {Offset: offset}}) }()
		if !rig.Within(rig.Timeout, func() bool { return store.client.BufferedProduceRecords() == offset }) {
			t.Fatal("the write was not buffered")
		}
		return done
	}
	ctx, cancel := context.WithCancel(t.Context())
	first, last := put(ctx, 1), put(t.Context(), 2)
	cancel()
	if err := <-first; !errors.Is(err, context.Canceled) {
		t.Fatalf("the first write ended with %v", err)
	}
	fault.Remove()
	rig.Must(t, <-last)
	reader := openOn(t, cluster)
	rig.Must(t, reader.Sync(t.Context()))
	if position, _, _ := Positions.Get(reader, "p"); position.Offset != 2 {
		t.Errorf("the topic has %+v", position)
	}
}
