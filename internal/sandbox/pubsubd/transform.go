package pubsubd

import (
	"context"
	"strings"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// Transform returns a message transform for SetTransforms. Pub/Sub would drop every message with it; this server runs none.
func Transform(enabled bool) *pubsubpb.MessageTransform {
	return &pubsubpb.MessageTransform{Disabled: !enabled, Transform: &pubsubpb.MessageTransform_JavascriptUdf{
		JavascriptUdf: &pubsubpb.JavaScriptUDF{FunctionName: "drop", Code: "function drop(message, metadata) { return null; }"},
	}}
}

// SetTransforms replaces the message transforms of a topic or a subscription under the usual rules,
// but bypassing injected faults.
func (s *Server) SetTransforms(name string, transforms ...*pubsubpb.MessageTransform) (err error) {
	mask := &fieldmaskpb.FieldMask{Paths: []string{"message_transforms"}}
	if strings.Contains(name, "/subscriptions/") {
		_, err = service{Server: s}.UpdateSubscription(context.Background(), &pubsubpb.UpdateSubscriptionRequest{
			Subscription: &pubsubpb.Subscription{Name: name, MessageTransforms: transforms}, UpdateMask: mask,
		})
		return err
	}
	_, err = service{Server: s}.UpdateTopic(context.Background(), &pubsubpb.UpdateTopicRequest{
		Topic: &pubsubpb.Topic{Name: name, MessageTransforms: transforms}, UpdateMask: mask,
	})
	return err
}
