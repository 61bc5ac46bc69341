package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
)

const minInSync, uncleanElections = "min.insync.replicas", "unclean.leader.election.enable"

// storageFacts say how Kafka keeps the topics.
type storageFacts struct {
	brokers int
	// replicas is the fewest that any of a topic's partitions has.
	replicas map[string]int
	settings map[string]kafka.Settings
	// beforeKafka3 says that the brokers surely go by message.format.version.
	beforeKafka3 bool
}

func (f *facts) readSettings(ctx context.Context, client *kgo.Client) {
	topics := slices.Sorted(maps.Keys(f.logs))
	read, err := kafka.ReadSettings(ctx, client, topics, minInSync, uncleanElections, kafka.MessageFormat)
	f.beforeKafka3 = kafka.Lacks(ctx, client, kmsg.DescribeTransactions)
	f.settings = map[string]kafka.Settings{}
	for _, topic := range topics {
		settings, answered := read[topic]
		if !answered {
			settings.Err = cmp.Or(err, kafka.ErrUnanswered)
		}
		f.settings[topic] = settings
	}
}
