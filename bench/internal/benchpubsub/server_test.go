package benchpubsub

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bench/internal/workload"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func connect(t *testing.T, options Options, published *workload.Tally, subscription *Subscription) (*Server, *grpc.ClientConn) {
	t.Helper()
	server, err := Start(t.Context(), options, published, map[string]*Subscription{"s": subscription})
	rig.Must(t, err)
	t.Cleanup(server.Close)
	conn := rig.Dial(t, server.Addr)
	return server, conn
}

func released(t *testing.T, records, keys int) *Subscription {
	t.Helper()
	subscription := NewSubscription(NewMessages(workload.Backlog{Records: records, Keys: keys, ValueSize: 1024}))
	subscription.Release(records)
	return subscription
}

func TestSinkCountsOnlyWhatItAccepts(t *testing.T) {
	published := workload.NewTally(100, nil)
	server, conn := connect(t, Options{Outage: Refusing}, published, nil)
	request := &pubsubpb.PublishRequest{Topic: "t"}
	for serial := range 60 {
		data := make([]byte, 1024)
		workload.PutSerial(data, serial%50)
		request.Messages = append(request.Messages, &pubsubpb.PubsubMessage{Data: data, Attributes: map[string]string{"a": "b"}, OrderingKey: "k"})
	}
	publisher := pubsubpb.NewPublisherClient(conn)
	if _, err := publisher.Publish(t.Context(), request); status.Code(err) != codes.Unavailable {
		t.Fatalf("during the outage: %v", err)
	}
	server.Recover()
	response, err := publisher.Publish(t.Context(), request)
	rig.Must(t, err)
	if count := published.Count(); len(response.GetMessageIds()) != 60 || count.Distinct != 50 || count.Repeated != 10 {
		t.Errorf("got %d IDs and %+v", len(response.GetMessageIds()), count)
	}
}

func TestSourceHonoursFlowControlAcksAndHalfClose(t *testing.T) {
	subscription := released(t, 9, 2)
	_, conn := connect(t, Options{}, nil, subscription)
	subscriber := pubsubpb.NewSubscriberClient(conn)
	pull, err := subscriber.StreamingPull(t.Context())
	rig.Must(t, err)
	expect := func(want ...int) (ackIDs []string) {
		t.Helper()
		response, err := pull.Recv()
		rig.Must(t, err)
		var got []int
		for _, received := range response.GetReceivedMessages() {
			serial := workload.Serial(received.GetMessage().GetData())
			got, ackIDs = append(got, serial), append(ackIDs, received.GetAckId())
			if key := received.GetMessage().GetOrderingKey(); key != fmt.Sprintf("key-%010d", serial%2) {
				t.Errorf("message %d has the key %s", serial, key)
			}
		}
		if !slices.Equal(got, want) || !response.GetSubscriptionProperties().GetMessageOrderingEnabled() {
			t.Fatalf("got %v with %v, want %v in order", got, response.GetSubscriptionProperties(), want)
		}
		return ackIDs
	}

	rig.Must(t, pull.Send(&pubsubpb.StreamingPullRequest{Subscription: "s", StreamAckDeadlineSeconds: 600, MaxOutstandingMessages: 4}))
	ids := expect(0, 1, 2, 3)
	rig.Must(t, pull.Send(&pubsubpb.StreamingPullRequest{AckIds: ids[:2]}))
	expect(4, 5)
	_, err = subscriber.ModifyAckDeadline(t.Context(), &pubsubpb.ModifyAckDeadlineRequest{Subscription: "s", AckIds: ids[3:], AckDeadlineSeconds: 60})
	rig.Must(t, err)
	_, err = subscriber.ModifyAckDeadline(t.Context(), &pubsubpb.ModifyAckDeadlineRequest{Subscription: "s", AckIds: ids[2:3]})
	rig.Must(t, err)
	expect(2, 7) // 4 is due again as well, after 2

	rig.Must(t, pull.CloseSend())
	if _, err := pull.Recv(); !errors.Is(err, io.EOF) {
		t.Fatalf("after a half-close: %v", err)
	}
	_, err = subscriber.Acknowledge(t.Context(), &pubsubpb.AcknowledgeRequest{Subscription: "s", AckIds: append(ids, "unknown")})
	rig.Must(t, err)
	if got, want := subscription.Progress(), (Progress{Sent: 7, Acked: 4, PeakStreams: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestKeyMovesOnlyWhenNothingOfItIsOut(t *testing.T) {
	subscription := released(t, 6, 2)
	first, second := &stream{maxBytes: 1500}, new(stream)
	expect := func(st *stream, want ...int) {
		t.Helper()
		if got := subscription.deal(st, nil, 100); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
	subscription.open(first)
	expect(first, 0, 1)
	subscription.open(second)
	expect(second)
	subscription.ack([]int{1})
	expect(second, 3, 5)
	subscription.end(first, time.Hour)
	expect(second)
	subscription.lapse(first)
	expect(second, 0, 2, 4)
}

func TestPacerCreditsLittleIdleTime(t *testing.T) {
	var p pacer
	start := time.Unix(1000, 0)
	for _, step := range []struct{ at, want time.Duration }{
		{0, 450 * time.Millisecond}, {100 * time.Millisecond, 850 * time.Millisecond}, {time.Hour, 450 * time.Millisecond},
	} {
		if got := p.charge(start.Add(step.at), 500, 1000); got != step.want {
			t.Errorf("at %s: wait %s, want %s", step.at, got, step.want)
		}
	}
}
