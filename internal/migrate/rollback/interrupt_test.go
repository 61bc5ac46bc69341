package rollback

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/store/state"
)

// cancelAtKafkaWrite returns a context that ends at the nth write of a phase or of offsets, which may land or not.
func (w *world) cancelAtKafkaWrite(n int, lands bool) context.Context {
	ctx, cancel := context.WithCancel(w.t.Context())
	w.t.Cleanup(cancel)
	writes := 0
	w.Kafka.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		if key := kmsg.Key(request.Key()); key == kmsg.Produce || key == kmsg.OffsetCommit {
			writes++
			if writes == n {
				cancel()
				if !lands {
					return nil, errors.New("the connection ends"), true
				}
			}
		}
		return nil, nil, false
	})
	return ctx
}

func TestInterruptedAtEachWriteToKafka(t *testing.T) {
	t.Parallel()
	for n, write := range []string{"rolling-back", "offsets", "on-kafka"} {
		for _, lands := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s lands=%t", write, lands), func(t *testing.T) {
				t.Parallel()
				w := halfway(t, pushed)
				ctx := w.cancelAtKafkaWrite(n+1, lands)
				if _, err := w.attempt(ctx, Options{}); ctx.Err() == nil {
					t.Fatalf("it ended before that write: %v", err)
				}
				w.wantNothingSkipped()
				w.rollBack(Options{})
				w.wantOffsets("orders", 3, 4)
			})
		}
	}
}

func TestFailingAtEachCallToPubSub(t *testing.T) {
	t.Parallel()
	// The cases mostly wait, so they run at once however few the processors are.
	const lanes = 4
	var cases sync.WaitGroup
	defer cases.Wait()
	refusal := status.Error(codes.PermissionDenied, "no")
	for name, c := range map[string]struct {
		fault  pubsubd.Fault
		cancel bool
	}{
		"refused":                    {fault: pubsubd.Fault{Err: refusal}},
		"reply lost":                 {fault: pubsubd.Fault{LoseReply: true}},
		"cancelled":                  {fault: pubsubd.Fault{Err: refusal}, cancel: true},
		"cancelled, with reply lost": {fault: pubsubd.Fault{LoseReply: true}, cancel: true},
	} {
		eachStep := func(t *testing.T, steps int) {
			for struck := true; struck && !t.Failed(); steps += lanes {
				t.Run(fmt.Sprint(steps), func(t *testing.T) {
					w := halfway(t, pushed)
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					var calls atomic.Int32
					w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
						// A lost ack costs a lease of ten seconds, and a refused deletion leaves what only this process's end frees.
						slow := call.Method == pubsubd.MethodAcknowledge || call.Method == pubsubd.MethodStreamingPull && c.fault.LoseReply && !c.cancel
						if slow || strings.HasPrefix(call.Method, "Delete") && !c.fault.LoseReply || int(calls.Add(1)) != steps+1 {
							return pubsubd.Fault{}
						}
						if c.cancel {
							cancel()
						}
						return c.fault
					})
					_, err := w.attempt(ctx, Options{})
					w.PubSub.SetHook(nil)
					struck = int(calls.Load()) > steps
					w.wantNothingSkipped()
					if err == nil {
						w.wantPhase(state.OnKafka)
					} else if errors.Is(err, ErrUnsure) {
						w.wantPhase(state.OnPubSub)
						w.wantOffsets("orders", 2, 2)
					}
					w.rollBack(Options{})
					w.wantOffsets("orders", 3, 4)
				})
			}
			if steps < 15 {
				t.Errorf("only %d calls were tried", steps)
			}
		}
		for first := range lanes {
			cases.Go(func() { t.Run(name, func(t *testing.T) { eachStep(t, first) }) })
		}
	}
}
