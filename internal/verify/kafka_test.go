package verify

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/topology/topologytest"
)

// wantLogRead writes three records to "orders", and reads them back as a comparison does.
func wantLogRead(t *testing.T, cluster *kfake.Cluster) {
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	must(t, err)
	defer client.Close()
	must(t, client.ProduceSync(t.Context(), records("a b c")...).FirstErr())
	log, err := openLog(t.Context(), client, "cluster", "orders")
	must(t, err)
	var keys string
	must(t, log.read(t.Context(), func(r *kgo.Record) { keys += string(r.Key) }))
	if keys != "abc" {
		t.Errorf("read %q", keys)
	}
}

func TestATopicWithoutAnIDIsRead(t *testing.T) {
	t.Parallel()
	var metadata topologytest.Metadata
	metadata.Set(topologytest.NoIDs)
	cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"), metadata.Option())
	defer cluster.Close()
	wantLogRead(t, cluster)
}
