package fetch_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestATopicWithoutAnIDIsFetchedByName(t *testing.T) {
	r := newFixture(t, 1, 1)
	r.produce(0, "a", "b")
	metadata := r.metadata()
	metadata.Topics[0].TopicID = [16]byte{}
	rig.Intercept(r.Cluster, func(request *kmsg.MetadataRequest) kmsg.Response { return serve(metadata, request) })
	r.read(0, beginning).awaitValues("a b")
}

// anchored reads the records a and b of a topic that has no ID, and is then full.
func anchored(t *testing.T) (*fixture, *reader) {
	r := newFixture(t, 1, 1, kfake.MaxVersions(kversion.V2_6_0()))
	anchor := fetch.AnchorOf(r.produce(0, "a", "b")[0])
	reader := r.readOn(0, fetch.Demand{From: beginning, Room: plenty, Anchor: anchor})
	reader.awaitValues("a b")
	reader.setRoom(0)
	return r, reader
}

// pause is longer than a poll that is under way, and the shortest pause that counts as a break.
func pause() { time.Sleep(time.Second) }

func (r *fixture) recreate(epoch int32, values ...string) {
	rig.Must(r.t, r.DeleteTopic(orders))
	rig.Must(r.t, r.CreateTopic(orders, 1, nil))
	for range epoch {
		rig.Must(r.t, r.MoveTopicPartition(orders, 0, 0))
	}
	r.produce(0, values...)
}

func TestARecreatedTopicWithoutAnIDIsNoticed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		epoch  int32
		values []string
	}{
		"in the same epoch":     {1, []string{"w", "x", "y"}},
		"in a lower epoch":      {0, []string{"w", "x", "y"}},
		"in a higher epoch":     {2, []string{"w", "x", "y"}},
		"short of the position": {1, []string{"w"}},
		"empty":                 {1, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r, reader := anchored(t)
			pause()
			r.recreate(c.epoch, c.values...)
			reader.setRoom(plenty)
			if replaced := awaitStop[*fetch.ReplacedError](reader, 2); replaced.Start != 0 || replaced.End != int64(len(c.values)) {
				t.Errorf("the new log is said to be %+v", *replaced)
			}
		})
	}
}

func TestATopicThatIsRecreatedDuringAnOutageIsNoticed(t *testing.T) {
	r, reader := anchored(t)
	reader.setRoom(plenty)
	outage := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.UnknownTopicOrPartition, Count: -1})
	reader.awaitProblem(kerr.UnknownTopicOrPartition)
	r.recreate(1, "w", "x", "y")
	outage.Remove()
	if replaced := awaitStop[*fetch.ReplacedError](reader, 2); replaced.Start != 0 {
		t.Errorf("the new log is said to start at %d", replaced.Start)
	}
}

func TestRetentionAndCompactionAreNoRecreation(t *testing.T) {
	t.Parallel()
	t.Run("retention", func(t *testing.T) {
		r, reader := anchored(t)
		pause()
		r.produce(0, "c")
		rig.Must(t, r.DeleteRecords(orders, 0, 2))
		reader.setRoom(plenty)
		reader.awaitValues("a b c")
	})
	t.Run("compaction", func(t *testing.T) {
		r := newFixture(t, 1, 1, kfake.MaxVersions(kversion.V2_6_0()))
		rig.Must(t, r.DeleteTopic(orders))
		rig.Must(t, r.CreateTopic(orders, 1, map[string]string{"cleanup.policy": "compact"}))
		anchor := fetch.AnchorOf(r.produce(0, "a", "b", "a", "c")[0])
		r.Compact()
		if first, err := r.fetcher().Peek(t.Context(), r.partition(0), 0); err != nil || first.Offset == 0 {
			t.Fatalf("the log begins with %+v: %v", first, err)
		}
		r.readOn(0, fetch.Demand{From: at(2, 0), Room: plenty, Anchor: anchor}).awaitValues("a c")
	})
}

func TestAPauseDoesNotCostTheAnchorsBatch(t *testing.T) {
	r, reader := anchored(t)
	pause()
	var again atomic.Bool
	rig.Intercept(r.Cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		if len(request.Topics) > 0 && request.Topics[0].Partitions[0].FetchOffset == 0 {
			again.Store(true)
		}
		return nil
	})
	r.produce(0, "c")
	reader.setRoom(plenty)
	reader.awaitValues("a b c")
	if again.Load() {
		t.Error("the first batch was read again")
	}
}

func TestARecreatedTopicIsNotReadByNameUnderItsOldID(t *testing.T) {
	r := newFixture(t, 1, 1, kfake.MaxVersions(kversion.V2_8_0()))
	r.produce(0, "a", "b")
	reader := r.read(0, beginning)
	reader.awaitValues("a b")
	reader.setRoom(0)
	pause()
	r.recreate(1, "w", "x", "y")
	reader.setRoom(plenty)
	reader.await("it has heard or read", func() bool { return reader.problem != nil || len(reader.values) > 2 })
	reader.awaitValues("a b")
}

func TestCheckTellsLogsApart(t *testing.T) {
	r := newFixture(t, 1, 1)
	written := r.produce(0, "a", "b", "c")
	rig.Must(t, r.DeleteRecords(orders, 0, 1))
	for anchor, want := range map[fetch.Anchor]fetch.Verdict{
		{}:                         fetch.Unknown,
		fetch.AnchorOf(written[0]): fetch.Unknown,
		fetch.AnchorOf(written[1]): fetch.Same,
		{Offset: 2, Sum: 1}:        fetch.Replaced,
		{Offset: 3, Sum: 1}:        fetch.Replaced,
	} {
		if got, err := r.fetcher().Check(t.Context(), r.partition(0), anchor); got != want || err != nil {
			t.Errorf("%+v: verdict %d, not %d: %v", anchor, got, want, err)
		}
	}
}

func TestAnAnchorsHashNeverChanges(t *testing.T) {
	got := fetch.AnchorOf(&kgo.Record{Offset: 7, Timestamp: time.UnixMilli(1_700_000_000_000), Key: []byte("k"), Value: []byte("v")})
	if want := (fetch.Anchor{Offset: 7, Sum: 3408091622063471104}); got != want {
		t.Errorf("%+v, not %+v", got, want)
	}
}
