package benchpubsub

import (
	"cmp"
	"errors"
	"io"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

// Field numbers of AcknowledgeRequest and ModifyAckDeadlineRequest.
const (
	requestSubscription = 1
	acknowledgeIDs      = 2
	modifySeconds       = 3
	modifyIDs           = 4
)

const (
	responseBytes = 1 << 20
	// Small responses keep a throttled stream even.
	throttledResponseBytes = 128 << 10
)

func (s *Server) subscription(name string) (*Subscription, error) {
	if subscription := s.subscriptions[name]; subscription != nil {
		return subscription, nil
	}
	return nil, status.Errorf(codes.NotFound, "no subscription %q", name)
}

// settle serves a unary call about ack IDs, which takes effect as it arrives.
func (s *Server) settle(call grpc.ServerStream, apply func(*Subscription, []byte) error) error {
	var refusal error // gRPC would turn an error of the decoder's into Internal
	err := call.RecvMsg(decoder(func(request []byte) error {
		name, err := bytesField(request, requestSubscription)
		if err != nil {
			return err
		}
		var subscription *Subscription
		subscription, refusal = s.subscription(string(name))
		if subscription != nil {
			refusal = apply(subscription, request)
		}
		return nil
	}))
	time.Sleep(s.options.Delay)
	if err := cmp.Or(err, refusal); err != nil {
		return err
	}
	return call.SendMsg(new([]byte))
}

func (s *Server) acknowledge(subscription *Subscription, request []byte) error {
	serials, err := serialsIn(request, acknowledgeIDs)
	if err == nil && s.options.ExactlyOnce {
		return subscription.ackExactly(serials)
	}
	subscription.ack(serials)
	return err
}

func (s *Subscription) modifyDeadline(request []byte) error {
	for fields := rawproto.Fields(request); fields.Next(); {
		if fields.Number == modifySeconds && fields.Varint > 0 {
			return nil // leases never lapse on an open stream, so an extension changes nothing
		}
	}
	serials, err := serialsIn(request, modifyIDs)
	s.nack(serials)
	return err
}

func serialsIn(request []byte, ackIDs protowire.Number) ([]int, error) {
	serials := make([]int, 0, len(request)/idDigits)
	fields := rawproto.Fields(request)
	for fields.Next() {
		if fields.Number == ackIDs {
			serials = append(serials, ackedSerial(fields.Bytes))
		}
	}
	return serials, checkScanned(&fields)
}

func (s *Server) streamingPull(call grpc.ServerStream) error {
	first, err := receivePull(call)
	if err != nil {
		return err
	}
	subscription, err := s.subscription(first.GetSubscription())
	if err != nil {
		return err
	}
	properties, err := proto.Marshal(&pubsubpb.StreamingPullResponse{SubscriptionProperties: &pubsubpb.StreamingPullResponse_SubscriptionProperties{
		MessageOrderingEnabled: true, ExactlyOnceDeliveryEnabled: s.options.ExactlyOnce,
	}})
	if err != nil {
		return err
	}
	st := &stream{maxMessages: int(first.GetMaxOutstandingMessages()), maxBytes: int(first.GetMaxOutstandingBytes())}
	subscription.open(st)

	// Pings are answered by the receiving goroutine, and a call takes one sender at a time.
	var sending sync.Mutex
	send := func(serials []int) error {
		sending.Lock()
		defer sending.Unlock()
		return call.SendMsg(subscription.messages.response(serials, properties))
	}
	received := make(chan error, 1)
	go func() {
		defer subscription.end(st, time.Duration(first.GetStreamAckDeadlineSeconds())*time.Second)
		received <- subscription.follow(call, first, func() error { return send(nil) })
	}()

	size := responseBytes
	if s.options.ThrottleStreams {
		size = throttledResponseBytes
	}
	limit := min(maxMessagesPerCall, max(1, size/subscription.messages.size()))
	var pace pacer
	for serials := subscription.take(st, nil, limit); len(serials) > 0; serials = subscription.take(st, serials[:0], limit) {
		s.noteRecord()
		if err := send(serials); err != nil {
			return err
		}
		if s.options.ThrottleStreams {
			time.Sleep(pace.charge(time.Now(), len(serials)*subscription.messages.size(), StreamBytesPerSecond))
		}
	}
	return <-received
}

// follow applies a stream's requests until the client closes its side.
func (s *Subscription) follow(call grpc.ServerStream, request *pubsubpb.StreamingPullRequest, answerPing func() error) error {
	wantsPingsAnswered := request.GetProtocolVersion() >= 1
	for {
		var acked, nacked []int
		for _, id := range request.GetAckIds() {
			acked = append(acked, ackedSerial([]byte(id)))
		}
		seconds := request.GetModifyDeadlineSeconds()
		for i, id := range request.GetModifyDeadlineAckIds() {
			if i < len(seconds) && seconds[i] == 0 {
				nacked = append(nacked, ackedSerial([]byte(id)))
			}
		}
		s.ack(acked)
		s.nack(nacked)

		var err error
		request, err = receivePull(call)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && wantsPingsAnswered && proto.Size(request) == 0 {
			err = answerPing()
		}
		if err != nil {
			return err
		}
	}
}

func receivePull(call grpc.ServerStream) (*pubsubpb.StreamingPullRequest, error) {
	request := new(pubsubpb.StreamingPullRequest)
	return request, call.RecvMsg(decoder(func(encoded []byte) error { return proto.Unmarshal(encoded, request) }))
}
