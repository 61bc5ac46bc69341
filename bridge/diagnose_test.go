package bridge

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/kafka/topology"
)

func TestAKafkaRefusalNamesItsSetting(t *testing.T) {
	for _, c := range []struct {
		err   error
		state State
		cure  string
	}{
		{kerr.UnsupportedForMessageFormat, Held, "message.format.version"},
		{kerr.InvalidCommitOffsetSize, Held, "__consumer_offsets"},
		{kerr.OffsetMetadataTooLarge, Held, "offset.metadata.max.bytes"},
		{kerr.ClusterAuthorizationFailed, Held, "WriteDataIdempotently"},
		{&topology.TooOldError{Address: "b:1", Version: "v2.3"}, Held, "Upgrade"},
		{kerr.PolicyViolation, Retrying, "rate_limit"},
		{kerr.NotEnoughReplicas, Retrying, "min.insync.replicas"},
		{fetch.ErrWithheld, Retrying, "remote storage"},
		{fetch.ErrStale, Retrying, "controller"},
		{kerr.LeaderNotAvailable, Retrying, "brokers are up"},
	} {
		if p := kafkaProblem(fmt.Errorf("wrapped: %w", c.err), "orders", "write"); p.State != c.state || !strings.Contains(p.Cure, c.cure) {
			t.Errorf("%v: %+v", c.err, p)
		}
	}
}
