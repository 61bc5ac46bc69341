package main

import (
	"context"
	"path"
	"strconv"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/mapping"
)

// lost is the record of each topic that is never delivered.
const lost = 12_345

// A generator stores no message, where the sandbox would need gigabytes. It ignores acks.
type generator struct {
	pubsubpb.UnimplementedPublisherServer
	pubsubpb.UnimplementedSubscriberServer
	pubsubpb.UnimplementedSchemaServiceServer
	each     int64
	encoders map[string]*mapping.Encoder
	// unread has the topic of each subscription, until a stream takes all of it.
	unread sync.Map
}

// ValidateSchema keeps verify from taking this for Google's emulator, where it would count on snapshots.
func (*generator) ValidateSchema(context.Context, *pubsubpb.ValidateSchemaRequest) (*pubsubpb.ValidateSchemaResponse, error) {
	return &pubsubpb.ValidateSchemaResponse{}, nil
}

func (*generator) GetTopic(context.Context, *pubsubpb.GetTopicRequest) (*pubsubpb.Topic, error) {
	return &pubsubpb.Topic{MessageRetentionDuration: durationpb.New(24 * time.Hour)}, nil
}

func (g *generator) CreateSubscription(_ context.Context, s *pubsubpb.Subscription) (*pubsubpb.Subscription, error) {
	g.unread.Store(s.GetName(), path.Base(s.GetTopic()))
	return s, nil
}

func (*generator) GetSubscription(context.Context, *pubsubpb.GetSubscriptionRequest) (*pubsubpb.Subscription, error) {
	return &pubsubpb.Subscription{}, nil
}

func (*generator) Seek(context.Context, *pubsubpb.SeekRequest) (*pubsubpb.SeekResponse, error) {
	return &pubsubpb.SeekResponse{}, nil
}

func (*generator) DeleteSubscription(context.Context, *pubsubpb.DeleteSubscriptionRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

func (g *generator) StreamingPull(stream pubsubpb.Subscriber_StreamingPullServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	go func() {
		for stream.RecvMsg(new(emptypb.Empty)) == nil {
		}
	}()
	if topic, ours := g.unread.LoadAndDelete(first.GetSubscription()); ours {
		if err := g.send(stream, topic.(string)); err != nil {
			return err
		}
	}
	<-stream.Context().Done()
	return nil
}

// send hands encoded responses to gRPC as unknown fields, which it passes on as they are.
func (g *generator) send(stream pubsubpb.Subscriber_StreamingPullServer, topic string) (err error) {
	const messageID, publishTime, received, ackID, message protowire.Number = 3, 4, 1, 1, 2
	published := rawproto.AppendVarint(nil, 1, uint64(began.Unix()))
	var encoded, delivery, batch []byte
	for number := range g.each {
		encoded, _, err = g.encoders[topic].Append(encoded[:0], record(topic, number))
		if err != nil {
			return err
		}
		id := strconv.AppendInt(nil, number+1, 10)
		encoded = rawproto.AppendBytes(rawproto.AppendBytes(encoded, messageID, id), publishTime, published)
		delivery = rawproto.AppendBytes(rawproto.AppendBytes(delivery[:0], ackID, id), message, encoded)
		if number != lost {
			batch = rawproto.AppendBytes(batch, received, delivery)
		}
		if number%1000 == 999 || number == g.each-1 {
			response := new(pubsubpb.StreamingPullResponse)
			response.ProtoReflect().SetUnknown(batch)
			if err := stream.Send(response); err != nil {
				return err
			}
			batch = nil
		}
	}
	return nil
}
