package provision

import (
	"cmp"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/mapping"
)

const longestBackoff = 600 * time.Second

// subscriptionOf translates the settings that do not depend on names or on a route.
func subscriptionOf(settings config.SubscriptionSettings) *pubsubpb.Subscription {
	sub := &pubsubpb.Subscription{
		Filter:                    settings.Filter,
		AckDeadlineSeconds:        int32(settings.AckDeadline / time.Second),
		MessageRetentionDuration:  durationpb.New(*cmp.Or(settings.Retention, new(config.DefaultRetention))),
		RetainAckedMessages:       settings.RetainAcked,
		EnableExactlyOnceDelivery: settings.ExactlyOnce,
		// Without a policy, Pub/Sub deletes a subscription after 31 idle days. One without a ttl means never.
		ExpirationPolicy:   &pubsubpb.ExpirationPolicy{Ttl: unlessZero(settings.ExpireAfter)},
		PushConfig:         pushOf(settings.Push),
		BigqueryConfig:     bigQueryOf(settings.BigQuery),
		CloudStorageConfig: cloudStorageOf(settings.CloudStorage),
	}
	if retry := settings.Retry; retry.MaxBackoff != nil {
		sub.RetryPolicy = &pubsubpb.RetryPolicy{
			MinimumBackoff: durationpb.New(*retry.InitialBackoff), MaximumBackoff: durationpb.New(*retry.MaxBackoff),
		}
	}
	return sub
}

// bridgeSubscription is a link's own subscription.
func bridgeSubscription(cfg *config.Config, link config.Link) Subscription {
	route, own := link.Route, ownSubscription(ForRoute, link.Subscription, link.PubSubTopic)
	own.Delivery, own.Keep = cmp.Or(route.PubSub.Delivery, config.Streaming), route.PubSub.KeepSettings
	sub := own.Configured
	sub.EnableMessageOrdering, sub.EnableExactlyOnceDelivery = route.Ordering != mapping.OrderNone, route.PubSub.ExactlyOnce
	if own.Delivery != config.Streaming { // A stream names its own deadline. For push, this one is the request's timeout.
		sub.AckDeadlineSeconds = int32(cfg.PubSub.AckDeadline / time.Second)
	}
	if own.Delivery == config.Push {
		sub.PushConfig = pushOf(config.PushDelivery{
			Endpoint: cfg.Push.Endpoint(link.Subscription), ServiceAccount: cfg.Push.ServiceAccount, Audience: cfg.Push.AudienceOf(link.Subscription),
			Unwrapped: route.PubSub.Unwrapped, WriteMetadata: true,
		})
		// Without a policy, a message that the bridge turns away under pressure comes straight back.
		sub.RetryPolicy = &pubsubpb.RetryPolicy{
			MinimumBackoff: durationpb.New(min(route.Retry.InitialBackoff, longestBackoff)), MaximumBackoff: durationpb.New(min(route.Retry.MaxBackoff, longestBackoff)),
		}
	}
	return own
}

func unlessZero(duration time.Duration) *durationpb.Duration {
	if duration == 0 {
		return nil
	}
	return durationpb.New(duration)
}

func pushOf(settings config.PushDelivery) *pubsubpb.PushConfig {
	if settings.Endpoint == "" {
		return nil
	}
	push := &pubsubpb.PushConfig{PushEndpoint: settings.Endpoint}
	if settings.ServiceAccount != "" {
		push.AuthenticationMethod = &pubsubpb.PushConfig_OidcToken_{
			OidcToken: &pubsubpb.PushConfig_OidcToken{ServiceAccountEmail: settings.ServiceAccount, Audience: settings.Audience},
		}
	}
	if settings.Unwrapped {
		push.Wrapper = &pubsubpb.PushConfig_NoWrapper_{NoWrapper: &pubsubpb.PushConfig_NoWrapper{WriteMetadata: settings.WriteMetadata}}
	}
	return push
}

func bigQueryOf(settings config.BigQueryDelivery) *pubsubpb.BigQueryConfig {
	if settings.Table == "" {
		return nil
	}
	return &pubsubpb.BigQueryConfig{
		Table: settings.Table, UseTopicSchema: settings.UseTopicSchema, UseTableSchema: settings.UseTableSchema,
		WriteMetadata: settings.WriteMetadata, DropUnknownFields: settings.DropUnknownFields, ServiceAccountEmail: settings.ServiceAccount,
	}
}

func cloudStorageOf(settings config.CloudStorageDelivery) *pubsubpb.CloudStorageConfig {
	if settings.Bucket == "" {
		return nil
	}
	files := &pubsubpb.CloudStorageConfig{
		Bucket: settings.Bucket, ServiceAccountEmail: settings.ServiceAccount,
		FilenamePrefix: settings.FilenamePrefix, FilenameSuffix: settings.FilenameSuffix, FilenameDatetimeFormat: settings.FilenameDatetimeFormat,
		MaxDuration: durationpb.New(settings.MaxDuration), MaxBytes: int64(settings.MaxBytes), MaxMessages: settings.MaxMessages,
		OutputFormat: &pubsubpb.CloudStorageConfig_TextConfig_{TextConfig: &pubsubpb.CloudStorageConfig_TextConfig{}},
	}
	if settings.Format == "avro" {
		files.OutputFormat = &pubsubpb.CloudStorageConfig_AvroConfig_{
			AvroConfig: &pubsubpb.CloudStorageConfig_AvroConfig{WriteMetadata: settings.WriteMetadata, UseTopicSchema: settings.UseTopicSchema},
		}
	}
	return files
}
