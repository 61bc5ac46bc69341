package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Metadata is one broker's description of the cluster. Unlike kadm's, it never comes from a cache.
type Metadata struct {
	ClusterID string
	Brokers   []kmsg.MetadataResponseBroker
	// Topics has every topic that was asked for, by name. One that is missing or forbidden has only its Err.
	Topics map[string]Topic
}

// A Topic is one incarnation of a topic.
type Topic struct {
	// ID is zero on a cluster that gives its topics none, as before Kafka 2.8.
	ID       [16]byte
	Internal bool
	// Partitions is indexed by number. There is at least one unless Err is set.
	Partitions []Partition
	// Operations is the bit field of what the caller may do. Only DescribeTopicRights asks for it.
	Operations int32
	Err        error
}

// A Partition says which brokers keep a partition. Leader is -1 while it has none.
type Partition struct {
	Leader, LeaderEpoch int32
	Replicas            int
}

// Names returns the topics' names, sorted, without Kafka's internal topics.
func (m Metadata) Names() (names []string) {
	for name, topic := range m.Topics {
		if !topic.Internal {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// ListTopics describes every topic that the caller may describe.
func ListTopics(ctx context.Context, client kmsg.Requestor) (Metadata, error) {
	return askMetadata(ctx, client, kmsg.NewPtrMetadataRequest())
}

// DescribeTopics describes the named topics, and creates none. Without names it describes only the cluster.
func DescribeTopics(ctx context.Context, client kmsg.Requestor, names ...string) (Metadata, error) {
	return askMetadata(ctx, client, metadataRequest(names))
}

// DescribeTopicRights is DescribeTopics with each topic's Operations.
func DescribeTopicRights(ctx context.Context, client kmsg.Requestor, names ...string) (Metadata, error) {
	request := metadataRequest(names)
	request.IncludeTopicAuthorizedOperations = true
	return askMetadata(ctx, client, request)
}

// DescribeTopic describes one topic, and returns its Err as the error.
func DescribeTopic(ctx context.Context, client kmsg.Requestor, name string) (Topic, error) {
	metadata, err := DescribeTopics(ctx, client, name)
	if err != nil {
		return Topic{}, err
	}
	return metadata.Topics[name], metadata.Topics[name].Err
}

func metadataRequest(names []string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{} // nil would ask for every topic
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}

func askMetadata(ctx context.Context, client kmsg.Requestor, request *kmsg.MetadataRequest) (Metadata, error) {
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return Metadata{}, err
	}
	metadata := ParseMetadata(response)
	for _, asked := range request.Topics {
		if _, answered := metadata.Topics[*asked.Topic]; !answered {
			metadata.Topics[*asked.Topic] = Topic{Err: kerr.UnknownTopicOrPartition}
		}
	}
	return metadata, nil
}

// ParseMetadata is for a caller that sends the request itself.
func ParseMetadata(response *kmsg.MetadataResponse) Metadata {
	metadata := Metadata{Brokers: response.Brokers, Topics: make(map[string]Topic, len(response.Topics))}
	if response.ClusterID != nil {
		metadata.ClusterID = *response.ClusterID
	}
	for _, answer := range response.Topics {
		if answer.Topic != nil {
			metadata.Topics[*answer.Topic] = topicOf(answer)
		}
	}
	return metadata
}

func topicOf(answer kmsg.MetadataResponseTopic) Topic {
	topic := Topic{
		ID: answer.TopicID, Internal: answer.IsInternal, Operations: answer.AuthorizedOperations,
		Partitions: slices.Repeat([]Partition{{Leader: -1, LeaderEpoch: -1}}, len(answer.Partitions)),
		Err:        kerr.ErrorForCode(answer.ErrorCode),
	}
	for _, p := range answer.Partitions {
		if p.Partition >= 0 && int(p.Partition) < len(topic.Partitions) {
			topic.Partitions[p.Partition] = Partition{Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: len(p.Replicas)}
		}
	}
	if topic.Err == nil && len(topic.Partitions) == 0 { // it is still being created
		topic.Err = kerr.LeaderNotAvailable
	}
	return topic
}

// Lacks reports whether a broker says that it does not offer a kind of request, as with an old Kafka or a service
// that only speaks its protocol. It has to ask, because franz-go's error for that case has no type.
func Lacks(ctx context.Context, client kmsg.Requestor, key kmsg.Key) bool {
	offered := OfferedVersions(ctx, client)
	return offered != nil && !offered.HasKey(key.Int16())
}

// OfferedVersions returns the requests that a broker offers, or nil if it does not say.
func OfferedVersions(ctx context.Context, client kmsg.Requestor) *kversion.Versions {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "topicferry", "1" // a broker refuses empty ones
	response, err := request.RequestWith(ctx, client)
	if err != nil || response.ErrorCode != 0 {
		return nil
	}
	return kversion.FromApiVersionsResponse(response)
}
