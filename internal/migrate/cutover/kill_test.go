package cutover

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

// killAt runs a cutover that dies at its nth call to Pub/Sub or state write, which lands or not.
// No later one has any effect, so it cannot clean up. It returns how many there were.
func (w *world) killAt(n int32, lands bool) int32 {
	w.PubSub.SetCreationDelay(0) // It would vary the count.
	ctx, kill := context.WithCancel(w.t.Context())
	defer kill()
	var steps atomic.Int32
	var over atomic.Bool
	step := func() (dead, effect bool) {
		at := steps.Add(1)
		if at >= n {
			kill()
		}
		return at >= n, at < n || at == n && lands
	}
	w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		// How often a scratch subscription's streams call varies.
		if scratch.Is(call.Resource) && (call.Method == pubsubd.MethodStreamingPull || call.Method == pubsubd.MethodAcknowledge) {
			return pubsubd.Fault{}
		}
		if dead, effect := step(); dead {
			return pubsubd.Fault{Err: status.Error(codes.PermissionDenied, "killed"), LoseReply: effect}
		}
		return pubsubd.Fault{}
	})
	w.Kafka.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		w.Kafka.KeepControl()
		if over.Load() {
			return nil, nil, false
		}
		_, effect := step()
		// A final answer, so that the dead run does not keep trying.
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		for _, topic := range request.(*kmsg.ProduceRequest).Topics {
			refused := []kmsg.ProduceResponseTopicPartition{{ErrorCode: kerr.TopicAuthorizationFailed.Code}}
			response.Topics = append(response.Topics, kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: refused})
		}
		return response, nil, !effect
	})
	if _, err := w.run(ctx, Options{}); err != nil && ctx.Err() == nil {
		rig.Must(w.t, err)
	}
	over.Store(true)
	w.PubSub.SetHook(nil)
	w.PubSub.ExpireLeases(billing)
	return steps.Load()
}

func (w *world) switchedOn() bool {
	sub, err := w.Subscriptions.GetSubscription(w.t.Context(), &pubsubpb.GetSubscriptionRequest{Subscription: billing})
	rig.Must(w.t, err)
	return sub.GetDeadLetterPolicy() != nil
}

func TestKilledAtEveryStepItStillEndsRight(t *testing.T) {
	t.Parallel()
	cases := map[string]func(*testing.T){}
	for _, s := range []setup{{both: true}, {noRetention: true}} {
		s.consumer = "dead_letter: {pubsub_topic: dead}"
		prepare := func(t *testing.T) *world {
			w := standard(t, s)
			if s.both {
				w.publish()
				w.receive(1)
				w.bridge()
			}
			return w
		}
		steps := prepare(t).killAt(1000, false)
		if steps < 20 {
			t.Fatalf("only %d steps were seen", steps)
		}
		for n := range steps {
			if s.noRetention && n < steps/3 {
				continue // the first third changes nothing, and is alike in both
			}
			for _, lands := range []bool{false, true} {
				cases[fmt.Sprintf("retention=%t/step=%d/lands=%t", !s.noRetention, n+1, lands)] = func(t *testing.T) {
					w := prepare(t)
					w.killAt(n+1, lands)
					if w.entry().Phase == state.OnKafka && w.PubSub.Backlog(billing) < 120 {
						t.Fatal("the subscription was touched before the phase was stored")
					}
					// From here a pushed subscriber would be at work, and must not get anything twice.
					live := w.switchedOn()
					if live {
						w.expectDelivery(0)
						w.offsets = [partitions]int{len(w.log[0]), len(w.log[1]), len(w.log[2])}
					}
					if done := w.cutOver(Options{}); done.Repeats > 0 || !w.switchedOn() {
						t.Errorf("%+v", done)
					}
					w.expectDelivery(0)
				}
			}
		}
	}
	together(t, cases)
}
