package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/topicferry/topicferry/e2e/internal/harness"
)

// underLoad is both directions with records flowing, and always some in flight.
type underLoad struct {
	*harness.Runner
	toPubSub, toKafka *harness.Crossing
	config            string
	stopFlows         []func()
}

func startLoad(t *testing.T) *underLoad {
	r := harness.New(t)
	r.Server.SetLatency(100 * time.Millisecond)
	l := &underLoad{Runner: r, toPubSub: r.ToPubSub(6), toKafka: r.ToKafka(3)}
	// The drain has time enough on a busy machine, so any duplicate is the bridge's fault.
	l.config = r.Config(`
kafka: {session_timeout: 15s}
drain_timeout: 45s
routes: [%s, %s]
`, l.toPubSub.Route, l.toKafka.Route)
	l.stopFlows = []func(){l.toPubSub.Flow(), l.toKafka.Flow()}
	return l
}

// finish ends the load and then the replicas, and requires that every record arrived once.
func (l *underLoad) finish(replicas ...*harness.Process) {
	l.toPubSub.AwaitProgress()
	l.toKafka.AwaitProgress()
	for _, stop := range l.stopFlows {
		stop()
	}
	l.toPubSub.Verdict()
	l.toKafka.Verdict()
	for _, replica := range replicas {
		replica.Stop()
	}
	l.toPubSub.RequireExactlyOnce()
	l.toKafka.RequireExactlyOnce()
}

func TestRestartUnderLoadMakesNoDuplicate(t *testing.T) {
	t.Parallel()
	l := startLoad(t)
	for range 4 {
		bridge := l.Start(l.config)
		bridge.AwaitDelivery(l.toPubSub.Name)
		bridge.AwaitDelivery(l.toKafka.Name)
		bridge.Stop()
	}
	l.finish(l.Start(l.config))
}

func TestRollingRestartMakesNoDuplicate(t *testing.T) {
	t.Parallel()
	for _, membership := range []string{"dynamic", "static"} {
		t.Run(membership, func(t *testing.T) {
			t.Parallel()
			l := startLoad(t)
			// A replica that delivers has been given partitions, so each start after the first is a handover.
			start := func(i int) *harness.Process {
				var env []string
				if membership == "static" {
					env = append(env, fmt.Sprintf("TOPICFERRY_KAFKA_INSTANCE_ID=replica-%d", i))
				}
				replica := l.Start(l.config, env...)
				replica.AwaitDelivery(l.toPubSub.Name)
				return replica
			}
			replicas := []*harness.Process{start(0), start(1), start(2)}
			for i := range replicas {
				replicas[i].Stop()
				replicas[i] = start(i)
			}
			replicas[2].Stop()
			l.finish(replicas[:2]...)
		})
	}
}
