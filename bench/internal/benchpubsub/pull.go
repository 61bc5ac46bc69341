package benchpubsub

import (
	"context"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// pullBatch is how many messages of a key a response has in a row. Google promises a batch, and names no size.
// With one, a single response would take every key, and no client could have two calls under way.
const pullBatch = 10

// pull serves a synchronous Pull. It waits for messages, and a key has only one response's messages out at a time.
func (s *Server) pull(call grpc.ServerStream) error {
	var request pubsubpb.PullRequest
	if err := call.RecvMsg(&request); err != nil {
		return err
	}
	subscription, err := s.subscription(request.GetSubscription())
	if err != nil {
		return err
	}
	st := &stream{single: true}
	defer context.AfterFunc(call.Context(), func() { subscription.change(func() { st.ended = true }) })()
	serials := subscription.take(st, nil, min(maxMessagesPerCall, int(request.GetMaxMessages())))
	if len(serials) == 0 {
		return status.FromContextError(call.Context().Err()).Err()
	}
	s.noteRecord()
	time.Sleep(s.options.Delay)
	err = call.SendMsg(subscription.messages.response(serials, nil))
	if err != nil {
		subscription.lapse(st)
	}
	return err
}
