package topology_test

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/kafka/topology/topologytest"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const often = time.Millisecond

func asAtFirst(v *topology.View) bool {
	return slices.Equal(v.Topics["orders"].Leaders, []topology.Leader{{Broker: 1, Epoch: 1}, {Broker: 1, Epoch: 1}})
}

func eachTopic(edit func(*kmsg.MetadataResponseTopic)) topologytest.Edit {
	return func(_ int32, answer *kmsg.MetadataResponse) {
		for i := range answer.Topics {
			edit(&answer.Topics[i])
		}
	}
}

func ledBy(broker, epoch int32) topologytest.Edit {
	return eachTopic(func(t *kmsg.MetadataResponseTopic) {
		for i := range t.Partitions {
			t.Partitions[i].Leader, t.Partitions[i].LeaderEpoch = broker, epoch
		}
	})
}

// lags are the ways in which a broker can be behind.
var lags = map[string]topologytest.Edit{
	"an earlier leader": ledBy(0, 0),
	"fewer partitions": eachTopic(func(t *kmsg.MetadataResponseTopic) {
		t.Partitions = slices.DeleteFunc(t.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Partition > 0 })
	}),
	"an omitted topic": func(_ int32, answer *kmsg.MetadataResponse) { answer.Topics = nil },
	"an unknown topic": eachTopic(func(t *kmsg.MetadataResponseTopic) {
		t.ErrorCode, t.Partitions = kerr.UnknownTopicOrPartition.Code, nil
	}),
	"an earlier incarnation": func(broker int32, answer *kmsg.MetadataResponse) {
		if len(answer.Topics) > 0 && answer.Topics[0].TopicID != [16]byte{} {
			answer.Topics[0].TopicID = [16]byte{1}
			ledBy(0, 7)(broker, answer)
		}
	},
}

func withAndWithoutIDs(t *testing.T, test func(t *testing.T, ids topologytest.Edit)) {
	t.Parallel()
	t.Run("with IDs", func(t *testing.T) { test(t, func(int32, *kmsg.MetadataResponse) {}) })
	t.Run("without IDs", func(t *testing.T) { test(t, topologytest.NoIDs) })
}

func TestTheViewHoldsTheWatchedTopicsThatExist(t *testing.T) {
	r := newFixture(t, kfake.ClusterID("east"), kfake.SeedTopics(1, "other"))
	first := r.watch(time.Hour, "orders", "absent")
	rig.Must(t, first.err)
	if first.ClusterID != "east" || len(first.Topics) != 1 || first.Topics["orders"].ID != r.TopicInfo("orders").TopicID || !asAtFirst(first.View) {
		t.Errorf("the view is %+v", first.View)
	}
	if _, ok := first.Leader("orders", 2); ok {
		t.Error("a partition that does not exist has a leader")
	}
}

func TestRefreshDoesNotWaitForTheInterval(t *testing.T) {
	r := newFixture(t)
	first := r.watch(time.Hour)
	rig.Must(t, r.MoveTopicPartition("orders", 0, 2))
	r.watcher.Refresh()
	if leader, _ := r.next().Leader("orders", 0); leader != (topology.Leader{Broker: 2, Epoch: 2}) || !asAtFirst(first.View) {
		t.Errorf("the leader is %+v, and the first view %+v", leader, first.View)
	}
}

func TestNewTopicsPartitionsAndLostLeadersAreSeen(t *testing.T) {
	r := newFixture(t)
	r.watch(often)
	rig.Must(t, r.CreateTopic("refunds", 1, nil))
	_, err := kadm.NewClient(r.client).UpdatePartitions(t.Context(), 3, "orders")
	rig.Must(t, err)
	r.await("both are seen", func(v *topology.View) bool { return len(v.Topics) == 2 && len(v.Topics["orders"].Leaders) == 3 })
	for _, epoch := range []int32{1, -1} {
		r.Set(ledBy(-1, epoch))
		r.await("there is no leader", func(v *topology.View) bool { _, led := v.Leader("orders", 0); return !led })
		r.Set()
		r.await("there is a leader", func(v *topology.View) bool { _, led := v.Leader("orders", 0); return led })
	}
}

func TestATopicInTroubleStaysAsItWas(t *testing.T) {
	r := newFixture(t)
	r.watch(often)
	r.Set(eachTopic(func(t *kmsg.MetadataResponseTopic) { t.ErrorCode, t.Partitions = kerr.LeaderNotAvailable.Code, nil }))
	r.always(asAtFirst)
}

func TestAnEmptyAnswerIsNoView(t *testing.T) {
	r := newFixture(t)
	starting := func(_ int32, answer *kmsg.MetadataResponse) { answer.Brokers, answer.Topics = nil, nil }
	r.Set(starting)
	if first := r.watch(often); first.err == nil {
		t.Fatalf("the first view is %+v", first.View)
	}
	r.Set()
	r.await("the topic is seen", asAtFirst)
	r.Set(starting)
	r.always(asAtFirst)
}

func TestALaggingBrokerIsNotBelieved(t *testing.T) {
	withAndWithoutIDs(t, func(t *testing.T, ids topologytest.Edit) {
		for name, lag := range lags {
			t.Run(name, func(t *testing.T) {
				r := newFixture(t)
				r.Set(ids, topologytest.On(lag, 0))
				if first := r.watch(often, "orders"); !asAtFirst(first.View) {
					t.Fatalf("the seed was believed: %+v, %v", first.View, first.err)
				}
				r.always(asAtFirst)
			})
		}
	})
}

func TestLaggingBrokersDoNotOutvoteALaterLeader(t *testing.T) {
	withAndWithoutIDs(t, func(t *testing.T, ids topologytest.Edit) {
		r := newFixture(t)
		r.Set(ids, topologytest.On(lags["an earlier leader"], 0, 2), topologytest.On(lags["fewer partitions"], 0, 2))
		r.watch(often)
		r.always(asAtFirst)
	})
}

func TestATopicWithAnIDNeverGoesBack(t *testing.T) {
	r := newFixture(t)
	r.watch(often)
	r.Set(lags["an earlier leader"], lags["fewer partitions"])
	r.always(asAtFirst)
}

func TestBrokersThatCannotBeReachedConfirmNothing(t *testing.T) {
	r := newFixture(t)
	r.watch(often)
	r.ControlKey(int16(kmsg.Metadata), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.KeepControl()
		return nil, kerr.NetworkException, r.CurrentNode() != 0
	})
	r.next()
	r.next()
	r.Set(topologytest.On(lags["an omitted topic"], 0))
	for range 3 {
		if a := r.next(); !asAtFirst(a.View) {
			t.Fatalf("the view is %+v", a.View)
		}
	}
}

func TestADeletedTopicGoes(t *testing.T) {
	withAndWithoutIDs(t, func(t *testing.T, ids topologytest.Edit) {
		r := newFixture(t)
		r.Set(ids)
		r.watch(often)
		rig.Must(t, r.DeleteTopic("orders"))
		r.await("it is gone", func(v *topology.View) bool { return len(v.Topics) == 0 })
	})
}

func TestARecreatedTopicStartsAgain(t *testing.T) {
	withAndWithoutIDs(t, func(t *testing.T, ids topologytest.Edit) {
		for name, brokers := range map[string]int{"one broker": 1, "seven brokers": 7} {
			t.Run(name, func(t *testing.T) {
				r := newFixture(t, kfake.NumBrokers(brokers))
				r.Set(ids)
				r.watch(time.Hour)
				rig.Must(t, r.DeleteTopic("orders"))
				rig.Must(t, r.CreateTopic("orders", 1, nil))
				r.watcher.Refresh()
				r.await("the new topic is seen", func(v *topology.View) bool {
					r.watcher.Refresh()
					return slices.Equal(v.Topics["orders"].Leaders, []topology.Leader{{Broker: r.LeaderFor("orders", 0)}})
				})
			})
		}
	})
}
