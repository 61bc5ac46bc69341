package kafka

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestOnlyAWritersThrottleIsNoted(t *testing.T) {
	cluster := rig.Cluster(t)
	cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		return &kmsg.FetchResponse{Version: request.GetVersion(), ThrottleMillis: 700}, nil, true
	})
	cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		return &kmsg.ProduceResponse{Version: request.GetVersion(), ThrottleMillis: 900}, nil, true
	})
	dialer := connect(t, cluster, "")
	throttleAfter := func(request kmsg.Request) time.Duration {
		client, err := dialer.Client()
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		if _, err := client.Broker(0).Request(t.Context(), request); err != nil {
			t.Fatal(err)
		}
		return dialer.WritesThrottled(0)
	}
	if got := throttleAfter(kmsg.NewPtrFetchRequest()); got != 0 {
		t.Errorf("a fetch's throttle of %v counts against writes", got)
	}
	if got := throttleAfter(&kmsg.ProduceRequest{Acks: -1}); got != 900*time.Millisecond || dialer.WritesThrottled(1) != 0 {
		t.Errorf("the throttle is %v, and another broker's %v", got, dialer.WritesThrottled(1))
	}
}
