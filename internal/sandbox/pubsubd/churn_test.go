package pubsubd_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// TestChurnLosesNothingAndSkipsNothing has three streams ack out of order and nack.
func TestChurnLosesNothingAndSkipsNothing(t *testing.T) {
	const keys, perKey = 20, 150
	r := sandboxService(t, pubsubd.Options{Latency: time.Millisecond, LimitStreamRate: true})
	topic, subscription := r.newPair()
	var streams []*testStream
	for range 3 {
		streams = append(streams, r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription, MaxOutstandingMessages: 70}))
	}
	for from := 0; from < perKey; from += 50 {
		for key := range keys {
			rig.Must(t, r.server.Publish(topic, messages(strconv.Itoa(key), numbers(from, 50)...)...))
		}
	}

	random := rand.New(rand.NewPCG(1, 2))
	arrived := map[string]int{} // how many of each key's messages
	r.eventually("the backlog is drained", func() bool {
		for _, stream := range streams {
			held := stream.take(len(stream.received))
			for _, one := range held {
				key := one.GetMessage().GetOrderingKey()
				number, err := strconv.Atoi(string(one.GetMessage().GetData()))
				rig.Must(t, err)
				if number > arrived[key] {
					t.Fatalf("key %s: message %d came before %d", key, number, arrived[key])
				}
				arrived[key] = max(arrived[key], number+1)
			}
			if len(held) == 0 {
				continue
			}
			random.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
			if random.IntN(4) == 0 {
				r.nack(subscription, held[0])
			}
			r.ack(subscription, held...)
		}
		return r.server.Backlog(subscription) == 0
	})
	for key := range keys {
		rig.Equal(t, "messages of key "+strconv.Itoa(key), arrived[strconv.Itoa(key)], perKey)
	}
}
