package pubsubd

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

const (
	// Below the 4 MiB that gRPC clients accept by default, which some keep for an emulator.
	maxStreamResponseBytes = 3_000_000
	// inTransit is how many requests or responses may be waiting out the simulated latency at once.
	inTransit = 16
	// The Go client notes the time of a ping after sending it, and reconnects unless
	// a response comes later than that. An instant answer could come too early.
	pingReplyDelay = 100 * time.Millisecond
)

// timed is something on its way over the simulated network.
type timed[Payload any] struct {
	payload Payload
	arrives time.Time
}

// stream is one StreamingPull call. Each direction has two goroutines with a channel
// between them, so that latency delays messages without spacing them out.
type stream struct {
	server       *Server
	rpc          pubsubpb.Subscriber_StreamingPullServer
	name         string
	sub          *subscription
	consumer     *consumer
	answersPings bool

	requests   chan timed[*pubsubpb.StreamingPullRequest]
	responses  chan timed[*pubsubpb.StreamingPullResponse]
	pinged     chan struct{}
	halfClosed chan struct{}
}

func (s service) StreamingPull(rpc pubsubpb.Subscriber_StreamingPullServer) error {
	first, err := rpc.Recv()
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(rpc.Context())
	defer end(nil)
	st := &stream{
		server:       s.Server,
		rpc:          rpc,
		name:         first.GetSubscription(),
		answersPings: first.GetProtocolVersion() >= 1,
		consumer: &consumer{
			method:      MethodStreamingPull,
			ackDeadline: seconds(first.GetStreamAckDeadlineSeconds()),
			maxMessages: first.GetMaxOutstandingMessages(),
			maxBytes:    first.GetMaxOutstandingBytes(),
			end:         end,
		},
		requests:   make(chan timed[*pubsubpb.StreamingPullRequest], inTransit),
		responses:  make(chan timed[*pubsubpb.StreamingPullResponse], inTransit),
		pinged:     make(chan struct{}, 1),
		halfClosed: make(chan struct{}),
	}
	if !pause(s.faults.current().oneWayLatency, ctx.Done()) {
		return endOf(ctx)
	}
	err = st.gate(ctx, MethodStreamingPull, func() error { return st.open(first) })
	if st.sub != nil {
		defer s.detach(st.sub, st.consumer)
	}
	if err != nil {
		return err
	}
	if err := st.settle(ctx, first); err != nil {
		return err
	}
	// These end with ctx, or with the call.
	s.background.Go(func() { st.receive(ctx) })
	s.background.Go(func() { st.applyRequests(ctx) })
	s.background.Go(func() { st.produce(ctx) })
	return onArrival(ctx, st.responses, st.send)
}

// gate is the server's gate, for the stream's opening and for the calls that its requests stand for.
func (st *stream) gate(ctx context.Context, method string, apply func() error) error {
	s, call := st.server, Call{Method: method, Resource: st.name}
	return s.gate(ctx, call, s.faults.current().hook, func() error { return s.noteIfInvalid(call, apply()) })
}

func (st *stream) open(first *pubsubpb.StreamingPullRequest) (err error) {
	if err := cmp.Or(checkStreamDeadline(first), checkStreamAcks(first)); err != nil {
		return err
	}
	st.sub, err = st.server.attach(st.name, st.consumer)
	return err
}

// properties follows the settings, since exactly-once delivery can be switched while a stream is open.
func (st *stream) properties() *pubsubpb.StreamingPullResponse_SubscriptionProperties {
	st.server.mu.Lock()
	defer st.server.mu.Unlock()
	return &pubsubpb.StreamingPullResponse_SubscriptionProperties{
		MessageOrderingEnabled:     st.sub.config.GetEnableMessageOrdering(),
		ExactlyOnceDeliveryEnabled: st.sub.config.GetEnableExactlyOnceDelivery(),
	}
}

func (st *stream) receive(ctx context.Context) {
	for {
		request, err := st.rpc.Recv()
		if errors.Is(err, io.EOF) {
			close(st.requests)
			return
		}
		if err != nil {
			st.consumer.end(err)
			return
		}
		if !dispatch(ctx, st.requests, request, st.server.faults.current().oneWayLatency) {
			return
		}
	}
}

func (st *stream) applyRequests(ctx context.Context) {
	if err := onArrival(ctx, st.requests, st.apply); err != nil {
		st.consumer.end(err)
		return
	}
	close(st.halfClosed)
}

func (st *stream) apply(ctx context.Context, request *pubsubpb.StreamingPullRequest) error {
	if err := checkLaterRequest(request); err != nil {
		return st.server.noteIfInvalid(Call{Method: MethodStreamingPull, Resource: st.name}, err)
	}
	if deadline := request.GetStreamAckDeadlineSeconds(); deadline != 0 {
		st.server.mu.Lock()
		st.consumer.ackDeadline = seconds(deadline)
		st.server.mu.Unlock()
	}
	if st.answersPings && len(request.GetAckIds())+len(request.GetModifyDeadlineAckIds()) == 0 {
		time.AfterFunc(pingReplyDelay, func() { signal(st.pinged) })
	}
	return st.settle(ctx, request)
}

// settle applies the acks and deadline changes of a request.
func (st *stream) settle(ctx context.Context, request *pubsubpb.StreamingPullRequest) error {
	acked, modified := request.GetAckIds(), request.GetModifyDeadlineAckIds()
	if len(acked)+len(modified) > 0 && st.properties().GetExactlyOnceDeliveryEnabled() {
		return unsupported("confirming exactly-once acks on a stream")
	}
	if len(acked) > 0 {
		if err := st.gate(ctx, MethodAcknowledge, func() error { return st.server.acknowledge(st.name, acked) }); err != nil {
			return err
		}
	}
	if len(modified) == 0 {
		return nil
	}
	return st.gate(ctx, MethodModifyAckDeadline, func() error {
		return st.server.modifyDeadlines(st.name, modified, func(i int) int32 { return request.GetModifyDeadlineSeconds()[i] })
	})
}

// produce turns the backlog into responses until the client half-closes.
func (st *stream) produce(ctx context.Context) {
	var pacer streamPacer
	for ctx.Err() == nil {
		select {
		case <-st.halfClosed:
			close(st.responses)
			return
		default:
		}
		received, size := st.server.deliver(st.sub, st.consumer, maxResponseMessages, maxStreamResponseBytes)
		if len(received) == 0 && !st.awaitWork(ctx) {
			continue
		}
		response := &pubsubpb.StreamingPullResponse{ReceivedMessages: received, SubscriptionProperties: st.properties()}
		dispatch(ctx, st.responses, response, st.server.faults.current().oneWayLatency)
		if st.server.options.LimitStreamRate {
			pause(pacer.charge(size, time.Now()), ctx.Done())
		}
	}
}

// awaitWork waits for any change, and reports whether it is a ping that needs an answer.
func (st *stream) awaitWork(ctx context.Context) (pinged bool) {
	select {
	case <-st.pinged:
		return true
	case <-st.consumer.wake:
	case <-st.halfClosed:
	case <-ctx.Done():
	}
	return false
}

func (st *stream) send(_ context.Context, response *pubsubpb.StreamingPullResponse) error {
	if st.consumer.silent.Load() {
		return nil
	}
	return st.rpc.Send(response)
}

// dispatch puts a payload on its way, and reports false if ctx ended first.
func dispatch[Payload any](ctx context.Context, network chan<- timed[Payload], payload Payload, latency time.Duration) bool {
	select {
	case network <- timed[Payload]{payload, time.Now().Add(latency)}:
		return true
	case <-ctx.Done():
		return false
	}
}

// onArrival handles each payload when it is due, until the channel is closed or something fails.
func onArrival[Payload any](ctx context.Context, network <-chan timed[Payload], handle func(context.Context, Payload) error) error {
	for {
		select {
		case next, open := <-network:
			if !open {
				return nil
			}
			if !pause(time.Until(next.arrives), ctx.Done()) {
				return endOf(ctx)
			}
			if err := handle(ctx, next.payload); err != nil {
				return err
			}
		case <-ctx.Done():
			return endOf(ctx)
		}
	}
}
