package e2e

import (
	"errors"
	"hash/crc32"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A binding works from anywhere, so it is justified only by what works from each of these. No ACL names the last.
var witnessHosts = []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"}

// An attempt is to produce to or fetch from a topic, or to commit its offset in a group.
type attempt struct{ action, topic, group string }

// An aclWitness learns what users may do by doing it. It sends bare requests, as a client's caches would outlive the ACLs.
type aclWitness struct {
	t       *testing.T
	topics  kadm.TopicDetails
	brokers map[string][]*kgo.Broker // by user, one for each host
}

func newACLWitness(t *testing.T, r *harness.Runner) *aclWitness {
	t.Helper()
	topics, err := r.Admin.ListTopics(t.Context(), aclTopics...)
	rig.Must(t, err)
	// The coordinator's own topic is made on first use.
	harness.Eventually(t, func() error {
		_, err := r.Admin.CommitOffsets(t.Context(), "warm-up", kadm.Offsets{aclTopics[0]: {0: {LeaderEpoch: -1}}})
		return err
	})
	w := &aclWitness{t: t, topics: topics, brokers: map[string][]*kgo.Broker{}}
	// Later versions need a topic's ID, which not every cluster gives.
	byName := kversion.Stable()
	for key, version := range map[kmsg.Key]int16{kmsg.Produce: 12, kmsg.Fetch: 12, kmsg.OffsetCommit: 9} {
		byName.SetMaxKeyVersion(key.Int16(), version)
	}
	for _, host := range witnessHosts {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(host)}}
		conn, err := dialer.DialContext(t.Context(), "tcp", r.Brokers[0])
		if err != nil && host != witnessHosts[0] {
			t.Skipf("this system's loopback interface lacks %s: %v", host, err)
		} else if err != nil {
			t.Fatal(err)
		}
		conn.Close()
		for _, user := range guardedUsers {
			client, err := kgo.NewClient(kgo.SeedBrokers(r.Brokers...), loginAs(user), kgo.Dialer(dialer.DialContext),
				kgo.DisableClientMetrics(), kgo.MaxVersions(byName))
			rig.Must(t, err)
			t.Cleanup(client.Close)
			w.brokers[user] = append(w.brokers[user], client.SeedBrokers()[0])
		}
	}
	return w
}

// refusals returns the attempts that the broker refuses to any of the users from any host.
func (w *aclWitness) refusals(users []string) map[attempt]bool {
	refused := map[attempt]bool{}
	for _, user := range users {
		for _, broker := range w.brokers[user] {
			for _, topic := range w.topics {
				w.try(broker, topic, refused)
			}
		}
	}
	return refused
}

// try takes the steps that a client would: it finds the topic or the coordinator, and then makes the request.
func (w *aclWitness) try(broker *kgo.Broker, topic kadm.TopicDetail, refused map[attempt]bool) {
	found := w.findsTopic(broker, topic)
	if !found || !w.produces(broker, topic) {
		refused[attempt{"produce", topic.Topic, ""}] = true
	}
	if !found || !w.fetches(broker, topic) {
		refused[attempt{"fetch", topic.Topic, ""}] = true
		return
	}
	for _, group := range aclGroups {
		if !w.findsCoordinator(broker, group) || !w.commits(broker, topic, group) {
			refused[attempt{"commit", topic.Topic, group}] = true
		}
	}
}

func (w *aclWitness) send(broker *kgo.Broker, request kmsg.Request) kmsg.Response {
	response, err := broker.Request(w.t.Context(), request)
	if err != nil {
		w.t.Fatalf("%s: %v", kmsg.NameForKey(request.Key()), err)
	}
	return response
}

// allowed ends the test on an answer that is neither success nor the authorizer's refusal.
func (w *aclWitness) allowed(code int16) bool {
	w.t.Helper()
	err := kerr.ErrorForCode(code)
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) && !errors.Is(err, kerr.GroupAuthorizationFailed) {
		w.t.Fatal(err)
	}
	return err == nil
}

func (w *aclWitness) findsTopic(broker *kgo.Broker, topic kadm.TopicDetail) bool {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic.Topic}}
	return w.allowed(w.send(broker, request).(*kmsg.MetadataResponse).Topics[0].ErrorCode)
}

func (w *aclWitness) produces(broker *kgo.Broker, topic kadm.TopicDetail) bool {
	request := kmsg.NewPtrProduceRequest()
	request.Acks = -1
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic: topic.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: oneRecordBatch()}},
	}}
	return w.allowed(w.send(broker, request).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
}

func oneRecordBatch() []byte {
	const beforeLength, beforeChecksummed = 12, 21
	record := kmsg.Record{Value: []byte("x")}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: record.AppendTo(nil),
	}
	draft := batch.AppendTo(nil)
	batch.Length = int32(len(draft) - beforeLength)
	batch.CRC = int32(crc32.Checksum(draft[beforeChecksummed:], crc32.MakeTable(crc32.Castagnoli)))
	return batch.AppendTo(nil)
}

func (w *aclWitness) fetches(broker *kgo.Broker, topic kadm.TopicDetail) bool {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.PartitionMaxBytes = 100
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic.Topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	return w.allowed(w.send(broker, request).(*kmsg.FetchResponse).Topics[0].Partitions[0].ErrorCode)
}

func (w *aclWitness) findsCoordinator(broker *kgo.Broker, group string) bool {
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorKey, request.CoordinatorKeys = group, []string{group}
	response := w.send(broker, request).(*kmsg.FindCoordinatorResponse)
	if len(response.Coordinators) == 0 { // before Kafka 3.0, a request names one group
		return w.allowed(response.ErrorCode)
	}
	return w.allowed(response.Coordinators[0].ErrorCode)
}

func (w *aclWitness) commits(broker *kgo.Broker, topic kadm.TopicDetail, group string) bool {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = group
	request.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: topic.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{kmsg.NewOffsetCommitRequestTopicPartition()},
	}}
	return w.allowed(w.send(broker, request).(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode)
}
