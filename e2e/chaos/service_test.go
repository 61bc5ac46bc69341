//go:build chaos

package chaos

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

// serviceFaults are those inside Pub/Sub. They touch only the bridge's calls.
type serviceFaults struct {
	refusingCalls, losingPushReplies, failingAckIDs condition
}

// A condition holds until the last of the faults that raised it has ended.
type condition struct{ faults, hits atomic.Int64 }

func (c *condition) raise() (lower func()) {
	c.faults.Add(1)
	return func() { c.faults.Add(-1) }
}

func (c *condition) strikes() bool {
	if c.faults.Load() == 0 {
		return false
	}
	c.hits.Add(1)
	return true
}

func (f *serviceFaults) injectInto(server *pubsubd.Server) {
	server.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		bridges := call.Resource == sandbox.TopicName("outbound") || strings.HasSuffix(call.Resource, "-ferry")
		if bridges && f.refusingCalls.strikes() {
			return pubsubd.Fault{Err: status.Error(codes.Unavailable, "injected outage")}
		}
		return pubsubd.Fault{LoseReply: call.Method == pubsubd.MethodPush && f.losingPushReplies.strikes()}
	})
	// Only some, so that a request partly takes effect.
	server.FailAckIDs(func(pubsubd.Call, string) bool { return rand.IntN(4) == 0 && f.failingAckIDs.strikes() })
}

// A balancer spreads pushes over the replicas. It drops one only after its signal, so the requests on their way meet the fault.
type balancer struct {
	t      *testing.T
	server *pubsubd.Server

	mu       sync.Mutex
	backends map[*harness.Process]string
}

func (b *balancer) add(process *harness.Process) {
	address := process.PushAddr()
	b.change(func() { b.backends[process] = "http://" + address })
}

func (b *balancer) remove(process *harness.Process) { b.change(func() { delete(b.backends, process) }) }

func (b *balancer) change(edit func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	edit()
	if err := b.server.RoutePush(pushHost, slices.Collect(maps.Values(b.backends))...); err != nil {
		b.t.Error(err)
	}
}
