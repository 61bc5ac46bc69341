package e2e

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/topicferry/topicferry/e2e/internal/harness"
)

// A replica is frozen while it holds records that it could not send. Another takes them over and
// sends newer ones. If the first then sent what it held, old values would land on top of new ones.
func TestWokenReplicaDoesNotSendWhatItHeld(t *testing.T) {
	t.Parallel()
	outages := map[string]func(*harness.Proxy) (end func()){
		"backing off": (*harness.Proxy).Outage,
		// The client library has the request, and waits for a new connection's handshake.
		"connecting": func(proxy *harness.Proxy) func() {
			defer proxy.Drop()
			return proxy.HoldReplies()
		},
	}
	for _, direction := range []string{"to-pubsub", "to-kafka"} {
		for activity, outage := range outages {
			t.Run(direction+" while "+activity, func(t *testing.T) {
				t.Parallel()
				wakeReplica(t, direction, outage)
			})
		}
	}
}

func wakeReplica(t *testing.T, direction string, beginOutage func(*harness.Proxy) (end func())) {
	const held = 320
	r := harness.New(t)
	kafka, pubsub := harness.NewKafkaProxy(t, r.Brokers[0]), harness.NewProxy(t, r.Server.Addr())
	var c *harness.Crossing
	var destination *harness.Proxy
	if direction == "to-pubsub" {
		c, destination = r.ToPubSub(3), pubsub
	} else {
		c, destination = r.ToKafka(3), kafka
	}
	config := func(broker string) string {
		return r.Config(`
kafka: {brokers: [%q], session_timeout: 6s}
pubsub: {ack_deadline: 10s}
defaults: {retry: {max_backoff: 500ms}}
routes: [%s]
`, broker, c.Route)
	}

	// Only the sleeper goes through the proxies.
	sleeper := r.Start(config(kafka.Addr), "PUBSUB_EMULATOR_HOST="+pubsub.Addr)
	c.Send(held)
	c.Verdict()

	// With its destination out of reach, no request can be on its way when the sleeper freezes.
	endOutage := beginOutage(destination)
	c.Send(held)
	sleeper.AwaitMetric(0.5, "topicferry_oldest_unsettled_seconds")
	sleeper.Signal(syscall.SIGSTOP)

	successor := r.Start(config(r.Brokers[0]))
	c.Send(held)
	c.Verdict()
	successor.Stop()
	before := c.Verdict()

	endOutage()
	sleeper.Signal(syscall.SIGCONT)
	// These arrive only once the sleeper is back at work, behind anything that it still held.
	c.Send(held)
	c.Verdict()
	sleeper.Stop()

	after := c.Verdict()
	err := after.AtLeastOnce()
	if err == nil && after.Duplicates > before.Duplicates {
		err = fmt.Errorf("the woken replica sent %d records again: %v", after.Duplicates-before.Duplicates, after)
	}
	if err != nil {
		t.Error(err)
	}
}
