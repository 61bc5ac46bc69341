package assess

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// groupsPerRequest bounds the offsets held at once.
const groupsPerRequest = 100

type consumerGroup struct {
	name string
	// topics are those in which it has an offset or a member.
	topics map[string]bool
	// bridge says that its commits bear the bridge's note.
	bridge bool
}

// readGroups returns the consumer groups, sorted by name.
func (r *Report) readGroups(ctx context.Context, cluster *sample.Cluster) (groups []consumerGroup) {
	admin := kadm.NewClient(cluster.Client)
	listed, err := admin.ListGroups(ctx)
	if err != nil {
		r.caveat("Could not list all consumer groups (%s), so some may lack a subscription.", kafka.Why(err))
	}
	// A group that only commits has no protocol. Connect workers and schema registries have their own.
	var names, sharing []string
	for _, name := range listed.Groups() {
		switch listed[name].ProtocolType {
		case "consumer", "streams", "":
			names = append(names, name)
		case "share":
			sharing = append(sharing, name)
		}
	}
	if len(sharing) > 0 {
		r.caveat("Share groups get no subscription and are not priced. Declare theirs under topics: %s.", units.Few(sharing, 5))
	}
	var unread []string
	var cause error
	for some := range slices.Chunk(names, groupsPerRequest) {
		offsets := admin.FetchManyOffsets(ctx, some...)
		// The members reveal readers that commit nothing to Kafka. A failure loses only those, so it is passed over.
		described := kafka.DescribeGroups(ctx, cluster.Client, some...)
		for _, name := range some {
			g := consumerGroup{name: name, topics: map[string]bool{}}
			for _, member := range described[name].Members {
				for _, topic := range member.Topics {
					g.topics[topic] = true
				}
			}
			fetched := offsets[name].Fetched
			fetched.Each(func(o kadm.OffsetResponse) {
				if committed := note.Find(fetched, o.Topic, o.Partition); committed.Offset >= 0 {
					g.topics[o.Topic], g.bridge = true, g.bridge || committed.Note.Version > 0
				}
			})
			if err := offsets[name].Err; err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
				unread, cause = append(unread, name), cmp.Or(cause, err)
			}
			groups = append(groups, g)
		}
	}
	if len(unread) > 0 {
		r.caveat("Could not tell which topics these groups read (%s): %s.", kafka.Why(cause), units.Few(unread, 5))
	}
	return groups
}
