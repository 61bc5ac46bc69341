package e2e

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/e2e/internal/harness"
)

// Kafka refuses a batch that is too large but accepts the smaller ones behind it, which can then overtake it.
func TestRefusedBatchReordersNothing(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	c := r.ToKafka(2)
	proxy := harness.NewKafkaProxy(t, r.Brokers[0])
	bridge := r.Start(r.Config("{kafka: {brokers: [%q]}, routes: [%s]}", proxy.Addr, c.Route))
	limit := func(bytes string) {
		t.Helper()
		altered, err := r.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: &bytes}}, c.KafkaTopic)
		if err != nil || altered[0].Err != nil {
			t.Fatalf("set the topic's limit: %v, %v", err, altered)
		}
	}

	stop := c.Flow()
	c.AwaitProgress()
	refusedBefore := proxy.RefusedBatches()
	limit("700") // a few records
	bridge.Eventually(func() error {
		if proxy.RefusedBatches() == refusedBefore {
			return errors.New("the broker has refused no batch")
		}
		return nil
	})
	c.AwaitProgress()
	limit("1000000")
	c.AwaitProgress()
	stop()

	c.RequireExactlyOnce()
	bridge.Stop()
}
