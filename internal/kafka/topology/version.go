package topology

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/problem"
)

const (
	// OldestKafka is the oldest release that we work with.
	OldestKafka = "2.4"
	// firstTrueEpochs is that release's Metadata version. Before it, a reassignment leaves outdated leader epochs (KAFKA-9212).
	firstTrueEpochs = 9
	checksAtOnce    = 8
)

// A TooOldError names a broker that is older than OldestKafka.
type TooOldError struct {
	Address string
	// Version is a guess from the requests that the broker offers, such as "v2.3".
	Version string
}

func (e *TooOldError) Error() string {
	return fmt.Sprintf("the broker %s seems to be Kafka %s, and topicferry needs Kafka %s or later", e.Address, e.Version, OldestKafka)
}

// CheckVersions fails with a *TooOldError if one of the cluster's brokers is too old.
// It passes over a broker that does not answer.
func CheckVersions(ctx context.Context, client *kgo.Client) error {
	cluster, err := kafka.DescribeTopics(ctx, client)
	if err != nil {
		return err
	}
	var checks errgroup.Group
	checks.SetLimit(checksAtOnce)
	for _, b := range cluster.Brokers {
		checks.Go(func() error {
			return checkBroker(ctx, client, kgo.BrokerMetadata{NodeID: b.NodeID, Host: b.Host, Port: b.Port})
		})
	}
	return checks.Wait()
}

// checkBroker returns nil, or a problem that wraps a *TooOldError.
func checkBroker(ctx context.Context, client *kgo.Client, broker kgo.BrokerMetadata) error {
	offered := kafka.OfferedVersions(ctx, client.Broker(int(broker.NodeID)))
	if offered == nil {
		return nil
	}
	// Redpanda has stopped at an earlier Metadata without being old. OffsetDelete, which came with Kafka 2.4, tells it apart.
	if metadata, _ := offered.LookupMaxKeyVersion(int16(kmsg.Metadata)); metadata >= firstTrueEpochs || offered.HasKey(int16(kmsg.OffsetDelete)) {
		return nil
	}
	old := &TooOldError{Address: net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))), Version: guess(offered)}
	return problem.New(problem.Refused, "%w", old).WithCure("upgrade it")
}

// guess goes by the versions of the requests that a broker offers, and not by those that it leaves out.
func guess(offered *kversion.Versions) string {
	var absent []int16
	for key := range int16(kmsg.MaxKey + 1) {
		if !offered.HasKey(key) {
			absent = append(absent, key)
		}
	}
	return offered.VersionGuess(kversion.SkipKeys(absent...))
}
