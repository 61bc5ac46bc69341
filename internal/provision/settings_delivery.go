package provision

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

// destinationText says where messages go.
func destinationText(s *pubsubpb.Subscription) string {
	switch {
	case s.GetPushConfig().GetPushEndpoint() != "":
		return "push to " + hideSecrets(s.GetPushConfig().GetPushEndpoint())
	case s.GetBigqueryConfig().GetTable() != "":
		return "BigQuery table " + beforeDataset.ReplaceAllString(s.GetBigqueryConfig().GetTable(), ".$1")
	case s.GetCloudStorageConfig().GetBucket() != "":
		return "Cloud Storage bucket " + s.GetCloudStorageConfig().GetBucket()
	default:
		return pull
	}
}

// DeliveryText says where a subscription's messages go, and how, without the secrets of a push endpoint.
func DeliveryText(s *pubsubpb.Subscription) string {
	push, table, files := s.GetPushConfig(), s.GetBigqueryConfig(), s.GetCloudStorageConfig()
	switch {
	case push.GetPushEndpoint() != "":
		audience := push.GetOidcToken().GetAudience()
		if audience == push.GetPushEndpoint() {
			audience = "" // the default, whether or not the server spells it out
		}
		return destinationText(s) +
			option("service_account", push.GetOidcToken().GetServiceAccountEmail()) +
			option("audience", hideSecrets(audience)) +
			option("unwrapped", push.GetNoWrapper() != nil) +
			option("write_metadata", push.GetNoWrapper().GetWriteMetadata())
	case table.GetTable() != "":
		return destinationText(s) +
			option("use_topic_schema", table.GetUseTopicSchema()) +
			option("use_table_schema", table.GetUseTableSchema()) +
			option("write_metadata", table.GetWriteMetadata()) +
			option("drop_unknown_fields", table.GetDropUnknownFields()) +
			option("service_account", table.GetServiceAccountEmail())
	case files.GetBucket() != "":
		return destinationText(s) +
			option("filename_prefix", files.GetFilenamePrefix()) +
			option("filename_suffix", files.GetFilenameSuffix()) +
			option("filename_datetime_format", files.GetFilenameDatetimeFormat()) +
			option("avro", files.GetAvroConfig() != nil) +
			option("write_metadata", files.GetAvroConfig().GetWriteMetadata()) +
			option("use_topic_schema", files.GetAvroConfig().GetUseTopicSchema()) +
			option("max_duration", durationText(cmp.Or(files.GetMaxDuration().AsDuration(), 5*time.Minute))) +
			option("max_bytes", files.GetMaxBytes()) +
			option("max_messages", files.GetMaxMessages()) +
			option("service_account", files.GetServiceAccountEmail())
	default:
		return pull
	}
}

// failingExport returns the state of an export that Pub/Sub cannot write, such as PERMISSION_DENIED.
func failingExport(s *pubsubpb.Subscription) string {
	if state := s.GetBigqueryConfig().GetState(); state > pubsubpb.BigQueryConfig_ACTIVE {
		return state.String()
	}
	if state := s.GetCloudStorageConfig().GetState(); state > pubsubpb.CloudStorageConfig_ACTIVE {
		return state.String()
	}
	return ""
}

// beforeDataset finds the colon in PROJECT:DATASET.TABLE, which names the same table as a dot does.
var beforeDataset = regexp.MustCompile(`:(\w+\.[^.]+)$`)

// option is empty for a zero value.
func option[T string | bool | int64](key string, value T) string {
	var zero T
	if value == zero {
		return ""
	}
	return fmt.Sprintf(", %s=%v", key, value)
}

// urlSecret finds the user and the query, where push endpoints often carry a token.
var urlSecret = regexp.MustCompile(`//[^/?]*@|\?.*`)

// hideSecrets leaves a digest, so that a changed token still shows as a difference.
func hideSecrets(address string) string {
	return urlSecret.ReplaceAllStringFunc(address, func(secret string) string {
		sum := sha256.Sum256([]byte(secret))
		if secret[0] == '?' {
			return fmt.Sprintf("?[hidden %x]", sum[:4])
		}
		return fmt.Sprintf("//[hidden %x]@", sum[:4])
	})
}
