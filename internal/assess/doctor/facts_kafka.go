package doctor

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping/acl"
)

const (
	// sampledRecords is enough to tell partitioners apart.
	sampledRecords = 300
	// retentionUsed is the share of a record's life after which the bridge should have read it.
	retentionUsed   = 0.75
	coordinatorPoll = 250 * time.Millisecond
)

var errNotTold = errors.New("the broker does not say which operations are allowed")

type kafkaFacts struct {
	// logs has the topics that exist and may be described.
	logs map[string]*sample.Log
	// topicAccess and groupAccess are by name.
	topicAccess, groupAccess map[string]access
	producerRefused          bool
	commits                  kadm.FetchOffsetsResponses
	// sources are the state topic's, by state.PartitionName. They outlive the commits.
	sources    map[string]state.Source
	sourcesErr error
	// fresh is where, in each partition, the records begin that have more than a quarter of their life left.
	fresh        kadm.ListedOffsets
	samples      map[string]sampled
	transactions map[fetch.Partition]transaction
	lifetimes    map[string]lifetime
	storageFacts
	versionErr error
}

// access is Kafka's answer on one resource: its authorized operations, as bits, or an error.
type access struct {
	operations int32
	err        error
}

func accessOf(errorCode int16, operations int32) access {
	if errorCode == 0 && operations == math.MinInt32 {
		return access{err: errNotTold}
	}
	return access{operations, kerr.ErrorForCode(errorCode)}
}

func (a access) allows(operation acl.Operation) bool {
	bit, _ := kmsg.ParseACLOperation(string(operation)) // the bridge's rights are all known
	return a.operations&(1<<bit|1<<kmsg.ACLOperationAll) != 0
}

// sampled is what is kept of a sample.
type sampled struct {
	placement sample.Placement
	// misplaced is by the partitioner of each route that writes to the topic.
	misplaced map[*config.Route][]sample.Position
	unfit     []sample.Position
	err       error
}

func connectKafka(ctx context.Context, cfg *config.Config, options Options) (*kafka.Dialer, *sample.Cluster, error) {
	kafka, err := kafka.NewDialer(cfg.Kafka, options.Log)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	cluster, err := sample.Open(ctx, kafka)
	return kafka, cluster, err
}

func (f *facts) readKafka(ctx context.Context, kafka *kafka.Dialer, cluster *sample.Cluster) {
	topics, groups := map[string]bool{}, map[string]bool{}
	for _, link := range f.links {
		topics[link.KafkaTopic], topics[link.DeadLetterKafkaTopic], topics[f.cfg.Kafka.StateTopic] = true, true, true
		if publishes(link) {
			groups[link.Group] = true
		}
	}
	delete(topics, "")
	topicNames, groupNames := slices.Sorted(maps.Keys(topics)), slices.Sorted(maps.Keys(groups))
	step := func(read func(context.Context)) {
		ctx, cancel := context.WithTimeout(ctx, f.options.Timeout)
		defer cancel()
		read(ctx)
	}
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() {
		step(func(ctx context.Context) { f.versionErr = topology.CheckVersions(ctx, cluster.Client) })
		step(func(ctx context.Context) { f.readTopics(ctx, cluster.Client, topicNames) })
		step(func(ctx context.Context) {
			f.groupAccess = onceCoordinated(ctx, func(a access) error { return a.err }, func() map[string]access {
				return readGroupAccess(ctx, kafka, groupNames)
			})
		})
		step(func(ctx context.Context) { f.readLifetimes(ctx, cluster.Client) })
		step(func(ctx context.Context) { f.producerRefused = refusesProducer(ctx, cluster.Client) })
	})
	// Commits are read after the offsets, or records copied and deleted in between would look like a gap.
	step(func(ctx context.Context) {
		f.logs = map[string]*sample.Log{}
		for _, log := range cluster.Logs(ctx, topicNames) {
			f.logs[log.Topic] = log
		}
		f.readFresh(ctx, cluster.Admin)
	})
	work.Go(func() {
		step(func(ctx context.Context) { f.readSettings(ctx, cluster.Client) })
		step(func(ctx context.Context) { f.readTransactions(ctx, kafka, cluster.Admin) })
	})
	step(func(ctx context.Context) {
		f.commits = onceCoordinated(ctx, func(r kadm.FetchOffsetsResponse) error { return r.Err }, func() map[string]kadm.FetchOffsetsResponse {
			return cluster.Admin.FetchManyOffsets(ctx, groupNames...)
		})
	})
	step(func(ctx context.Context) { f.sourcesErr = f.readSources(ctx, kafka) })
	step(func(ctx context.Context) { f.readSamples(ctx, cluster) })
}

// onceCoordinated asks about groups until each has a coordinator. The first question that a cluster ever gets makes it
// create its offsets topic, which takes a moment. If the time runs out, the last whole answer stands.
func onceCoordinated[T any](ctx context.Context, errOf func(T) error, ask func() map[string]T) map[string]T {
	answers := ask()
	waiting := func(answer T) bool { return kafka.LacksCoordinator(errOf(answer)) }
	for slices.ContainsFunc(slices.Collect(maps.Values(answers)), waiting) && retry.Sleep(ctx, coordinatorPoll) {
		if again := ask(); ctx.Err() == nil {
			answers = again
		}
	}
	return answers
}

// refusesProducer asks for a producer ID, which changes nothing. Listing the cluster's operations would take a right of its own.
func refusesProducer(ctx context.Context, client *kgo.Client) bool {
	response, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, client)
	return err == nil && response.ErrorCode == kerr.ClusterAuthorizationFailed.Code
}

func (f *facts) readSources(ctx context.Context, kafka *kafka.Dialer) error {
	links := f.linksThat(publishes)
	if len(links) == 0 || f.logs[f.cfg.Kafka.StateTopic] == nil { // the state-topic check reports its absence
		return nil
	}
	store, err := state.Open(kafka, f.cfg.Kafka, state.Sources.Kind)
	if err != nil {
		return err
	}
	defer store.Close()
	if err := store.Sync(ctx); err != nil {
		return err
	}
	f.sources = map[string]state.Source{}
	for _, link := range links {
		log := f.logs[link.KafkaTopic]
		if log == nil {
			continue
		}
		for _, p := range log.Partitions {
			name := state.PartitionName(link.Group, log.Topic, p.Number)
			if source, found, err := state.Sources.Get(store, name); err != nil {
				return err
			} else if found {
				f.sources[name] = source
			}
		}
	}
	return nil
}

// readTopics learns the rights on topics, and their replicas.
func (f *facts) readTopics(ctx context.Context, client *kgo.Client, topics []string) {
	if len(topics) == 0 {
		return
	}
	request := kmsg.NewPtrMetadataRequest()
	request.IncludeTopicAuthorizedOperations, request.AllowAutoTopicCreation = true, false
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		f.topicAccess = allFailed(topics, err)
		return
	}
	f.topicAccess, f.replicas, f.brokers = map[string]access{}, map[string]int{}, len(response.Brokers)
	for _, topic := range response.Topics {
		if topic.Topic == nil {
			continue
		}
		f.topicAccess[*topic.Topic] = accessOf(topic.ErrorCode, topic.AuthorizedOperations)
		for _, p := range topic.Partitions {
			if fewest, counted := f.replicas[*topic.Topic]; !counted || len(p.Replicas) < fewest {
				f.replicas[*topic.Topic] = len(p.Replicas)
			}
		}
	}
}

func readGroupAccess(ctx context.Context, kafka *kafka.Dialer, groups []string) map[string]access {
	answers := map[string]access{}
	if len(groups) == 0 {
		return answers
	}
	// From version 6 on, a group that does not exist yet gets an error instead of its operations.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.DescribeGroups.Int16(), 5)
	client, err := kafka.Client(kgo.MaxVersions(versions))
	if err != nil {
		return allFailed(groups, err)
	}
	defer client.Close()
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups, request.IncludeAuthorizedOperations = groups, true
	for _, shard := range client.RequestSharded(ctx, request) {
		if response, ok := shard.Resp.(*kmsg.DescribeGroupsResponse); ok && response != nil {
			for _, group := range response.Groups {
				answers[group.Group] = accessOf(group.ErrorCode, group.AuthorizedOperations)
			}
		} else if asked, ok := shard.Req.(*kmsg.DescribeGroupsRequest); ok {
			maps.Copy(answers, allFailed(asked.Groups, shard.Err))
		}
	}
	return answers
}

func allFailed(names []string, err error) map[string]access {
	answers := map[string]access{}
	for _, name := range names {
		answers[name] = access{err: err}
	}
	return answers
}

func (f *facts) readFresh(ctx context.Context, admin *kadm.Client) {
	byRetention := map[time.Duration][]string{}
	for _, link := range f.linksThat(publishes) {
		if log := f.logs[link.KafkaTopic]; log != nil && log.SettingsErr == nil && log.Settings.Retention != sample.Forever {
			byRetention[log.Settings.Retention] = append(byRetention[log.Settings.Retention], log.Topic)
		}
	}
	f.fresh = kadm.ListedOffsets{}
	for retention, topics := range byRetention {
		since := time.Now().Add(-time.Duration(retentionUsed * float64(retention)))
		listed, _ := admin.ListOffsetsAfterMilli(ctx, max(since.UnixMilli(), 0), topics...) // the check reports what is absent
		maps.Copy(f.fresh, listed)
	}
}

// readSamples reads only the topics whose records can change a verdict.
func (f *facts) readSamples(ctx context.Context, cluster *sample.Cluster) {
	var logs []*sample.Log
	links := map[string][]config.Link{}
	for _, link := range f.links {
		log := f.logs[link.KafkaTopic]
		if log == nil || !receives(link) && log.Settings.MaxMessageBytes <= rawproto.MaxPublishBytes {
			continue
		}
		if links[log.Topic] == nil {
			logs = append(logs, log)
		}
		links[log.Topic] = append(links[log.Topic], link)
	}
	f.samples = map[string]sampled{}
	options := sample.Options{Records: sampledRecords, Destination: func(topic string) string { return links[topic][0].PubSubTopic }}
	cluster.Read(ctx, logs, options, func(s *sample.Sample) {
		kept := sampled{placement: s.Placement(), misplaced: map[*config.Route][]sample.Position{}, err: s.Err}
		for _, link := range links[s.Topic] {
			kept.misplaced[link.Route] = s.Misplaced(link.Route.Kafka.Partitioner)
		}
		for _, record := range s.Records {
			if record.Unfit != nil {
				kept.unfit = append(kept.unfit, record.Position)
			}
		}
		f.samples[s.Topic] = kept
	})
}
