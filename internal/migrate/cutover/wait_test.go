package cutover

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

// A waiting is a cutover with Wait, in the background, and the group's one member.
type waiting struct {
	*world
	member    *kgo.Client
	readies   atomic.Int32
	interrupt context.CancelFunc
	ended     chan struct{}
	report    *Report
	err       error
}

// startWaiting returns once the cutover is ready.
func startWaiting(w *world, grace time.Duration, edits ...func(*Options)) *waiting {
	c := &waiting{world: w, member: w.Join("billing", "orders"), ended: make(chan struct{})}
	options := Options{Wait: true, Timing: quickTiming(), Ready: func(*Report) { c.readies.Add(1) }}
	options.Grace, options.BridgeTimeout = grace, rig.Timeout
	for _, edit := range edits {
		edit(&options)
	}
	ctx, interrupt := context.WithCancel(w.t.Context())
	c.interrupt = interrupt
	go func() {
		defer close(c.ended)
		c.report, c.err = w.run(ctx, options)
	}()
	w.t.Cleanup(func() { interrupt(); <-c.ended })
	c.awaitReady(1)
	return c
}

func (c *waiting) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (c *waiting) awaitReady(times int32) {
	c.t.Helper()
	rig.Eventually(c.t, "it is ready", func() bool { return c.readies.Load() >= times || c.hasEnded() })
	if c.hasEnded() {
		c.t.Fatalf("it ended early: %v", c.err)
	}
}

// consume commits as the member.
func (c *waiting) consume(offsets ...int) {
	commits := map[int32]kgo.EpochOffset{}
	for p, offset := range offsets {
		c.offsets[p], commits[int32(p)] = offset, kgo.EpochOffset{Epoch: -1, Offset: int64(offset)}
	}
	c.member.CommitOffsetsSync(c.t.Context(), map[string]map[int32]kgo.EpochOffset{"orders": commits},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, _ *kmsg.OffsetCommitResponse, err error) {
			rig.Must(c.t, err)
		})
}

func (c *waiting) stop() Subscription {
	c.t.Helper()
	c.member.Close()
	rig.Eventually(c.t, "it has ended", c.hasEnded)
	rig.Must(c.t, c.err)
	rig.Equal(c.t, "phase", c.entry().Phase, state.OnPubSub)
	return c.report.Subscriptions[0]
}

func (c *waiting) expectRefused(says string) {
	c.t.Helper()
	rig.Eventually(c.t, "it has ended", c.hasEnded)
	if !problem.Is(c.err, problem.Refused) || !strings.Contains(c.err.Error(), says) {
		c.t.Fatalf("got %v, want a refusal that says %q", c.err, says)
	}
}

func (c *waiting) traffic() {
	for p := range partitions {
		c.produce(p, 10, 4)
	}
	c.bridge()
}

func TestWaitFollowsARunningGroup(t *testing.T) {
	t.Parallel()
	cases := map[string]func(*testing.T){}
	for name, s := range map[string]setup{
		"plain": {}, "held keys": {heldKeys: true}, "batched": {batched: true}, "exactly-once": {exactlyOnce: true},
		"no retention": {noRetention: true}, "both ways": {both: true},
	} {
		cases[name] = func(t *testing.T) {
			c := startWaiting(standard(t, s), time.Second)
			// All slow work is done: from here on it neither seeks nor makes anything.
			var slow atomic.Int32
			c.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
				if call.Method == "Seek" || strings.HasPrefix(call.Method, "Create") {
					slow.Add(1)
				}
				return pubsubd.Fault{}
			})
			if s.both {
				c.publish()
				c.receive(1)
				c.publish()
			}
			c.traffic()
			c.consume(50, 50, 40)
			rig.Eventually(t, "the consumed messages are acked", func() bool { return c.PubSub.Backlog(billing) <= 15 })
			c.traffic()
			c.consume(55, 60, 47)
			done := c.stop()
			rig.Equal(t, "repeats", c.expectDelivery(done.Repeats), done.Repeats)
			if done.Repeats > 0 != s.batched || slow.Load() > 0 || done.Topics[0].Offsets[2] != 47 {
				t.Errorf("%d slow calls, and %+v", slow.Load(), done)
			}
		}
	}
	together(t, cases)
}

func TestWaitCopesWithWhatAGroupDoes(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"it is empty for a moment": func(t *testing.T) {
			c := startWaiting(standard(t, setup{}), time.Hour)
			c.member.Close()
			looks := rig.CountRequests[*kmsg.DescribeGroupsRequest](c.Kafka)
			rig.Eventually(t, "it has seen the group empty", func() bool { return looks.Load() > 20 })
			c.member = c.Join("billing", "orders")
			c.consume(40, 40, 40)
			rig.Eventually(t, "it follows the new member", func() bool { return c.PubSub.Backlog(billing) == 0 })
			rig.Equal(t, "phase", c.entry().Phase, state.CuttingOver)
		},
		"it comes back afterwards": func(t *testing.T) {
			c := startWaiting(standard(t, setup{}), time.Second)
			c.stop()
			c.member = c.Join("billing", "orders")
			c.expectRefusal(Options{}, "back in Kafka")
			c.consume(36)
			c.member.Close()
			c.expectRefusal(Options{}, "back in Kafka")
		},
		"it is rewound past what was acked": func(t *testing.T) {
			c := startWaiting(standard(t, setup{}), time.Second)
			c.consume(35, 5, 23)
			c.awaitReady(2)
			rig.Equal(t, "repeats", c.stop().Repeats, 0)
			c.expectDelivery(0)
		},
		"it stops ahead of the bridge": func(t *testing.T) {
			c := startWaiting(standard(t, setup{}), 100*time.Millisecond)
			c.produce(0, 10, 4)
			c.consume(45)
			c.member.Close()
			if rig.Within(time.Second, c.hasEnded) {
				t.Fatalf("it did not wait for the bridge: %v", c.err)
			}
			c.bridge()
			c.expectDelivery(c.stop().Repeats)
		},
		"it leaves a record that the bridge gave up meanwhile": func(t *testing.T) {
			c := startWaiting(standard(t, setup{}), time.Second)
			c.produce(1, 2, 1)
			c.published[1]++
			c.bridge()
			c.expectRefused("offset 40 of orders/1")
			rig.Equal(t, "phase", c.entry().Phase, state.OnKafka)
		},
		"it commits in a new partition": func(t *testing.T) {
			w := newWorld(t, setup{})
			w.history(1)
			w.consume(5)
			c := startWaiting(w, time.Second)
			_, err := w.Admin.CreatePartitions(t.Context(), 1, "orders")
			rig.Must(t, err)
			c.member.CommitOffsetsSync(t.Context(), map[string]map[int32]kgo.EpochOffset{"orders": {3: {Epoch: -1}}}, nil)
			c.expectRefused("has gained partitions")
		},
		"it moves while too far behind to be followed": func(t *testing.T) {
			w := newWorld(t, setup{})
			w.history(10)
			w.consume(0, 0, 0)
			c := startWaiting(w, time.Second, func(o *Options) { o.limit = 100 })
			c.consume(50)
			c.expectRefused("too far behind")
		},
		"it stops while the bridge is stuck in one partition": func(t *testing.T) {
			c := startWaiting(standard(t, setup{}), time.Second, func(o *Options) { o.BridgeTimeout = 2 * time.Second })
			c.produce(0, 2, 1)
			c.consume(42)
			c.member.Close()
			rig.Eventually(t, "it has ended", func() bool {
				c.produce(1, 1, 1)
				c.bridgeTo(1, len(c.log[1]))
				return c.hasEnded()
			})
			c.expectRefused("offset 40 of orders/0")
		},
		"it leaves during a look that outlasts the grace": func(t *testing.T) {
			const grace = time.Second
			c := startWaiting(standard(t, setup{}), grace)
			stalled, release := make(chan struct{}), make(chan struct{})
			c.Kafka.ControlKey(int16(kmsg.ListOffsets), func(kmsg.Request) (kmsg.Response, error, bool) {
				c.Kafka.DropControl()
				close(stalled)
				c.Kafka.SleepControl(func() { <-release })
				return nil, nil, false
			})
			<-stalled
			time.Sleep(grace)
			c.member.Close()
			left := time.Now()
			close(release)
			c.stop()
			if time.Since(left) < grace {
				t.Error("it did not wait out the grace")
			}
		},
		"it runs on through an outage of each system": func(t *testing.T) {
			c := startWaiting(standard(t, setup{}), time.Second, func(o *Options) { o.Patience = time.Minute })
			var refused atomic.Int32
			c.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
				if call.Method == pubsubd.MethodAcknowledge && call.Resource == billing && refused.Add(1) <= int32(retry.Calls.Attempts) {
					return pubsubd.Fault{Err: status.Error(codes.Unavailable, "down")}
				}
				return pubsubd.Fault{}
			})
			c.consume(40, 40, 40)
			until := time.Now().Add(2 * time.Second)
			c.Kafka.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
				c.Kafka.KeepControl()
				return nil, errors.New("down"), request.Key() != int16(kmsg.Heartbeat) && time.Now().Before(until)
			})
			rig.Eventually(t, "all is acked", func() bool { return c.PubSub.Backlog(billing) == 0 && time.Now().After(until) })
			rig.Equal(t, "repeats", c.stop().Repeats, 0)
		},
		"the operator calls it off": func(t *testing.T) {
			c := startWaiting(standard(t, setup{}), time.Second)
			c.interrupt()
			<-c.ended
			rig.Equal(t, "phase", c.entry().Phase, state.OnKafka)
			rig.Equal(t, "leases", c.PubSub.Outstanding(billing), 0)
			c.member.Close()
			c.expectExact(SeekToTime)
		},
	})
}

func TestWaitSparesTheBrokers(t *testing.T) {
	t.Parallel()
	c := startWaiting(standard(t, setup{}), time.Second, func(o *Options) { o.Quiet = poll })
	began, looks := time.Now(), rig.CountRequests[*kmsg.OffsetFetchRequest](c.Kafka)
	time.Sleep(2 * poll)
	if asked, most := looks.Load(), 2*int64(time.Since(began)/poll+2); asked > most {
		t.Errorf("it asked for offsets %d times, and may %d times", asked, most)
	}
}
