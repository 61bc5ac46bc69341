package pubsubd

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// Export settings are stored and checked, but nothing is delivered to them: the backlog only grows.

var (
	errNotPulled = status.Error(codes.FailedPrecondition, "This method is not supported for this subscription type.")

	tablePattern  = regexp.MustCompile(`^\S+[.:]\w+\.[^.]+$`)
	bucketPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]$`)
)

func deliveryCount(config *pubsubpb.Subscription) (count int) {
	for _, set := range []bool{config.GetPushConfig().GetPushEndpoint() != "", config.GetBigqueryConfig() != nil, config.GetCloudStorageConfig() != nil} {
		if set {
			count++
		}
	}
	return count
}

func isPulled(config *pubsubpb.Subscription) bool { return deliveryCount(config) == 0 }

// fillDeliveryDefaults adds what the real service shows although nobody sent it.
func fillDeliveryDefaults(config *pubsubpb.Subscription) {
	config.PushConfig = cmp.Or(config.GetPushConfig(), &pubsubpb.PushConfig{})
	if push := config.GetPushConfig(); push.GetPushEndpoint() != "" && len(push.GetAttributes()) == 0 {
		push.Attributes = map[string]string{"x-goog-version": "v1"}
	}
	if table := config.GetBigqueryConfig(); table != nil {
		table.State = pubsubpb.BigQueryConfig_ACTIVE
	}
	if files := config.GetCloudStorageConfig(); files != nil {
		files.State = pubsubpb.CloudStorageConfig_ACTIVE
		files.MaxDuration = cmp.Or(files.GetMaxDuration(), durationpb.New(5*time.Minute))
		config.AckDeadlineSeconds = cmp.Or(config.GetAckDeadlineSeconds(), int32(files.GetMaxDuration().GetSeconds()))
	}
	if config.GetEnableExactlyOnceDelivery() {
		config.AckDeadlineSeconds = cmp.Or(config.GetAckDeadlineSeconds(), 60)
	}
}

func checkDelivery(config *pubsubpb.Subscription) error {
	switch {
	case deliveryCount(config) > 1:
		return invalid("Only one of push_config, bigquery_config and cloud_storage_config can be set.")
	case config.GetEnableExactlyOnceDelivery() && !isPulled(config):
		return invalid("Exactly once delivery is supported only for pull subscriptions.")
	}
	return cmp.Or(checkPush(config.GetPushConfig()), checkBigQuery(config.GetBigqueryConfig()), checkCloudStorage(config))
}

func checkPush(push *pubsubpb.PushConfig) error {
	if push.GetPushEndpoint() == "" && push.GetAuthenticationMethod() == nil && push.GetWrapper() == nil {
		return nil
	}
	if endpoint, err := url.Parse(push.GetPushEndpoint()); err != nil || endpoint.Scheme != "https" || endpoint.Host == "" {
		return invalid("Invalid push endpoint given. It must be an HTTPS URL.")
	}
	if token := push.GetOidcToken(); token != nil && !strings.Contains(token.GetServiceAccountEmail(), "@") {
		return invalid("The OIDC token needs a service account's email address.")
	}
	return nil
}

func checkBigQuery(table *pubsubpb.BigQueryConfig) error {
	switch {
	case table == nil:
		return nil
	case !tablePattern.MatchString(table.GetTable()):
		return invalid("The table must be given as PROJECT.DATASET.TABLE.")
	case table.GetUseTopicSchema() && table.GetUseTableSchema():
		return invalid("Only one of use_topic_schema and use_table_schema can be set.")
	}
	return nil
}

func checkCloudStorage(config *pubsubpb.Subscription) error {
	files := config.GetCloudStorageConfig()
	switch {
	case files == nil:
		return nil
	case !bucketPattern.MatchString(files.GetBucket()):
		return invalid("The bucket must be given by its name alone.")
	case strings.HasSuffix(files.GetFilenameSuffix(), "/"):
		return invalid("The filename_suffix must not end in a slash.")
	case files.GetMaxMessages() != 0 && files.GetMaxMessages() < 1000:
		return invalid("The value for max_messages must be at least 1000.")
	}
	return cmp.Or(
		checkRange("max_duration", files.GetMaxDuration().AsDuration(), time.Minute, seconds(config.GetAckDeadlineSeconds())),
		checkRange("max_bytes", cmp.Or(files.GetMaxBytes(), 1000), 1000, 10<<30),
	)
}

func (s service) ModifyPushConfig(ctx context.Context, request *pubsubpb.ModifyPushConfigRequest) (*emptypb.Empty, error) {
	_, err := s.UpdateSubscription(ctx, &pubsubpb.UpdateSubscriptionRequest{
		Subscription: &pubsubpb.Subscription{Name: request.GetSubscription(), PushConfig: request.GetPushConfig()},
		UpdateMask:   &fieldmaskpb.FieldMask{Paths: []string{"push_config"}},
	})
	return &emptypb.Empty{}, err
}
