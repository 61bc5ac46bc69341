package probe

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topicferry/topicferry/internal/assess/doctor"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	project = "sandbox"
	slack   = 100 * time.Millisecond
)

type world struct {
	*rig.Rig
	t       *testing.T
	conn    grpc.ClientConnInterface
	options Options
}

// newWorld has a topic and a subscription of the user's. Its limits leave a busy machine much room.
func newWorld(t *testing.T, rough bool) *world {
	t.Helper()
	t.Parallel()
	w := &world{Rig: rig.Start(t, rig.Options{PubSub: pubsubd.Options{Rough: rough}}), t: t}
	rig.Must(t, w.CreatePubSubTopic("orders"))
	rig.Must(t, w.CreateSubscription("billing", "orders"))
	if rough {
		w.PubSub.SetCreationDelay(100 * time.Millisecond)
		w.PubSub.SetExpiryError(-slack, slack)
	}
	w.conn, w.options = w.Conn, Options{
		Timing: pubsub.Timing{
			SeekDelay: rig.Timeout, Quiet: 100 * time.Millisecond, LongQuiet: rig.Timeout, ClockMargin: rig.Timeout, ExpirySlack: slack,
		},
		Propagation: rig.Timeout, Subscriptions: 3, Held: 200, Idle: 3 * slack,
	}
	return w
}

func (w *world) probe() Report { return Run(w.t.Context(), w.conn, project, w.options) }

// experiment runs one alone, and returns its status, its findings and the figures as text.
func (w *world) experiment(run func(*probe, context.Context) error) (doctor.Status, string) {
	ctx := w.t.Context()
	p := &probe{Options: w.options, bench: newBench(w.conn, project), check: &doctor.Check{Status: doctor.Pass}}
	rig.Must(w.t, p.makeTopic(ctx))
	p.couldNotTell(ctx, run(p, ctx))
	return p.check.Status, fmt.Sprint(p.check.Findings, p.figures)
}

func (w *world) resources() string {
	ctx, parent := w.t.Context(), "projects/"+project
	topics, err := w.Topics.ListTopics(ctx, &pubsubpb.ListTopicsRequest{Project: parent})
	rig.Must(w.t, err)
	subscriptions, err := w.Subscriptions.ListSubscriptions(ctx, &pubsubpb.ListSubscriptionsRequest{Project: parent})
	rig.Must(w.t, err)
	snapshots, err := pubsub.ListSnapshots(ctx, w.Subscriptions, project)
	rig.Must(w.t, err)
	return strings.Join(lists.Map(slices.Concat(
		lists.Map(topics.GetTopics(), (*pubsubpb.Topic).GetName),
		lists.Map(subscriptions.GetSubscriptions(), (*pubsubpb.Subscription).GetName),
		lists.Map(snapshots, (*pubsubpb.Snapshot).GetName),
	), pubsub.ShortName), " ")
}

func (w *world) wantNothingLeft() {
	w.t.Helper()
	rig.Equal(w.t, "resources", w.resources(), "orders billing")
}

func notPassed(report Report) string {
	checks := lists.Filter(report.Checks, func(c doctor.Check) bool { return c.Status != doctor.Pass })
	return strings.Join(lists.Map(checks, func(c doctor.Check) string { return string(c.Status) + " " + c.Name }), ", ")
}

func figure(report Report, name string) (value float64, measured bool) {
	at := slices.IndexFunc(report.Figures, func(f Figure) bool { return f.Name == name })
	if at < 0 {
		return 0, false
	}
	return report.Figures[at].Value, true
}

func TestASoundServerIsSafeAndIsLeftAsItWas(t *testing.T) {
	for name, rough := range map[string]bool{"plain": false, "rough": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, rough)
			w.PubSub.SetClockSkew(-time.Hour)
			w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
				if !scratch.Is(call.Resource) && !strings.HasPrefix(call.Method, "List") {
					t.Errorf("called %s on %s", call.Method, call.Resource)
				}
				return pubsubd.Fault{}
			})
			if rough {
				w.PubSub.HoldKeys()
			}
			report := w.probe()
			if report.Verdict != Safe || notPassed(report) != "" {
				t.Fatalf("%+v", report)
			}
			want := map[string]float64{"redelivered_same_request": 0, "redelivered_others": 0, "held_messages": 200, "held_requests_of_a_key": 10}
			if rough {
				want["redelivered_same_request"], want["held_requests_of_a_key"], want["messages_per_response"] = 50, 1, 1
			}
			for name, value := range want {
				got, measured := figure(report, name)
				rig.Equal(t, name, fmt.Sprint(got, measured), fmt.Sprint(value, true))
			}
			w.wantNothingLeft()
		})
	}
}

func TestAnUnsafeServerIsSaidToBe(t *testing.T) {
	w := newWorld(t, true)
	w.PubSub.SetExpiryError(time.Minute, time.Minute)
	w.PubSub.Deny("", pubsubd.MethodModifyAckDeadline)
	report := w.probe()
	rig.Equal(t, "verdict", report.Verdict, Unsafe)
	rig.Equal(t, "checks", notPassed(report), "fail snapshot-expiry, fail seek-delay, unknown redelivery")
	w.wantNothingLeft()
}

// editingConn shows edit the request and the reply of each call that has succeeded, and each response of a stream.
type editingConn struct {
	grpc.ClientConnInterface
	edit func(request, reply any)
}

func (c editingConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	err := c.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
	if err == nil {
		c.edit(request, reply)
	}
	return err
}

func (c editingConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := c.ClientConnInterface.NewStream(ctx, desc, method, options...)
	return editingStream{stream, c.edit}, err
}

type editingStream struct {
	grpc.ClientStream
	edit func(request, reply any)
}

func (s editingStream) RecvMsg(message any) error {
	if err := s.ClientStream.RecvMsg(message); err != nil {
		return err
	}
	frame, response := message.(*rawproto.Frame), new(pubsubpb.StreamingPullResponse)
	if err := proto.Unmarshal(frame.Pieces.Materialize(), response); err != nil {
		return err
	}
	s.edit(nil, response)
	encoded, err := proto.Marshal(response)
	frame.Pieces = mem.BufferSlice{mem.SliceBuffer(encoded)}
	return err
}

func (w *world) editResponses(edit func(*pubsubpb.StreamingPullResponse)) {
	w.conn = editingConn{w.conn, func(_, reply any) {
		if response, ok := reply.(*pubsubpb.StreamingPullResponse); ok {
			edit(response)
		}
	}}
}

func (w *world) expireFrom(oldest func() time.Time) {
	w.conn = editingConn{w.conn, func(_, reply any) {
		if snapshot, ok := reply.(*pubsubpb.Snapshot); ok {
			snapshot.ExpireTime = timestamppb.New(oldest().Add(pubsub.SnapshotLife))
		}
	}}
}

func TestPlantedFaults(t *testing.T) {
	for name, c := range map[string]struct {
		run    func(*probe, context.Context) error
		plant  func(*world)
		status doctor.Status
		says   string
	}{
		"slow to appear": {(*probe).newResources, func(w *world) {
			w.options.Propagation = 10 * time.Millisecond
			w.PubSub.SetCreationDelay(time.Second)
		}, doctor.Fail, "still refused after"},
		"late expiry":                     {(*probe).expiry, func(w *world) { w.PubSub.SetExpiryError(time.Minute, time.Minute) }, doctor.Fail, "was 1m0s too late"},
		"early expiry":                    {(*probe).expiry, func(w *world) { w.PubSub.SetExpiryError(-time.Minute, -time.Minute) }, doctor.Fail, "too early"},
		"expiry that ignores the backlog": {(*probe).expiry, func(w *world) { w.expireFrom(time.Now) }, doctor.Fail, "that nobody reads was"},
		"expiry that stands still":        {(*probe).expiry, func(w *world) { w.expireFrom(sync.OnceValue(time.Now)) }, doctor.Fail, "too early"},
		"clock too far away": {(*probe).expiry, func(w *world) {
			w.options.Timing.ExpirySlack, w.options.Timing.ClockMargin = 20*time.Millisecond, 0
			w.PubSub.SetLatency(30 * time.Millisecond)
		}, doctor.Unknown, "only to within"},
		"slow seek": {(*probe).seeks, func(w *world) {
			w.options.Timing.SeekDelay = 50 * time.Millisecond
			w.PubSub.SetSeekDelay(time.Second)
		}, doctor.Fail, "Give cutover --settle "},
		"seek without effect": {(*probe).seeks, func(w *world) {
			w.options.Timing.SeekDelay, w.options.Timing.LongQuiet = time.Millisecond, time.Second
			w.PubSub.SetSeekDelay(time.Hour)
		}, doctor.Fail, "had not brought all messages back"},
		"a seek that reaches no further back than the subscription": {(*probe).seeks, func(w *world) {
			w.options.Timing.SeekDelay, w.options.Timing.LongQuiet = time.Millisecond, time.Second
			w.conn = editingConn{w.conn, func(_, reply any) {
				if topic, ok := reply.(*pubsubpb.Topic); ok {
					_, err := w.Topics.UpdateTopic(w.t.Context(), &pubsubpb.UpdateTopicRequest{
						Topic: &pubsubpb.Topic{Name: topic.GetName()}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"message_retention_duration"}},
					})
					rig.Must(w.t, err)
				}
			}}
		}, doctor.Fail, "had not brought all messages back"},
		"expiry that ignores a seek": {(*probe).seeks, func(w *world) { w.expireFrom(time.Now) }, doctor.Fail, "sought back was"},
		"expiry that ignores the drain": {(*probe).seeks, func(w *world) {
			var snapshots int
			w.expireFrom(func() time.Time { // One is sought to, and the next few are of the backlog.
				snapshots++
				if snapshots > 1+3 {
					return time.Now().Add(-time.Hour)
				}
				return time.Now()
			})
		}, doctor.Fail, "and drained was"},
		"no right to seek": {(*probe).seeks, func(w *world) { w.PubSub.Deny("", "Seek") }, doctor.Unknown, "roles/pubsub.editor on the project.}] []"},
		"wide redelivery": {(*probe).redelivery, func(w *world) {
			var acked []*pubsubpb.ReceivedMessage
			var givenBack atomic.Bool
			w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
				givenBack.CompareAndSwap(false, call.Method == pubsubd.MethodModifyAckDeadline)
				return pubsubd.Fault{}
			})
			w.editResponses(func(response *pubsubpb.StreamingPullResponse) {
				if givenBack.Load() {
					response.ReceivedMessages, acked = append(acked, response.GetReceivedMessages()...), nil
				} else {
					acked = append(acked, lists.Filter(response.GetReceivedMessages(), func(m *pubsubpb.ReceivedMessage) bool { return textOf(m) == earlier })...)
				}
			})
		}, doctor.Fail, "200 acked messages came again"},
		"a time for each message": {(*probe).requestTimes, func(w *world) {
			next := time.Now()
			w.editResponses(func(response *pubsubpb.StreamingPullResponse) {
				for _, received := range response.GetReceivedMessages() {
					next = next.Add(time.Millisecond)
					received.Message.PublishTime = timestamppb.New(next)
				}
			})
		}, doctor.Fail, "cutover allows for 10ms"},
		"a stream that stops": {(*probe).hold, func(w *world) {
			room := 50
			w.options.Timing.LongQuiet = time.Second
			w.editResponses(func(response *pubsubpb.StreamingPullResponse) {
				response.ReceivedMessages = response.GetReceivedMessages()[:min(room, len(response.GetReceivedMessages()))]
				room -= len(response.GetReceivedMessages())
			})
		}, doctor.Warn, "once a stream held 50 messages"},
		"a silent stream": {(*probe).hold, func(w *world) {
			w.options.Timing.LongQuiet = 100 * time.Millisecond
			w.editResponses(func(response *pubsubpb.StreamingPullResponse) { response.ReceivedMessages = nil })
		}, doctor.Unknown, "did not deliver"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, false)
			c.plant(w)
			if got, text := w.experiment(c.run); got != c.status || !strings.Contains(text, c.says) {
				t.Errorf("got %s: %s\nwant %s and %q", got, text, c.status, c.says)
			}
		})
	}
}

func TestWithoutATopicNothingPasses(t *testing.T) {
	w := newWorld(t, false)
	w.PubSub.Deny("", "CreateTopic")
	report := w.probe()
	rig.Equal(t, "verdict", report.Verdict, Unknown)
	rig.Equal(t, "unknown checks", strings.Count(notPassed(report), "unknown"), len(experiments))
	rig.Equal(t, "figures", len(report.Figures), 0)
}

func TestAnInterruptLeavesNothing(t *testing.T) {
	for _, method := range []string{"CreateTopic", "CreateSubscription", "CreateSnapshot", pubsubd.MethodStreamingPull, "DeleteSnapshot"} {
		t.Run(method, func(t *testing.T) {
			w := newWorld(t, true)
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
				if call.Method != method {
					return pubsubd.Fault{}
				}
				if method == "CreateSubscription" {
					w.PubSub.SetCreationDelay(0) // so that the topic is found, and this call succeeds
				}
				interrupt()
				return pubsubd.Fault{Delay: 20 * time.Millisecond}
			})
			rig.Equal(t, "verdict", Run(ctx, w.conn, project, w.options).Verdict, Unknown)
			w.wantNothingLeft()
		})
	}
}

func TestLostRepliesLeaveNothing(t *testing.T) {
	w := newWorld(t, false)
	var seen sync.Map
	w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		_, again := seen.LoadOrStore(call.Method, true)
		return pubsubd.Fault{LoseReply: !again && (strings.HasPrefix(call.Method, "Create") || strings.HasPrefix(call.Method, "Delete"))}
	})
	rig.Equal(t, "checks", notPassed(w.probe()), "")
	w.wantNothingLeft()
}

func TestWhatCannotBeRemovedIsNamed(t *testing.T) {
	w := newWorld(t, false)
	w.PubSub.Deny("", "DeleteSnapshot")
	report := w.probe()
	rig.Equal(t, "checks", notPassed(report), "warn clean-up")
	named := lists.Map(report.Checks[0].Findings, func(f doctor.Finding) string { return pubsub.ShortName(f.Resource) })
	rig.Equal(t, "left", fmt.Sprint(slices.Sorted(slices.Values(append(named, "orders", "billing")))), fmt.Sprint(slices.Sorted(strings.FieldsSeq(w.resources()))))
}

func TestOnlyAnEndedProbesLeftoversAreSwept(t *testing.T) {
	w := newWorld(t, false)
	ctx := t.Context()
	ended, running := newBench(w.conn, project), newBench(w.conn, project)
	_, ended.labels = scratch.Claim(owner, time.Now().Add(-time.Hour))
	for _, b := range []*bench{ended, running} {
		rig.Must(t, (&probe{bench: b}).makeTopic(ctx))
		name, err := b.subscribe(ctx, ordered())
		rig.Must(t, err)
		_, err = b.snapshot(ctx, name)
		rig.Must(t, err)
	}
	_, err := w.Subscriptions.CreateSubscription(ctx, &pubsubpb.Subscription{Name: sandbox.SubscriptionName("curious"), Topic: ended.topic})
	rig.Must(t, err)
	rig.Must(t, newBench(w.conn, project).sweep(ctx))
	rig.Equal(t, "resources", w.resources(), fmt.Sprintf("orders %[1]s billing curious %[1]s-1 %[1]s-2", running.id))
}
