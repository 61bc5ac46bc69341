package pubsubd

import (
	"context"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Publish stores one request's worth of messages under the usual limits, but bypassing
// injected faults and rates. It is the quick way to fill a backlog.
func (s *Server) Publish(topic string, messages ...*pubsubpb.PubsubMessage) error {
	encoded, err := proto.Marshal(&pubsubpb.PublishRequest{Topic: topic, Messages: messages})
	if err != nil {
		return invalid("%v", err)
	}
	parsed, err := parseBatch(encoded)
	if err != nil {
		return err
	}
	if err := s.validate(parsed); err != nil {
		return err
	}
	_, err = s.accept(parsed, false)
	return err
}

// Publish only completes the generated interface: publisherServiceDesc sends the call to handlePublish.
func (s service) Publish(ctx context.Context, request *pubsubpb.PublishRequest) (*pubsubpb.PublishResponse, error) {
	return s.UnimplementedPublisherServer.Publish(ctx, request)
}

// publisherServiceDesc is the generated service, with a Publish that gets the request undecoded.
func (s *Server) publisherServiceDesc() *grpc.ServiceDesc {
	desc := pubsubpb.Publisher_ServiceDesc
	desc.Methods = slices.Clone(desc.Methods)
	index := slices.IndexFunc(desc.Methods, func(m grpc.MethodDesc) bool { return m.MethodName == MethodPublish })
	desc.Methods[index].Handler = func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		var opaque emptypb.Empty // keeps every field as unknown bytes
		if err := decode(&opaque); err != nil {
			if status.Code(err) == codes.ResourceExhausted {
				s.noteViolation(Call{Method: MethodPublish}, err)
			}
			return nil, err
		}
		return s.handlePublish(ctx, opaque.ProtoReflect().GetUnknown())
	}
	return &desc
}

func (s *Server) handlePublish(ctx context.Context, request []byte) (*pubsubpb.PublishResponse, error) {
	parsed, broken := parseBatch(request)
	call := Call{Method: MethodPublish, Resource: parsed.topic}
	s.countRequest(parsed.topic)
	if broken != nil {
		s.noteViolation(call, broken) // noted before the faults, which could keep the request from being judged
	}
	hook, refuse := s.faults.current().hook, s.faults.current().refuse
	if hook != nil || refuse != nil {
		call.Publish = &pubsubpb.PublishRequest{}
		_ = proto.Unmarshal(request, call.Publish) // if the request is malformed, the hook sees the part that decodes
	}
	refused := func(message *pubsubpb.PubsubMessage) bool { return refuse(parsed.topic, message) }

	response := &pubsubpb.PublishResponse{}
	err := s.roundTrip(ctx, call, hook, func() (err error) {
		if broken != nil {
			return broken
		}
		if refuse != nil && slices.ContainsFunc(call.Publish.GetMessages(), refused) {
			return mismatch(pubsubpb.Schema_AVRO, pubsubpb.Encoding_BINARY)
		}
		if err := s.validate(parsed); err != nil {
			return err // no violation: a client need not know the schema
		}
		response.MessageIds, err = s.accept(parsed, s.options.LimitKeyRate)
		return s.noteIfInvalid(call, err)
	})
	return response, err
}

func (s *Server) countRequest(topic string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.topics[topic]; t != nil {
		t.stats.Requests++
	}
}

// accept stores all of a batch or none of it, and returns the message IDs.
func (s *Server) accept(parsed batch, limitKeyRate bool) ([]string, error) {
	defer s.notifyObservers()
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.topic(parsed.topic)
	if err != nil {
		return nil, err
	}
	if limitKeyRate && parsed.orderingKey != "" && !t.keyRates.admit(parsed.orderingKey, parsed.size, s.now()) {
		t.stats.Throttled++
		return nil, status.Error(codes.ResourceExhausted, "The ordering key exceeds its publish throughput limit of 1 MB/s.")
	}
	return s.store(t, parsed.messages), nil
}

// store stamps messages and hands them to the topic. The caller holds mu.
func (s *Server) store(t *topic, messages []*message) []string {
	now := s.now()
	ids := make([]string, len(messages))
	for i, m := range messages {
		s.lastMessageID++
		ids[i] = m.stamp(s.lastMessageID, now, s.clockSkew)
		m.request = messages[0].id
	}
	t.add(messages)
	if len(s.observers) > 0 {
		s.unobserved = append(s.unobserved, observation{topic: t.config.GetName(), messages: messages})
	}
	return ids
}
