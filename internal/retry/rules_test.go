package retry_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestWhichErrorsAreTransient(t *testing.T) {
	transient := []codes.Code{
		codes.Unavailable, codes.Internal, codes.Unknown, codes.DeadlineExceeded,
		codes.ResourceExhausted, codes.Aborted, codes.Canceled,
	}
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		err := fmt.Errorf("call: %w", status.Error(code, "no"))
		rig.Equal(t, code.String(), retry.Transient(err), slices.Contains(transient, code))
		rig.Equal(t, "misconfigured", retry.Transient(problem.Wrap(problem.Misconfigured, err)), false)
	}
	rig.Equal(t, "nil", retry.Transient(nil), false)
	rig.Equal(t, "an error of our own", retry.Transient(errors.New("no")), false)
	rig.Equal(t, "the end of a stream", retry.Transient(io.EOF), true)
}

func TestCallsThatAreNotIdempotentAreNotRepeated(t *testing.T) {
	for _, c := range []struct {
		method string
		code   codes.Code
		want   bool
	}{
		{pubsubpb.Publisher_Publish_FullMethodName, codes.Unavailable, false},
		{pubsubpb.Subscriber_Pull_FullMethodName, codes.DeadlineExceeded, false},
		{pubsubpb.SchemaService_CommitSchema_FullMethodName, codes.Unavailable, false},
		{pubsubpb.SchemaService_CommitSchema_FullMethodName, codes.ResourceExhausted, true},
		{"/google.iam.v1.IAMPolicy/SetIamPolicy", codes.Aborted, false},
		{"/google.iam.v1.IAMPolicy/SetIamPolicy", codes.Unavailable, true},
		{pubsubpb.Subscriber_Seek_FullMethodName, codes.Aborted, true},
	} {
		rig.Equal(t, c.method+" "+c.code.String(), retry.Repeatable(c.method, status.Error(c.code, "no")), c.want)
	}
}

func TestConnRepeatsALookButNotAPublish(t *testing.T) {
	r := rig.New(t)
	r.PubSubTopic("orders")
	var calls atomic.Int64
	r.PubSub.SetHook(func(pubsubd.Call) pubsubd.Fault { return pubsubd.Fault{LoseReply: calls.Add(1) != 3} })
	conn := retry.Conn(r.Conn)
	rig.Equal(t, "wrapped twice", retry.Conn(conn), conn)
	topics, name := pubsubpb.NewPublisherClient(conn), "projects/"+r.Config().PubSub.Project+"/topics/orders"
	_, err := topics.GetTopic(t.Context(), &pubsubpb.GetTopicRequest{Topic: name})
	rig.Must(t, err)
	_, err = topics.Publish(t.Context(), &pubsubpb.PublishRequest{Topic: name, Messages: []*pubsubpb.PubsubMessage{{Data: []byte("x")}}})
	rig.Equal(t, "the publish", status.Code(err), codes.Unavailable)
	rig.Equal(t, "copies", len(r.Published("orders")), 1)
}

func TestWhichKafkaErrorsAreTransientOrFinal(t *testing.T) {
	for err, want := range map[error][2]bool{
		kerr.NotLeaderForPartition:    {true, false},
		io.EOF:                        {true, false},
		kerr.TopicAuthorizationFailed: {false, true},
		kerr.UnknownServerError:       {false, false},
	} {
		wrapped := fmt.Errorf("call: %w", err)
		rig.Equal(t, err.Error(), [2]bool{retry.TransientKafka(wrapped), retry.FinalKafka(wrapped)}, want)
	}
}
