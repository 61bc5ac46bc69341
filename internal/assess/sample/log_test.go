package sample

import (
	"testing"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestAHiddenRetentionDoesNotPassForUnlimited(t *testing.T) {
	for policy, unlimited := range map[string]bool{"": false, "delete": false, "compact": true} {
		log := Log{Settings: kafka.Settings{Values: map[string]string{kafka.CleanupPolicy: policy}}}
		rig.Equal(t, "unlimited under the policy "+policy, log.Retention() == kafka.Forever, unlimited)
	}
}
