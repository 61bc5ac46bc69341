package e2e

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestAProbeRemovesWhatAKilledOneLeft(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	config := r.Config("topics: [{name: orders}]")
	conn := rig.Dial(t, r.Server.Addr())
	left := func() int {
		const project = "projects/sandbox"
		topics, err := pubsubpb.NewPublisherClient(conn).ListTopics(t.Context(), &pubsubpb.ListTopicsRequest{Project: project})
		rig.Must(t, err)
		client := pubsubpb.NewSubscriberClient(conn)
		subscriptions, err := client.ListSubscriptions(t.Context(), &pubsubpb.ListSubscriptionsRequest{Project: project})
		rig.Must(t, err)
		snapshots, err := client.ListSnapshots(t.Context(), &pubsubpb.ListSnapshotsRequest{Project: project})
		rig.Must(t, err)
		return len(topics.GetTopics()) + len(subscriptions.GetSubscriptions()) + len(snapshots.GetSnapshots())
	}
	// stopped ends a probe once each of its first ten subscriptions hangs in a seek.
	stopped := func(signal syscall.Signal) harness.Result {
		var seeks atomic.Int64
		r.Server.SetHook(func(call pubsubd.Call) pubsubd.Fault {
			if call.Method == "Seek" {
				seeks.Add(1)
			}
			return pubsubd.Fault{Hang: call.Method == "Seek"}
		})
		process := harness.Spawn(t, r.Env(), "doctor", "--probe", "--config", config)
		process.Eventually(func() error {
			if seeks.Load() < 10 {
				return errors.New("the probe has not reached its seeks")
			}
			return nil
		})
		process.Signal(signal)
		return process.Wait()
	}
	stopped(syscall.SIGKILL)
	if count := left(); count < 12 {
		t.Fatalf("the killed probe left %d resources, want a topic, ten subscriptions and snapshots", count)
	}
	if result := stopped(syscall.SIGINT); result.Code != 3 || !strings.Contains(result.Stdout, "the probe was stopped") {
		t.Errorf("%+v", result)
	}
	rig.Equal(t, "resources left", left(), 0)
}
