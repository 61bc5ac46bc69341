package pubsub

import (
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

// Transformable is a topic's or a subscription's settings.
type Transformable interface {
	GetMessageTransforms() []*pubsubpb.MessageTransform
}

// HasTransform reports whether Pub/Sub runs a message transform on the resource. The deprecated field Enabled does not count.
func HasTransform(resource Transformable) bool {
	return slices.ContainsFunc(resource.GetMessageTransforms(), func(t *pubsubpb.MessageTransform) bool { return !t.GetDisabled() })
}
