package doctor_test

import (
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/internal/assess/doctor"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// These cases spoil the Kafka cluster itself.
func init() {
	cases = append(cases, []spoiling{
		{"kafka-version", doctor.Fail, "seems to be Kafka v2.3", func(w *world) { w.becomeKafka(kversion.V2_3_0()) }},
		{"kafka-version", doctor.Pass, "the oldest", func(w *world) { w.becomeKafka(kversion.V2_4_0()) }},

		{"kafka-rights", doctor.Fail, "the cluster no IDEMPOTENT_WRITE", func(w *world) {
			w.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.ClusterAuthorizationFailed, Count: -1})
		}},

		{"replication", doctor.Pass, "three replicas", func(w *world) { w.replicate("", 0, "2") }},
		{"replication", doctor.Fail, "_topicferry has one replica", func(w *world) { w.replicate("_topicferry", 1, "1") }},
		{"replication", doctor.Fail, "orders.dead has one replica", func(w *world) { w.replicate("orders.dead", 1, "1") }},
		{"replication", doctor.Warn, "orders has one replica", func(w *world) {
			w.replicate("orders", 1, "1")
			w.edit("kafka: {brokers", "kafka: {replication_factor: 1, brokers")
		}},
		{"replication", doctor.Warn, "orders has 2 replicas", func(w *world) { w.replicate("orders", 2, "1") }},
		{"replication", doctor.Warn, "Set min.insync.replicas=2", func(w *world) { w.replicate("orders", 3, "1") }},
		{"replication", doctor.Warn, "whenever one broker restarts", func(w *world) { w.replicate("orders", 3, "3") }},
		{"replication", doctor.Warn, "may refuse every write", func(w *world) { w.set("orders", "min.insync.replicas", "2") }},
		{"replication", doctor.Warn, "orders.dead allows unclean elections", func(w *world) {
			w.replicate("", 0, "2")
			w.deleteKafkaTopic("orders.dead")
			w.create("orders.dead", 3, "unclean.leader.election.enable", "true")
		}},
		{"replication", doctor.Unknown, "DESCRIBE_CONFIGS", func(w *world) { w.replicate("", 0, "2"); w.becomeKafkaUser("") }},

		{"message-format", doctor.Fail, "orders has message.format.version=0.10.2-IV0", func(w *world) {
			w.useFormat("orders", "0.10.2-IV0")
			w.becomeKafka(kversion.V2_6_0())
		}},
		{"message-format", doctor.Warn, "unless inter.broker.protocol.version", func(w *world) { w.useFormat("orders", "0.10.2-IV0") }},
		{"message-format", doctor.Warn, "refunds has message.format.version=0.9.0", func(w *world) { w.useFormat("refunds", "0.9.0") }},
		{"message-format", doctor.Pass, "a source of 0.10", func(w *world) { w.useFormat("refunds", "0.10.2-IV0") }},
		{"message-format", doctor.Pass, "a destination of 0.11", func(w *world) { w.useFormat("orders", "0.11.0-IV2") }},

		{"open-transactions", doctor.Warn, "holds back 11 offsets from 10 on", func(w *world) {
			w.fallBehind(0, 10)
			w.openTransaction(time.Hour)
			w.fallBehind(0, 10)
		}},
		{"open-transactions", doctor.Pass, "a young one", func(w *world) { w.openTransaction(0) }},

		{"kafka-rights", doctor.Pass, "a cluster that has never had a group", func(w *world) { w.withholdCoordinator(4) }},
		{"retention", doctor.Pass, "a cluster that has never had a group", func(w *world) { w.withholdCoordinator(4) }},
	}...)
}

func (w *world) becomeKafka(release *kversion.Versions) {
	w.Kafka.ControlKey(kmsg.ApiVersions.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		w.Kafka.KeepControl()
		response := request.ResponseKind().(*kmsg.ApiVersionsResponse)
		release.EachMaxKeyVersion(func(key, version int16) {
			response.ApiKeys = append(response.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key, MaxVersion: version})
		})
		return response, nil, true
	})
}

func (w *world) create(topic string, replicas int16, setting, value string) {
	w.t.Helper()
	_, err := w.Admin.CreateTopic(w.t.Context(), 1, replicas, map[string]*string{setting: &value}, topic)
	rig.Must(w.t, err)
}

// replicate grows the cluster to three brokers, and makes the written topics anew: one as given, and the others safe.
func (w *world) replicate(odd string, replicas int16, inSync string) {
	w.t.Helper()
	for node := range int32(2) {
		_, _, err := w.Kafka.AddNode(node+1, 0)
		rig.Must(w.t, err)
	}
	for _, topic := range []string{"_topicferry", "orders", "orders.dead"} {
		w.deleteKafkaTopic(topic)
		if topic == odd {
			w.create(topic, replicas, "min.insync.replicas", inSync)
		} else {
			w.create(topic, 3, "min.insync.replicas", "2")
		}
	}
}

func (w *world) useFormat(topic, format string) {
	w.deleteKafkaTopic(topic)
	w.create(topic, 1, "message.format.version", format)
}

// openTransaction leaves one open in orders/0, with a record of some age.
func (w *world) openTransaction(age time.Duration) {
	w.t.Helper()
	dialer, err := kafka.NewDialer(w.config().Kafka, nil)
	rig.Must(w.t, err)
	client, err := dialer.Client(kgo.TransactionalID("job"), kgo.TransactionTimeout(15*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	rig.Must(w.t, err)
	w.t.Cleanup(client.Close)
	rig.Must(w.t, client.BeginTransaction())
	rig.Must(w.t, client.ProduceSync(w.t.Context(), &kgo.Record{Topic: "orders", Timestamp: time.Now().Add(-age)}).FirstErr())
}

// withholdCoordinator answers so many requests as a broker does while it creates its offsets topic.
func (w *world) withholdCoordinator(times int32) {
	var asked atomic.Int32
	w.Kafka.ControlKey(kmsg.FindCoordinator.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		w.Kafka.KeepControl()
		if asked.Add(1) > times {
			return nil, nil, false
		}
		response := request.ResponseKind().(*kmsg.FindCoordinatorResponse)
		for _, key := range request.(*kmsg.FindCoordinatorRequest).CoordinatorKeys {
			response.Coordinators = append(response.Coordinators, kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, ErrorCode: kerr.CoordinatorNotAvailable.Code})
		}
		return response, nil, true
	})
}
