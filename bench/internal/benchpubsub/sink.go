package benchpubsub

import (
	"bytes"
	"context"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/bench/internal/workload"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/retry"
)

// Outage is a way for publishing to be down.
type Outage int

const (
	// NoOutage accepts every call.
	NoOutage Outage = iota
	// Refusing answers Unavailable.
	Refusing
	// Hanging reads the request and does not answer.
	Hanging
)

// Field numbers of PublishRequest and PubsubMessage.
const (
	publishMessages    = 2
	messageData        = 1
	messageOrderingKey = 5
)

// Google bills a message's timestamp and ID too, and a request as at least 1 kB.
const (
	billedPerMessage    = 36
	minBilledPerRequest = 1000
)

// messageIDField is one entry of PublishResponse.message_ids, as long as a real ID.
const messageIDField = "\x0a\x11" + "10000000000000000"

var messageIDs = bytes.Repeat([]byte(messageIDField), maxMessagesPerCall)

// Recover ends the outage. It may be called once.
func (s *Server) Recover() { close(s.recovered) }

// LiftKeyLimit ends Options.ThrottleKeys.
func (s *Server) LiftKeyLimit() { s.throttleKeys.Store(false) }

// PublishCalls is how many calls have been accepted.
func (s *Server) PublishCalls() int { return int(s.publishCalls.Load()) }

// BilledBytes is what Google would bill for those calls. Only Options.Decode counts it.
func (s *Server) BilledBytes() int64 { return s.billedBytes.Load() }

// publishRequest is what the sink keeps of a publish request.
type publishRequest struct {
	serialOf    func(data []byte) int
	serials     []int
	orderingKey string
	size        int
	billed      int
}

func (p *publishRequest) decodeWhole(request []byte) error {
	var decoded pubsubpb.PublishRequest
	if err := proto.Unmarshal(request, &decoded); err != nil {
		return err
	}
	for _, message := range decoded.GetMessages() {
		p.serials, p.orderingKey = append(p.serials, p.serialOf(message.GetData())), message.GetOrderingKey()
		p.billed += billedPerMessage + len(message.GetData()) + len(message.GetOrderingKey())
		for name, value := range message.GetAttributes() {
			p.billed += len(name) + len(value)
		}
	}
	p.size, p.billed = len(request), max(p.billed, minBilledPerRequest)
	return nil
}

func (p *publishRequest) decode(request []byte) error {
	p.size = len(request)
	fields := rawproto.Fields(request)
	for fields.Next() {
		if fields.Number != publishMessages {
			continue
		}
		if len(p.serials) == 0 {
			key, err := bytesField(fields.Bytes, messageOrderingKey)
			if err != nil {
				return err
			}
			p.orderingKey = string(key)
		}
		data, err := bytesField(fields.Bytes, messageData)
		if err != nil {
			return err
		}
		p.serials = append(p.serials, workload.Serial(data))
	}
	return checkScanned(&fields)
}

func (s *Server) publish(call grpc.ServerStream) error {
	request := publishRequest{serialOf: s.options.Serial}
	decode := request.decode
	if s.options.Decode {
		decode = request.decodeWhole
	}
	if err := call.RecvMsg(decoder(decode)); err != nil {
		return err
	}
	count := len(request.serials)
	if count == 0 || count > maxMessagesPerCall {
		return status.Errorf(codes.InvalidArgument, "a request takes 1 to %d messages, not %d", maxMessagesPerCall, count)
	}
	s.noteRecord()
	if err := s.applyOutage(call.Context()); err != nil {
		return err
	}
	if s.throttleKeys.Load() && request.orderingKey != "" {
		retry.Sleep(call.Context(), s.chargeKey(request))
		if err := call.Context().Err(); err != nil {
			return status.FromContextError(err).Err()
		}
	}
	s.published.Add(time.Now(), request.serials...)
	s.publishCalls.Add(1)
	s.billedBytes.Add(int64(request.billed))
	time.Sleep(s.options.Delay)
	return call.SendMsg(new(bytes.Clone(messageIDs[:count*len(messageIDField)])))
}

func (s *Server) applyOutage(ctx context.Context) error {
	switch s.options.Outage {
	case Refusing:
		time.Sleep(s.options.Delay)
		select {
		case <-s.recovered:
		default:
			return status.Error(codes.Unavailable, "the benchmark has taken Pub/Sub down")
		}
	case Hanging:
		select {
		case <-s.recovered:
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
	return nil
}

func (s *Server) chargeKey(request publishRequest) time.Duration {
	s.keysMu.Lock()
	defer s.keysMu.Unlock()
	if s.keys[request.orderingKey] == nil {
		s.keys[request.orderingKey] = new(pacer)
	}
	return s.keys[request.orderingKey].charge(time.Now(), request.size, keyBytesPerSecond)
}
