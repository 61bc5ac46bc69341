package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/kafka/kafkatopic"
	"github.com/topicferry/topicferry/internal/kafka/topology"
)

const minInSync, uncleanElections = "min.insync.replicas", "unclean.leader.election.enable"

// storageFacts say how Kafka keeps the topics.
type storageFacts struct {
	brokers int
	// replicas is the fewest that any of a topic's partitions has.
	replicas map[string]int
	settings map[string]kafkatopic.Settings
	// beforeKafka3 says that the brokers surely go by message.format.version.
	beforeKafka3 bool
}

func (f *facts) readSettings(ctx context.Context, client *kgo.Client) {
	topics := slices.Sorted(maps.Keys(f.logs))
	read, err := kafkatopic.ReadSettings(ctx, client, topics, minInSync, uncleanElections, kafkatopic.MessageFormat)
	f.beforeKafka3 = topology.Lacks(ctx, client, kmsg.DescribeTransactions)
	f.settings = map[string]kafkatopic.Settings{}
	for _, topic := range topics {
		settings, answered := read[topic]
		if !answered {
			settings.Err = cmp.Or(err, fetch.ErrUnanswered)
		}
		f.settings[topic] = settings
	}
}
