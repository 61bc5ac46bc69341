package kafka_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestMetadataHasEveryTopicThatWasAskedFor(t *testing.T) {
	t.Parallel()
	r := rig.New(t, kfake.SeedTopics(2, "orders", "refunds"))
	named, err := kafka.DescribeTopics(t.Context(), r.Client, "orders", "absent")
	rig.Must(t, err)
	if len(named.Topics) != 2 || len(named.Topics["orders"].Partitions) != 2 || !errors.Is(named.Topics["absent"].Err, kerr.UnknownTopicOrPartition) {
		t.Errorf("the topics are %+v", named.Topics)
	}
	none, err := kafka.DescribeTopics(t.Context(), r.Client)
	if err != nil || len(none.Topics) != 0 || none.ClusterID == "" || len(none.Brokers) != 1 {
		t.Errorf("without names the answer is %+v: %v", none, err)
	}
	all, err := kafka.ListTopics(t.Context(), r.Client)
	if err != nil || !slices.Equal(all.Names(), []string{"orders", "refunds"}) {
		t.Errorf("the list is %v: %v", all.Names(), err)
	}
}

func TestAnExtentShowsDeletionsOpenTransactionsAndTimes(t *testing.T) {
	t.Parallel()
	r := rig.New(t, kfake.SeedTopics(1, "orders"))
	now := time.Now()
	for _, age := range []time.Duration{3 * time.Hour, 2 * time.Hour, time.Hour} {
		r.Produce(&kgo.Record{Topic: "orders", Timestamp: now.Add(-age)})
	}
	rig.Must(t, r.Kafka.DeleteRecords("orders", 0, 1))
	producer := r.NewClient(kgo.TransactionalID("open"))
	rig.Must(t, producer.BeginTransaction())
	rig.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Timestamp: now}).FirstErr())

	extents, err := kafka.TopicExtents(t.Context(), r.Client, "orders", time.Time{}, now.Add(-90*time.Minute), now.Add(time.Hour))
	rig.Must(t, err)
	e := extents[0]
	rig.Equal(t, "start, stable end and high watermark", fmt.Sprint(e.Start, e.StableEnd, e.HighWatermark), "1 3 4")
	rig.Equal(t, "an open transaction", e.OpenTransaction(), true)
	rig.Equal(t, "the first record", e.Firsts[0].Offset, 1)
	rig.Equal(t, "the recent record", e.Firsts[1], kafka.Stamp{Offset: 2, Millis: now.Add(-time.Hour).UnixMilli()})
	rig.Equal(t, "the future record", e.Firsts[2], kafka.Stamp{Offset: 4, Millis: -1})
}

func TestRecordsThatArriveMeanwhileAreNoOpenTransaction(t *testing.T) {
	t.Parallel()
	r := rig.New(t, kfake.SeedTopics(1, "orders"))
	var end int64
	rig.Intercept(r.Kafka, func(request *kmsg.ListOffsetsRequest) kmsg.Response {
		answer := kmsg.NewListOffsetsResponseTopicPartition()
		answer.Offset = 0
		if request.Topics[0].Partitions[0].Timestamp == -1 {
			end += 10
			answer.Offset = end
		}
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: "orders", Partitions: []kmsg.ListOffsetsResponseTopicPartition{answer}}}
		return response
	})
	extents, err := kafka.TopicExtents(t.Context(), r.Client, "orders")
	if err != nil || extents[0].StableEnd != 20 || extents[0].HighWatermark != 20 {
		t.Errorf("the extents are %+v: %v", extents, err)
	}
}

func TestAForbiddenTopicOrGroupHidesNoOther(t *testing.T) {
	t.Parallel()
	r := rig.New(t, kfake.SeedTopics(1, "orders", "secrets"))
	r.Produce(&kgo.Record{Topic: "orders"})
	r.Join("billing", "orders")
	r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Topic: "secrets", Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeGroups}, Group: "spies", Err: kerr.GroupAuthorizationFailed, Count: -1})

	extents := kafka.Extents(t.Context(), r.Client, map[string]int{"orders": 1, "secrets": 1})
	if extents["orders"][0].StableEnd != 1 || !kafka.Forbidden(extents["secrets"][0].Err) {
		t.Errorf("the extents are %+v", extents)
	}
	groups := kafka.DescribeGroups(t.Context(), r.Client, "billing", "spies")
	if len(groups["billing"].Members) != 1 || !kafka.Forbidden(groups["spies"].Err) {
		t.Errorf("the groups are %+v", groups)
	}
}

func TestGroupsOfBothProtocolsShowTheirMembers(t *testing.T) {
	t.Parallel()
	r := rig.New(t, kfake.SeedTopics(1, "orders"))
	r.Join("classic", "orders", kgo.ClientID("app"))
	r.Join("modern", "orders", kgo.ClientID("app"), kgo.ServerSideBalancer())
	for _, name := range []string{"classic", "modern"} {
		g, err := kafka.DescribeGroup(t.Context(), r.Client, name)
		if err != nil || !g.Exists || len(g.Members) != 1 || g.Members[0].ClientID != "app" || !slices.Equal(g.Members[0].Topics, []string{"orders"}) {
			t.Errorf("%s is %+v: %v", name, g, err)
		}
	}
}

func TestAnUnknownGroupIsEmptyOnOldAndNewBrokers(t *testing.T) {
	t.Parallel()
	for _, versions := range []*kversion.Versions{kversion.V2_8_0(), kversion.Stable()} {
		r := rig.New(t, kfake.MaxVersions(versions))
		g, err := kafka.DescribeGroup(t.Context(), r.Client, "nobody")
		offsets, offsetsErr := kafka.Commits(t.Context(), r.Client, "nobody")
		if err != nil || offsetsErr != nil || g.Exists || len(offsets) > 0 {
			t.Errorf("the group is %+v with %v: %v, %v", g, offsets, err, offsetsErr)
		}
	}
}

func TestAGroupThatCannotBeDescribedIsNotTakenForEmpty(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ConsumerGroupDescribe}, Err: kerr.UnknownServerError, Count: -1})
	if _, err := kafka.DescribeGroup(t.Context(), r.Client, "billing"); !errors.Is(err, kerr.UnknownServerError) {
		t.Errorf("the error is %v", err)
	}
}

func TestQuestionsAboutAGroupWaitForItsCoordinator(t *testing.T) {
	t.Parallel()
	r := rig.New(t, kfake.SeedTopics(1, "orders"))
	r.Commit("billing", "orders", 0)
	client := r.NewClient(kgo.RequestRetries(0))
	for _, key := range []kmsg.Key{kmsg.DescribeGroups, kmsg.OffsetFetch} {
		r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: kerr.CoordinatorLoadInProgress, Count: 2})
	}
	g, err := kafka.DescribeGroup(t.Context(), client, "billing")
	offsets, offsetsErr := kafka.Commits(t.Context(), client, "billing")
	if err != nil || offsetsErr != nil || !g.Exists || len(offsets) != 1 {
		t.Errorf("the group is %+v with %v: %v, %v", g, offsets, err, offsetsErr)
	}
}

func TestRetentionFollowsTheCleanupPolicy(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		policy, millis string
		want           time.Duration
	}{
		{"delete", "1000", time.Second}, {"", "1000", time.Second}, {"compact,delete", "1000", time.Second},
		{"compact", "1000", kafka.Forever}, {"delete", "-1", kafka.Forever}, {"delete", "", kafka.Forever},
		{"delete", "9223372036854775807", kafka.Forever},
	} {
		settings := kafka.Settings{Values: map[string]string{kafka.CleanupPolicy: c.policy, kafka.RetentionMillis: c.millis}}
		rig.Equal(t, c.policy+" "+c.millis, settings.Retention(), c.want)
	}
}
