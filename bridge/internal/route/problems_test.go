package route

import (
	"testing"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
)

func TestProblemsEndWithTheirOwner(t *testing.T) {
	r := New(&config.Route{}, config.ToPubSub, zap.NewNop())
	r.MarkStarted()
	requireState := func(want health.State) {
		t.Helper()
		if status, _ := r.Status(); status.State != want {
			t.Fatalf("the route is %s, want %s: %v", status.State, want, status.Problems)
		}
	}
	first, second := r.NewProblems(), r.NewProblems()
	first.Set("stall", health.Problem{State: health.Halted, Where: "orders/0"})
	second.Set("stall", health.Problem{State: health.Retrying, Where: "orders/1"})
	requireState(health.Halted)

	first.Close()
	first.Set("late", health.Problem{State: health.Held})
	requireState(health.Retrying)

	second.Replace(nil)
	requireState(health.Running)
}
