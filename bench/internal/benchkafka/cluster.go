// Package benchkafka is the benchmark's Kafka: a real cluster, or kfake made cheap enough not to be what is measured.
package benchkafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/bench/internal/workload"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// defaultBatchLimit is a broker's max.message.bytes.
const defaultBatchLimit = 1_048_588

// Storage says what kfake keeps of the records. A real cluster keeps everything.
type Storage int

const (
	// Stored keeps every record.
	Stored Storage = iota
	// Generated makes up the backlog's records as they are fetched.
	Generated
	// Discarded checks and counts what is produced, and keeps none of it.
	Discarded
)

// Cluster holds the topics of one job.
type Cluster struct {
	Brokers []string
	// Prefix is in the name of every topic and group, so that a job touches nothing else on a real cluster.
	Prefix string

	fake    *kfake.Cluster // nil with a real cluster
	network *network       // nil if clients reach kfake directly
	storage Storage
	maker   *batchMaker
	client  *kgo.Client
	admin   *kadm.Client
	created []string
	// discarded has the name and the ID of each topic whose records are dropped.
	discarded sync.Map
	sent      atomic.Int64
}

// Open connects to the brokers, or starts so many of kfake's if there are none.
func Open(brokers []string, fakeBrokers int, backlog workload.Backlog, storage Storage) (*Cluster, error) {
	return OpenBehind(nil, brokers, fakeBrokers, backlog, storage)
}

// OpenBehind is Open, with kfake's end of every connection wrapped, except for those of NewClient. wrap may be nil.
func OpenBehind(wrap func(net.Conn) net.Conn, brokers []string, fakeBrokers int, backlog workload.Backlog, storage Storage) (*Cluster, error) {
	c := &Cluster{Brokers: brokers, Prefix: "bench-" + strings.ToLower(rand.Text()[:6]), maker: newBatchMaker(backlog)}
	if wrap != nil {
		if len(brokers) > 0 {
			return nil, errors.New("TLS and delay can only be put in front of kfake; run this job without --brokers")
		}
		c.network = &network{wrap: wrap, own: map[[2]string]bool{}}
	}
	if len(brokers) == 0 {
		if err := c.startFake(fakeBrokers, storage); err != nil {
			return nil, fmt.Errorf("start kfake: %w", err)
		}
	}
	client, err := c.NewClient()
	if err != nil {
		return nil, err // the given brokers' addresses are malformed, so there is no kfake to stop
	}
	c.client, c.admin = client, kadm.NewClient(client)
	return c, nil
}

// NewClient makes a client that is quick to find the leaders of a new topic.
func (c *Cluster) NewClient(options ...kgo.Opt) (*kgo.Client, error) {
	if c.network != nil {
		options = append(options, kgo.Dialer(c.network.dial))
	}
	return kgo.NewClient(append(options, kgo.SeedBrokers(c.Brokers...), kgo.MetadataMinAge(10*time.Millisecond))...)
}

func (c *Cluster) startFake(brokers int, storage Storage) (err error) {
	c.storage = storage
	c.fake, err = kfake.NewCluster(kfake.NumBrokers(brokers), kfake.ListenFn(c.listen))
	if err != nil {
		return err
	}
	c.Brokers = c.fake.ListenAddrs()
	switch storage {
	case Generated:
		rewrite(c.fake, c.maker.scaleLimits)
	case Discarded:
		rewrite(c.fake, c.dropRecords)
	}
	return nil
}

func (c *Cluster) listen(network, address string) (net.Listener, error) {
	listener, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	if c.network != nil {
		listener = sandbox.WrapConns(listener, c.network.accept)
	}
	listener = sandbox.Metered(listener, &c.sent)
	if c.storage != Generated {
		return listener, nil
	}
	return sandbox.WrapConns(listener, c.maker.inflating), nil
}

// Sent is how many bytes kfake has sent to all its clients. A real cluster's are not known.
func (c *Cluster) Sent() (bytes int64, known bool) { return c.sent.Load(), c.fake != nil }

// rewrite edits every request of one type before kfake handles it.
func rewrite[R kmsg.Request](cluster *kfake.Cluster, edit func(R)) {
	rig.Intercept(cluster, func(request R) kmsg.Response {
		edit(request)
		return nil
	})
}

// dropRecords cuts batches down to their headers, by which kfake checks sequences and assigns offsets.
// A damaged or oversized batch stays whole, for kfake to refuse.
func (c *Cluster) dropRecords(request *kmsg.ProduceRequest) {
	for _, topic := range request.Topics {
		_, byName := c.discarded.Load(topic.Topic)
		if _, byID := c.discarded.Load(topic.TopicID); !byName && !byID {
			continue
		}
		for i := range topic.Partitions {
			if batch := topic.Partitions[i].Records; len(batch) <= c.batchLimit() && isIntact(batch) {
				topic.Partitions[i].Records = seal(batch[:headerSize])
			}
		}
	}
}

// batchLimit is the broker's default, unless a record needs more.
func (c *Cluster) batchLimit() int {
	return max(defaultBatchLimit, c.maker.backlog.ValueSize+64<<10)
}

// CreateTopics makes empty topics with the backlog's number of partitions.
func (c *Cluster) CreateTopics(ctx context.Context, role string, count int) ([]string, error) {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%s-%s%d", c.Prefix, role, i)
	}
	settings := map[string]*string{"max.message.bytes": new(strconv.Itoa(c.batchLimit()))}
	if err := c.create(ctx, c.maker.backlog.Partitions, settings, names...); err != nil {
		return nil, err
	}
	if c.fake == nil {
		return names, nil
	}
	for i, name := range names {
		if c.storage == Discarded {
			c.discarded.Store(name, true)
			c.discarded.Store(c.fake.TopicInfo(name).TopicID, true)
		}
		// kfake picks leaders at random, which would make one job's brokers differ from the next one's.
		for partition := range c.maker.backlog.Partitions {
			if err := c.fake.MoveTopicPartition(name, int32(partition), int32((i+partition)%len(c.Brokers))); err != nil {
				return nil, err
			}
		}
	}
	return names, nil
}

// CreateStateTopic makes the topic that the bridge of one run keeps its own notes in.
func (c *Cluster) CreateStateTopic(ctx context.Context, run int) (string, error) {
	name := fmt.Sprintf("%s-state%d", c.Prefix, run)
	return name, c.create(ctx, 1, map[string]*string{"cleanup.policy": new("compact")}, name)
}

func (c *Cluster) create(ctx context.Context, partitions int, settings map[string]*string, names ...string) error {
	responses, err := c.admin.CreateTopics(ctx, int32(partitions), -1, settings, names...)
	for name, response := range responses {
		if response.Err == nil {
			c.created = append(c.created, name)
		}
	}
	if err = errors.Join(err, responses.Error()); err != nil {
		return fmt.Errorf("create topics: %w", err)
	}
	return nil
}

// Records is how many records the topics hold.
func (c *Cluster) Records(ctx context.Context, topics ...string) (total int, err error) {
	err = untilLeadersSettle(ctx, func() error {
		ends, err := c.admin.ListEndOffsets(ctx, topics...)
		total = 0
		ends.Each(func(end kadm.ListedOffset) { total += int(end.Offset) })
		return errors.Join(err, ends.Error())
	})
	if err != nil {
		return 0, fmt.Errorf("list end offsets: %w", err)
	}
	return total, nil
}

// Close stops kfake, or deletes from a real cluster the topics that were made there.
func (c *Cluster) Close() error {
	if c.fake != nil {
		defer c.fake.Close() // last, since a client says goodbye
	}
	defer c.client.Close()
	if c.fake != nil || len(c.created) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	responses, err := c.admin.DeleteTopics(ctx, c.created...)
	if err = errors.Join(err, responses.Error()); err != nil {
		return fmt.Errorf("delete the topics %s-*: %w", c.Prefix, err)
	}
	return nil
}
