package pubsubd

import (
	"regexp"
	"unicode/utf8"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

const (
	maxLabels = 64
	// maxLabelLength is checked apart: as a count in the patterns, it would take megabytes in every process.
	maxLabelLength = 63
)

var (
	labelKey   = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]*$`)
	labelValue = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}_-]*$`)
	kmsKeyName = regexp.MustCompile(`^projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+$`)
	regionName = regexp.MustCompile(`^[a-z]+(-[a-z]+)+\d+$`)
)

func checkLabels(labels map[string]string) error {
	for key, value := range labels {
		if !labelKey.MatchString(key) || !labelValue.MatchString(value) ||
			max(utf8.RuneCountInString(key), utf8.RuneCountInString(value)) > maxLabelLength {
			return invalid("Invalid label %q: %q.", key, value)
		}
	}
	return checkRange("the number of labels", len(labels), 0, maxLabels)
}

// checkStorage checks the form of what the server stores and never enforces: it has no keys and no regions.
func checkStorage(config *pubsubpb.Topic) error {
	if key := config.GetKmsKeyName(); key != "" && !kmsKeyName.MatchString(key) {
		return invalid("Invalid kms_key_name: %q is not the name of a key.", key)
	}
	policy := config.GetMessageStoragePolicy()
	if policy != nil && len(policy.GetAllowedPersistenceRegions()) == 0 {
		return invalid("A message_storage_policy must allow at least one region.")
	}
	for _, region := range policy.GetAllowedPersistenceRegions() {
		if !regionName.MatchString(region) {
			return invalid("Invalid message_storage_policy: %q is not a region.", region)
		}
	}
	return nil
}
