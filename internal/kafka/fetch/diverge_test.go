package fetch_test

import (
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// onOldAndNew runs a test on Kafka 2.6, whose Fetch does not notice a cut, and on the latest.
func onOldAndNew(t *testing.T, brokers int, test func(*fixture)) {
	t.Parallel()
	t.Run("2.6", func(t *testing.T) { test(newFixture(t, brokers, 1, kfake.MaxVersions(kversion.V2_6_0()))) })
	t.Run("latest", func(t *testing.T) { test(newFixture(t, brokers, 1)) })
}

func at(offset int64, epoch int32) fetch.Position {
	return fetch.Position{Offset: offset, Epoch: epoch}
}

func of(epoch int32, records int) run { return run{epoch: epoch, records: records} }

func requireCut(r *reader, records int, end int64) {
	r.fixture.t.Helper()
	cut := awaitStop[*fetch.TruncatedError](r, records)
	if cut.End != end {
		r.fixture.t.Fatalf("the cut is said to be at %d, not %d", cut.End, end)
	}
}

func TestACutIsFoundOnTakingAPartitionUp(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		from fetch.Position
		log  []run
		end  int64
	}{
		"the log has regrown past the position": {at(10, 1), []run{of(1, 5), of(4, 9)}, 5},
		"it has regrown in part":                {at(10, 1), []run{of(1, 5), of(4, 2)}, 5},
		"it lacks the position's epoch":         {at(10, 2), []run{of(1, 5), of(4, 9)}, 5},
		"the position has no epoch":             {at(10, -1), []run{of(1, 5), of(4, 2)}, 5},
		"an earlier epoch is over the position": {at(10, 3), []run{of(0, 2), of(1, 12), of(4, 1)}, 2},
		"the first epoch is over the position":  {at(10, 3), []run{of(0, 11), of(1, 2), of(4, 1)}, 0},
		"an earlier epoch ends at the position": {at(10, 2), []run{of(0, 2), of(1, 8), of(4, 3)}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			onOldAndNew(t, 1, func(r *fixture) {
				newModel(r).elect(0, 4, c.log...)
				requireCut(r.read(0, c.from), 0, c.end)
			})
		})
	}
}

func TestACutIsFoundAfterEachElection(t *testing.T) {
	onOldAndNew(t, 1, func(r *fixture) {
		m := newModel(r, of(1, 2))
		reader := r.read(0, beginning)
		reader.awaitValues("1@0 1@1")
		m.elect(0, 2, of(1, 3), of(2, 1))
		reader.awaitValues("1@0 1@1 1@2 2@3")
		m.elect(0, 3, of(1, 2), of(3, 5))
		requireCut(reader, 4, 2)
	})
}

func TestACutIsFoundAfterTwoUncleanElections(t *testing.T) {
	t.Parallel()
	// Epoch 1 ends at offset 2 in what was read. The other replica had gone on with it.
	for name, other := range map[string][]run{
		"past the position":     {of(1, 7), of(5, 2)},
		"short of the position": {of(1, 3), of(5, 9)},
		"and with epoch 3":      {of(1, 3), of(3, 9)},
	} {
		t.Run(name, func(t *testing.T) {
			onOldAndNew(t, 1, func(r *fixture) {
				m := newModel(r)
				m.elect(0, 4, of(1, 2), of(2, 2), of(4, 1))
				reader := r.read(0, beginning)
				reader.awaitValues("1@0 1@1 2@2 2@3 4@4")
				m.elect(0, 5, other...)
				requireCut(reader, 5, 2)
			})
		})
	}
}

func TestAnEpochThatCompactionHasRemovedCostsNoRecord(t *testing.T) {
	onOldAndNew(t, 1, func(r *fixture) {
		newModel(r).elect(0, 3, of(1, 2), run{epoch: 2, records: 4, compacted: true}, of(3, 1))
		requireCut(r.read(0, at(4, 2)), 0, 6) // which is ahead of the reader, so it goes on
	})
}

func TestAPositionIsValidatedOnceForEachLeader(t *testing.T) {
	r := newFixture(t, 2, 1, kfake.MaxVersions(kversion.V2_6_0()))
	asked := rig.CountRequests[*kmsg.OffsetForLeaderEpochRequest](r.Cluster)
	r.produce(0, "a", "b")
	rig.Must(t, r.MoveTopicPartition(orders, 0, 1))
	reader := r.read(0, at(1, 1))
	reader.awaitValues("b")
	r.produce(0, "c")
	reader.awaitValues("b c")
	if asked.Load() != 1 {
		t.Errorf("it asked %d times", asked.Load())
	}
}

func TestAServiceThatCannotValidatePositionsIsRead(t *testing.T) {
	versions := kversion.V2_6_0()
	versions.SetMaxKeyVersion(kmsg.OffsetForLeaderEpoch.Int16(), -1)
	r := newFixture(t, 1, 1, kfake.MaxVersions(versions))
	r.produce(0, "a", "b")
	rig.Must(t, r.MoveTopicPartition(orders, 0, 0))
	r.read(0, at(1, 1)).awaitValues("b")
}

func TestADeposedLeaderHaltsNothing(t *testing.T) {
	t.Parallel()
	for name, from := range map[string]fetch.Position{"a later epoch": at(5, 2), "its own epoch": at(3, 1), "no epoch": at(5, -1)} {
		t.Run(name, func(t *testing.T) {
			onOldAndNew(t, 3, func(r *fixture) {
				m, old := newModel(r, of(1, 2)), r.metadata()
				// The fetcher's first view is the old one, whichever broker it asks. After that only broker 0 has it.
				var opened, healed atomic.Bool
				rig.Intercept(r.Cluster, func(request *kmsg.MetadataRequest) kmsg.Response {
					if !opened.Load() || r.CurrentNode() == 0 && !healed.Load() {
						return serve(old, request)
					}
					return nil
				})
				r.fetcher()
				m.elect(1, 2, of(1, 3), of(2, 3))
				opened.Store(true)
				reader := r.read(0, from)
				reader.await("it has read on or heard why not", func() bool { return reader.problem != nil && reader.final == nil || len(reader.values) > 0 })
				healed.Store(true)
				reader.await("it has read to the end", func() bool { return reader.demand.From == at(6, 2) })
			})
		})
	}
}

func TestAViewThatIsOlderThanThePositionIsReportedAndOutlived(t *testing.T) {
	onOldAndNew(t, 1, func(r *fixture) {
		m := newModel(r, of(1, 2))
		reader := r.read(0, at(4, 2))
		reader.awaitProblem(fetch.ErrOutdated)
		m.elect(0, 2, of(1, 3), of(2, 2))
		reader.awaitValues("2@4")
	})
}
