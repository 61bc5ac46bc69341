package redrive

import (
	"bytes"
	"errors"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

func TestListingConsumesNothingAndShowsALetterOnce(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *fixture) {
		first, second := fromKafka("orders", 1, "a", "1"), fromKafka("orders", 2, "b", strings.Repeat("large", 2_100_000))
		first.Time = second.Time.Add(time.Hour) // it was retried for longer
		r.write(second, first, first)
		for range 2 {
			wantList(t, "letters", ids(r.list(Query{})), first.ID(), second.ID())
			rig.Equal(t, "leases left", r.PubSub.Outstanding(deadSub), 0)
		}
		r.with(Query{Filter: Filter{IDs: []string{second.ID()}}, WithPayloads: true}, func(_ *Client, listing *Listing) {
			letter, err := listing.Letter(listing.Entries[0])
			rig.Must(t, err)
			rig.Equal(t, "the value is whole", bytes.Equal(letter.Value, second.Value), true)
		})
	})
}

func TestQueries(t *testing.T) {
	r := newFixture(t, inKafka)
	a, b, c := fromKafka("orders", 1, "k", "v"), fromKafka("clicks", 2, "k", "v"), r.fromPubSub(3, "k", "v")
	b.Source.Partition = 0
	r.write(a, b, c)
	for name, test := range map[string]struct {
		query Query
		want  []string
	}{
		"route":        {Query{Routes: []string{"orders"}}, []string{a.ID(), c.ID()}},
		"id":           {Query{Filter: Filter{IDs: []string{b.ID(), c.ID()}}}, []string{b.ID(), c.ID()}},
		"reason":       {Query{Filter: Filter{Reasons: []deadletter.Reason{deadletter.TooLarge}}}, []string{c.ID()}},
		"time":         {Query{Filter: Filter{Since: b.Time, Until: c.Time}}, []string{b.ID()}},
		"topic":        {Query{Filter: Filter{Topics: []string{"clicks"}}}, []string{b.ID()}},
		"partition":    {Query{Filter: Filter{Partitions: []int32{0}}}, []string{b.ID()}},
		"offset":       {Query{Filter: Filter{Offsets: []Range{{0, 1}}}}, []string{a.ID()}},
		"subscription": {Query{Filter: Filter{Subscriptions: []string{"orders-ferry"}}}, []string{c.ID()}},
		"limit":        {Query{Limit: 2}, []string{a.ID(), b.ID()}},
		"exact limit":  {Query{Limit: 3}, []string{a.ID(), b.ID(), c.ID()}},
	} {
		listing := r.list(test.query)
		wantList(t, name, ids(listing), test.want...)
		rig.Equal(t, name+" is truncated", listing.Truncated, name == "limit")
	}
}

func TestIncompleteLetterIsReportedUntilItIsWrittenAgain(t *testing.T) {
	r := newFixture(t, inPubSub)
	letter := fromKafka("orders", 1, "k", strings.Repeat("x", 10_000_001))
	var parts atomic.Int32
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == pubsubd.MethodPublish && parts.Add(1) > 1 {
			return pubsubd.Fault{Err: status.Error(codes.Unavailable, "down")}
		}
		return pubsubd.Fault{}
	})
	rig.Equal(t, "the write's error", status.Code(r.writer.Write(t.Context(), inPubSub, letter)), codes.Unavailable)
	entry := r.list(Query{Routes: []string{"orders"}}).Entries[0]
	rig.Equal(t, "entry", entry.ID+" "+string(entry.State)+": "+entry.Problem, letter.ID()+" incomplete: found 1 of its 3 parts")

	r.PubSub.SetHook(nil)
	letter.Time = letter.Time.Add(time.Minute)
	r.write(letter)
	listing := r.list(Query{})
	wantList(t, "letters", ids(listing), letter.ID())
	rig.Equal(t, "state", listing.Entries[0].State, Waiting)
}

func TestWhatCannotBeRedrivenIsListedAndLeftAlone(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *fixture) {
		elsewhere := fromKafka("orders", 1, "k", "v")
		elsewhere.Destination = "projects/sandbox/topics/clicks"
		r.write(elsewhere)
		r.Produce(&kgo.Record{Topic: "dead", Value: []byte("a stranger's")})
		rig.Must(t, r.PubSub.Publish(inPubSub.PubSubTopic, &pubsubpb.PubsubMessage{Data: []byte("a stranger's")}))

		r.wantRedriven(Query{}, 0)
		listing := r.list(Query{})
		wantList(t, "stranded and unreadable", []int{listing.Count(Stranded), listing.Count(Unreadable)}, 1, 1)
		rig.Equal(t, "messages published", len(r.messages()), 0)
	})
}

func TestLetterReachesOnlyRoutesOfItsDeadLetterTopic(t *testing.T) {
	r := newFixture(t, inKafka)
	r.cfg.Routes[1].DeadLetter.KafkaTopic = "clicks.dead"
	r.write(fromKafka("clicks", 1, "k", "v"))
	listing := r.list(Query{})
	rig.Equal(t, "stranded letters", listing.Count(Stranded), 1)
	wantList(t, "missing topics", listing.MissingTopics, "clicks.dead")
}

func TestUnreadableBoxIsNotAnEmptyOne(t *testing.T) {
	onBothKinds(t, func(t *testing.T, r *fixture) {
		r.write(fromKafka("orders", 1, "k", "v"))
		r.PubSub.Deny(deadSub, "")
		r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "dead", Err: kerr.TopicAuthorizationFailed, Count: -1})
		r.with(Query{}, func(client *Client, listing *Listing) {
			rig.Equal(t, "a right is reported missing", denied(errors.Join(listing.Unread...)), true)
			_, err := client.Redrive(t.Context(), listing, Options{})
			rig.Equal(t, "a redrive is refused", problem.Is(err, problem.Unreachable), true)
		})
	})
}

func TestLeasesOutlastTheirDeadline(t *testing.T) {
	r := newFixture(t, inPubSub)
	r.cfg.PubSub.AckDeadline = 3 * time.Second
	r.write(fromKafka("orders", 1, "k", "v"))
	extended := make(chan struct{}, 100)
	r.with(Query{}, func(*Client, *Listing) {
		r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
			if call.Method == pubsubd.MethodModifyAckDeadline {
				extended <- struct{}{}
			}
			return pubsubd.Fault{}
		})
		for range 4 {
			<-extended
		}
		rig.Equal(t, "leases held", r.PubSub.Outstanding(deadSub), 1)
	})
	rig.Equal(t, "leases left", r.PubSub.Outstanding(deadSub), 0)
}

func TestPileKeepsMostOfALargeTopicOutOfMemory(t *testing.T) {
	const letters, size = 200, 500_000
	r := newFixture(t, inKafka)
	for n := range int64(letters) {
		r.write(fromKafka("orders", n, "k", strings.Repeat("x", size)))
	}
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // empties the pools
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := live()
	r.with(Query{WithPayloads: true}, func(_ *Client, listing *Listing) {
		if leased := live() - before; leased > 2*spoolBudget {
			t.Errorf("a pile of %d bytes holds %d in memory", letters*size, leased)
		}
		last, err := listing.Letter(listing.Entries[letters-1])
		rig.Must(t, err)
		rig.Equal(t, "the last letter", string(last.Value) == strings.Repeat("x", size), true)
	})
}

func TestAnEmptyPullDoesNotEndTheListing(t *testing.T) {
	r := newFixture(t, inPubSub)
	letter := fromKafka("orders", 1, "k", "v")
	r.write(letter)
	// Every pull finds the letter leased, and only a stream gets it.
	r.Pull(deadSub, 1)
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == pubsubd.MethodStreamingPull {
			r.PubSub.ExpireLeases(deadSub)
		}
		return pubsubd.Fault{}
	})
	wantList(t, "letters", ids(r.list(Query{})), letter.ID())
	rig.Equal(t, "leases left", r.PubSub.Outstanding(deadSub), 0)
}

func TestAListingThatStopsEarlyGivesEverythingBack(t *testing.T) {
	r := newFixture(t, inPubSub)
	for n := range int64(50) {
		r.write(fromKafka("orders", n, "k", "v"))
	}
	rig.Equal(t, "truncated", r.list(Query{Limit: 3}).Truncated, true)
	rig.Equal(t, "leases left", r.PubSub.Outstanding(deadSub), 0)
	rig.Equal(t, "letters", len(r.list(Query{}).Entries), 50)
	rig.Equal(t, "snapshots", r.PubSub.SnapshotStats().Taken, 0)
}

func TestNoStreamIsOpenedOnGooglesEmulator(t *testing.T) {
	r := newFixture(t, inPubSub)
	r.write(fromKafka("orders", 1, "k", "v"))
	r.PubSub.SetHook(func(call pubsubd.Call) (fault pubsubd.Fault) {
		if call.Method == "ValidateSchema" || call.Method == pubsubd.MethodStreamingPull {
			fault.Err = status.Error(codes.Unimplemented, "Unimplemented")
		}
		return fault
	})
	rig.Equal(t, "letters", len(r.list(Query{}).Entries), 1)
}
