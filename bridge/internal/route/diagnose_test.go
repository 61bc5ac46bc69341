package route

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/kafka/topology"
)

func TestAKafkaRefusalNamesItsSetting(t *testing.T) {
	for _, c := range []struct {
		err   error
		state health.State
		cure  string
	}{
		{kerr.UnsupportedForMessageFormat, health.Held, "message.format.version"},
		{kerr.InvalidCommitOffsetSize, health.Held, "__consumer_offsets"},
		{kerr.OffsetMetadataTooLarge, health.Held, "offset.metadata.max.bytes"},
		{kerr.ClusterAuthorizationFailed, health.Held, "WriteDataIdempotently"},
		{&topology.TooOldError{Address: "b:1", Version: "v2.3"}, health.Held, "Upgrade"},
		{kerr.PolicyViolation, health.Retrying, "rate_limit"},
		{kerr.NotEnoughReplicas, health.Retrying, "min.insync.replicas"},
		{fetch.ErrWithheld, health.Retrying, "remote storage"},
		{fetch.ErrOutdated, health.Retrying, "controller"},
		{kerr.LeaderNotAvailable, health.Retrying, "brokers are up"},
	} {
		if p := KafkaProblem(fmt.Errorf("wrapped: %w", c.err), "orders", "write"); p.State != c.state || !strings.Contains(p.Cure, c.cure) {
			t.Errorf("%v: %+v", c.err, p)
		}
	}
}
