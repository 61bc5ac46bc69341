package pubsub

import (
	"errors"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestWhichTopicsCanDropARecord(t *testing.T) {
	r := rig.New(t)
	want := func(topic, own string, acceptTransforms bool, listed int, reason error) {
		t.Helper()
		subscriptions, err := Audience(t.Context(), r.Topics, sandbox.TopicName(topic), own, acceptTransforms)
		if !errors.Is(err, reason) || len(subscriptions) != listed || err != nil && !problem.Is(err, problem.Refused) {
			t.Errorf("got %v and %v, want %d subscriptions and %v", subscriptions, err, listed, reason)
		}
	}
	r.PubSubTopic("retains", func(topic *pubsubpb.Topic) { topic.MessageRetentionDuration = durationpb.New(time.Hour) })
	want("retains", "", false, 0, nil)
	r.PubSubTopic("orders")
	want("orders", "", false, 0, ErrKeepsNothing)
	r.Subscription(billing, "orders")
	want("orders", "", false, 1, nil)
	want("orders", billing, false, 1, ErrOnlyEchoes)
	rig.Must(t, r.PubSub.SetTransforms(sandbox.TopicName("orders"), &pubsubpb.MessageTransform{
		Transform: &pubsubpb.MessageTransform_JavascriptUdf{JavascriptUdf: &pubsubpb.JavaScriptUDF{FunctionName: "f", Code: "function f() {}"}},
	}))
	want("orders", "", false, 0, ErrTransformed)
	want("orders", "", true, 1, nil)
	r.PubSub.Deny("", "GetTopic")
	want("orders", billing, false, 1, nil)
	r.PubSub.Deny("", "ListTopicSubscriptions")
	want("orders", billing, false, 0, nil)
}

func TestASchemaIsBlamedInAnyCaseOfLetters(t *testing.T) {
	for text, bySchema := range map[string]bool{"Failed Schema validation": true, "no schema match": true, "too many attributes": false} {
		refusal, refused := AsRefusal(status.Error(codes.InvalidArgument, text))
		rig.Equal(t, text, refused, true)
		rig.Equal(t, text, refusal, Refusal{Reason: text, BySchema: bySchema})
	}
	_, refused := AsRefusal(status.Error(codes.Unavailable, "the schema service is down"))
	rig.Equal(t, "an outage", refused, false)
}
