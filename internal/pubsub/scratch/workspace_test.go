package scratch

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func startSharing(t *testing.T) (*pubsubd.Server, *Workspace) {
	server, conn := start(t)
	w := NewWorkspace(conn, "p", "test")
	w.Share()
	return server, w
}

func createIn(t *testing.T, w *Workspace) *Subscription {
	s, err := w.Create(t.Context(), Options{Topic: topic})
	rig.Must(t, err)
	s.rest = 0
	t.Cleanup(func() { rig.Must(t, s.Delete(t.Context())) })
	return s
}

func TestAFullWindowHoldsBackAllButDeletes(t *testing.T) {
	server, w := startSharing(t)
	w.pace.limit = 2 * callsPerRead
	var arrived atomic.Int64
	server.SetHook(func(pubsubd.Call) (none pubsubd.Fault) { arrived.Add(1); return none })
	soon := func() context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), 5*admissionStep)
		t.Cleanup(cancel)
		return ctx
	}
	done, err := w.Admit(t.Context())
	rig.Must(t, err)
	s := createIn(t, w)
	if _, err := w.Admit(soon()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a second read was let in without room for both: %v", err)
	}
	done()
	_, err = w.Admit(t.Context())
	rig.Must(t, err)

	for arrived.Load() < int64(w.pace.limit) {
		rig.Must(t, s.beat(t.Context(), time.Now()))
	}
	if err := s.beat(soon(), time.Now()); !pubsub.OverQuota(err) || arrived.Load() != int64(w.pace.limit) {
		t.Errorf("%d calls have arrived, and the last got %v", arrived.Load(), err)
	}
	rig.Must(t, s.Delete(t.Context()))
	rig.Equal(t, "the backlog once it is deleted", server.Backlog(s.Name), -1)

	w.pace.window = time.Nanosecond
	createIn(t, w)
}

func TestACallOutlastsAQuotaThatOthersHaveUsedUp(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{PubSub: pubsubd.Options{AdminQuota: 1}})
	r.PubSubTopic(topic)
	w := NewWorkspace(r.Conn, "p", "test")
	w.pace.hold = 200 * time.Millisecond
	_, err := w.Topic(t.Context(), topic)
	rig.Must(t, err)
	var waiting sync.WaitGroup
	waiting.Go(func() { _, err = w.Topic(t.Context(), topic) })
	rig.Eventually(t, "it is refused, and other calls are held back", func() bool {
		w.pace.mu.Lock()
		defer w.pace.mu.Unlock()
		return w.pace.room() == 0
	})
	r.PubSub.AdvanceClock(time.Minute)
	waiting.Wait()
	rig.Must(t, err)
}

func TestAnEarlierListingDoesNotShowASubscriptionAsAttached(t *testing.T) {
	_, w := startSharing(t)
	s := createIn(t, w)
	rig.Must(t, s.checkAttached(t.Context()))
	_, err := pubsubpb.NewPublisherClient(w.Conn()).DeleteTopic(t.Context(), &pubsubpb.DeleteTopicRequest{Topic: topic})
	rig.Must(t, err)
	if err := s.Drain(t.Context(), takeAll, func() End { return End{} }); err == nil || !strings.Contains(err.Error(), "lost its topic") {
		t.Errorf("got %v", err)
	}
}

func TestASharedClockReadingBoundsALaterSubscription(t *testing.T) {
	t.Parallel()
	const slack = 10 * time.Millisecond
	timing := pubsub.Timing{ExpirySlack: slack + time.Millisecond} // an expiry is rounded too
	for _, off := range []time.Duration{-slack, slack} {
		t.Run(off.String(), func(t *testing.T) {
			server, w := startSharing(t)
			server.SetClockSkew(time.Hour)
			server.SetExpiryError(off, off)
			publish := func() (published time.Time) {
				defer server.Observe(func(_ string, m *pubsubpb.PubsubMessage) { published = m.GetPublishTime().AsTime() })()
				rig.Must(t, server.Publish(topic, &pubsubpb.PubsubMessage{Data: []byte("x")}))
				return published
			}
			_, err := createIn(t, w).EndPoint(t.Context(), timing)
			rig.Must(t, err)
			time.Sleep(5 * slack) // so that the first's bounds do not hold for the second
			before, s, after := publish(), createIn(t, w), publish()
			point, err := s.EndPoint(t.Context(), timing)
			rig.Must(t, err)
			if point.Latest.Before(before) || point.Earliest.After(after) || (point.Skew-time.Hour).Abs() > point.Blur {
				t.Errorf("it was made between %v and %v, and got %+v", before, after, point)
			}
			rig.Equal(t, "snapshots", server.SnapshotStats().Taken, 1)

			w.clock.answered = w.clock.answered.Add(-sharedFor)
			_, err = createIn(t, w).EndPoint(t.Context(), timing)
			rig.Must(t, err)
			rig.Equal(t, "snapshots once the reading is old", server.SnapshotStats().Taken, 2)
		})
	}
}
