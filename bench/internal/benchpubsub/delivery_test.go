package benchpubsub

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bench/internal/workload"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestPullGivesAKeyOneBatchAtATimeAndExactAcksGoInOrder(t *testing.T) {
	subscription := released(t, 8, 2)
	_, conn := connect(t, Options{ExactlyOnce: true}, nil, subscription)
	subscriber := pubsubpb.NewSubscriberClient(conn)
	expect := func(limit int32, want ...int) (ackIDs []string) {
		t.Helper()
		response, err := subscriber.Pull(t.Context(), &pubsubpb.PullRequest{Subscription: "s", MaxMessages: limit})
		rig.Must(t, err)
		var got []int
		for _, received := range response.GetReceivedMessages() {
			got, ackIDs = append(got, workload.Serial(received.GetMessage().GetData())), append(ackIDs, received.GetAckId())
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		return ackIDs
	}
	ack := func(ids ...string) error {
		_, err := subscriber.Acknowledge(t.Context(), &pubsubpb.AcknowledgeRequest{Subscription: "s", AckIds: ids})
		return err
	}
	ids := expect(3, 0, 2, 4)
	details := status.Convert(ack(ids[1], expect(1, 1)[0])).Details()
	if len(details) != 1 || len(details[0].(*errdetails.ErrorInfo).GetMetadata()) != 1 || subscription.Progress().Acked != 1 {
		t.Fatalf("an ack out of order gave %v and %+v", details, subscription.Progress())
	}
	expect(100, 3, 5, 7) // not 6, while its key has others out
	rig.Must(t, ack(ids[1], ids[2], ids[0]))
	expect(100, 6)
}

func TestPushRepeatsAMessageBeforeItsKeyGoesOn(t *testing.T) {
	subscription := released(t, 9, 3)
	server, _ := connect(t, Options{}, nil, subscription)
	var mu sync.Mutex
	got := map[string][]int{}
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var envelope struct {
			Message struct {
				Data        []byte
				OrderingKey string
			}
		}
		if err := json.NewDecoder(r.Body).Decode(&envelope); err != nil || r.Header.Get("Authorization") != "Bearer t" {
			t.Errorf("%v, with %v", err, r.Header)
		}
		mu.Lock()
		defer mu.Unlock()
		key := envelope.Message.OrderingKey
		got[key] = append(got[key], workload.Serial(envelope.Message.Data))
		if slices.Equal(got[key], []int{0, 3}) {
			w.WriteHeader(http.StatusTooManyRequests)
		} else {
			w.WriteHeader(http.StatusNoContent)
		}
	}))
	defer endpoint.Close()
	server.Push(t.Context(), "s", endpoint.Listener.Addr().String(), "t")
	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(got["key-0000000000"], []int{0, 3, 3, 6}) || !slices.Equal(got["key-0000000001"], []int{1, 4, 7}) || subscription.Progress().Acked != 9 {
		t.Errorf("got %v and %+v", got, subscription.Progress())
	}
}
