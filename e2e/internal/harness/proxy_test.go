package harness

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// If a client could get round the proxy, or a fault did nothing, the chaos suite would pass untested.
func TestKafkaProxyFaultsReachTheClient(t *testing.T) {
	t.Parallel()
	r := New(t)
	topic := r.KafkaTopic("proxied", 1)
	proxy := NewKafkaProxy(t, r.Brokers[0])
	client := r.KafkaClient(kgo.SeedBrokers(proxy.Addr), kgo.DefaultProduceTopic(topic), kgo.MetadataMinAge(50*time.Millisecond))
	confirmed := make(chan error, 1)
	produce := func() {
		client.Produce(context.Background(), kgo.StringRecord("x"), func(_ *kgo.Record, err error) { confirmed <- err })
	}
	awaitConfirmation := func() {
		t.Helper()
		select {
		case err := <-confirmed:
			must(t, err, "produce")
		case <-time.After(Timeout):
			t.Fatal("no confirmation came")
		}
	}
	stored := func() int64 {
		ends, err := r.endOffsets(topic)
		must(t, err, "list offsets")
		return ends[0]
	}
	produce()
	awaitConfirmation()

	release := proxy.HoldReplies()
	produce()
	Eventually(t, func() error {
		if stored() < 2 {
			return errors.New("the request has not reached the broker")
		}
		return nil
	})
	time.Sleep(200 * time.Millisecond)
	if len(confirmed) > 0 {
		t.Fatal("a held reply reached the client")
	}
	proxy.Drop()
	release()
	awaitConfirmation()

	end := proxy.Outage()
	produce()
	time.Sleep(time.Second)
	if stored() > 2 {
		t.Fatal("a request reached the broker during an outage")
	}
	end()
	awaitConfirmation()
}
