package fetch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/topology"
)

const (
	// confirmers is how many other brokers are asked who leads a partition.
	confirmers     = 4
	confirmTimeout = 3 * time.Second
)

// A replica is a partition on the broker that we take for its leader. It answers single questions.
type replica struct {
	Partition
	leader   topology.Leader
	client   *kgo.Client
	topology *topology.Watcher
}

// askLeader puts a question to a partition's leader, on connections that no loop polls on.
func askLeader[Answer any](f *Fetcher, p Partition, ask func(replica) (Answer, error)) (answer Answer, err error) {
	leader, ok := f.topology.View().Leader(p.Topic, p.Number)
	if !ok {
		f.topology.Refresh()
		return answer, ErrNoLeader
	}
	client, err := f.sideConnections()
	if err != nil {
		return answer, err
	}
	r := replica{Partition: p, leader: leader, client: client, topology: f.topology}
	answer, err = ask(r)
	if err != nil {
		r.relocate()
	}
	return answer, err
}

func (r replica) broker() *kgo.Broker { return r.client.Broker(int(r.leader.Broker)) }

// relocate has the leader and its address looked up again.
func (r replica) relocate() {
	r.topology.Refresh()
	r.client.ForceMetadataRefresh()
}

// bounds returns the log's start and high watermark.
func (r replica) bounds(ctx context.Context) (start, end int64, err error) {
	start, err = r.listOffset(ctx, kafka.Earliest)
	if err != nil {
		return 0, 0, err
	}
	end, err = r.listOffset(ctx, kafka.Latest)
	return start, end, err
}

func (r replica) listOffset(ctx context.Context, timestamp int64) (int64, error) {
	stamps, err := listOffsets(ctx, []replica{r}, timestamp)
	if err != nil {
		return 0, err
	}
	return stamps[0].value.Offset, stamps[0].err
}

// endOfEpoch returns the last epoch of the log that is not after the given one, and the offset at which that ends.
// Both are -1 if the broker cannot tell.
func (r replica) endOfEpoch(ctx context.Context, epoch int32) (Position, error) {
	ends, err := endsOfEpochs(ctx, []replica{r}, []int32{epoch})
	if err != nil {
		return Position{}, err
	}
	return ends[0].value, ends[0].err
}

// confirm asks other brokers whether this one still leads. One that is cut off from the controller
// goes on answering for its old log, and only they can tell. Most must answer, and none may know a later leader.
func (r replica) confirm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	own, err := kafka.DescribeTopics(ctx, r.broker(), r.Topic)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(own.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == r.leader.Broker })
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	others = others[:min(len(others), confirmers)]
	answers := make(chan kafka.Metadata, len(others))
	for _, other := range others {
		go func() {
			answer, _ := kafka.DescribeTopics(ctx, r.client.Broker(int(other.NodeID)), r.Topic)
			answers <- answer
		}()
	}
	agreed := 1
	for range others {
		topic, answered := (<-answers).Topics[r.Topic]
		if !answered {
			continue
		}
		if int(r.Number) < len(topic.Partitions) {
			if epoch := topic.Partitions[r.Number].LeaderEpoch; r.leader.Epoch >= 0 && epoch > r.leader.Epoch {
				return r.outdated(epoch)
			}
		}
		agreed++
	}
	if 2*agreed <= len(others)+1 {
		return fmt.Errorf("too few brokers answer to confirm that broker %d leads partition %d", r.leader.Broker, r.Number)
	}
	return nil
}

func (r replica) outdated(known int32) error {
	return fmt.Errorf("%w: broker %d leads partition %d in epoch %d, but epoch %d has begun", ErrOutdated, r.leader.Broker, r.Number, r.leader.Epoch, known)
}
