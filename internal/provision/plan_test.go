package provision

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
)

func TestAnEmptyProjectGetsEverythingOnce(t *testing.T) {
	r := newFixture(t)
	admin := r.admin(ordersRoute)
	planned := r.converge(admin)
	rig.Equal(t, "actions", summary(planned), "create kafka-topic _topicferry, create kafka-topic orders, create kafka-topic orders.dead, "+
		"create topic dead, create topic orders, create subscription dead, create subscription billing, create subscription ferry, "+
		"grant subscription billing, grant topic dead")
	if shown, _ := json.Marshal(planned); strings.Contains(string(shown), "secret") {
		t.Errorf("the plan shows the endpoint's token: %s", shown)
	}

	own := r.subscription(admin, "ferry")
	rig.Equal(t, "the bridge's", fmt.Sprint(own.GetEnableMessageOrdering(), retentionOf(own), own.GetDeadLetterPolicy() == nil), "true 744h0m0s true")
	rig.Equal(t, "forwarding", fmt.Sprint(r.PubSub.Members(topicName("dead"), publisher), r.PubSub.Members(subscriptionName("billing"), subscriber)),
		fmt.Sprintf("[%s] [%s]", agent, agent))
	r.PubSub.AdvanceClock(400 * units.Day)
	again := r.plan(admin)
	rig.Equal(t, "after an idle year", fmt.Sprint(again.Drifted(), again.Unchanged, again.Problems), "false 8 []")
}

func TestEverySettingCanBeChangedAndRemoved(t *testing.T) {
	r := newFixture(t)
	for _, step := range []struct{ settings, changes string }{
		{"ack_deadline: 10s", ""},
		{"exactly_once: true, retain_acked: true, retention: 2d, expire_after: 3d, retry: {max_backoff: 1m}", "retention! expire_after! ack_deadline retain_acked exactly_once retry"},
		{"push: {endpoint: 'https://a.example?t=1', service_account: a@b.c, audience: x, unwrapped: true}, dead_letter: {pubsub_topic: dead}",
			"delivery! dead_letter retention expire_after ack_deadline retain_acked! exactly_once! retry"},
		{"push: {endpoint: 'https://a.example?t=2', service_account: a@b.c, audience: x, unwrapped: true}", "delivery! dead_letter!"},
		{"push: {endpoint: 'https://a.example?t=2', service_account: a@b.c}", "delivery"},
		{"push: {endpoint: 'https://a.example?t=2', service_account: a@b.c, audience: 'https://a.example?t=2'}", ""},
		{"push: {endpoint: 'https://a.example?t=2'}", "delivery!"},
		{"bigquery: {table: 'p:d.t', use_table_schema: true}", "delivery!"},
		{"cloud_storage: {bucket: abc, format: avro, max_bytes: 1MB}", "delivery! ack_deadline"},
		{"ack_deadline: 5m", "delivery!"},
	} {
		var changes []string
		for _, action := range r.converge(r.admin("topics: [{name: abc, subscriptions: [{name: sub, " + step.settings + "}]}]")).Actions {
			for _, change := range action.Changes {
				if action.Verb == Update {
					changes = append(changes, change.Setting+map[bool]string{true: "!"}[change.Risk != ""])
				}
			}
		}
		rig.Equal(t, step.settings, strings.Join(changes, " "), step.changes)
	}
}

func TestDeliveryFollowsThePhase(t *testing.T) {
	r := newFixture(t)
	admin := r.admin(ordersRoute)
	r.converge(admin)
	for _, step := range []struct {
		phase   state.Phase
		actions string
		live    bool
	}{
		{state.OnKafka, "", false},
		{state.CuttingOver, "", false},
		{state.OnPubSub, "update subscription billing", true},
		{state.CuttingOver, "", true},
		{state.RollingBack, "", true},
		{state.OnKafka, "update subscription billing", false},
	} {
		r.setBillingPhase(admin, step.phase)
		rig.Equal(t, string(step.phase), summary(r.converge(admin)), step.actions)
		sub := r.subscription(admin, "billing")
		rig.Equal(t, "pushes", sub.GetPushConfig().GetPushEndpoint() != "", step.live)
		rig.Equal(t, "forwards", sub.GetDeadLetterPolicy() != nil, step.live)
	}

	r.setBillingPhase(admin, "from-the-future")
	if _, err := admin.Plan(t.Context()); err == nil || !strings.Contains(err.Error(), "newer topicferry") {
		t.Errorf("an unknown phase gave %v", err)
	}
}

func TestAHiddenStateTopicIsNotAnEmptyOne(t *testing.T) {
	r := newFixture(t)
	r.Kafka.ControlKey(int16(kmsg.Metadata), func(raw kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
		request := raw.(*kmsg.MetadataRequest)
		if len(request.Topics) == 0 {
			return nil, nil, false
		}
		response := request.ResponseKind().(*kmsg.MetadataResponse)
		for _, topic := range request.Topics {
			response.Topics = append(response.Topics, kmsg.MetadataResponseTopic{Topic: topic.Topic, ErrorCode: kerr.TopicAuthorizationFailed.Code})
		}
		return response, nil, true
	})
	if _, err := r.admin(ordersRoute).Plan(t.Context()); err == nil || !strings.Contains(err.Error(), "which groups are cut over") {
		t.Errorf("got %v", err)
	}
}

func TestRetentionIsLoweredOnlyIfWrittenAndWithAWarning(t *testing.T) {
	r := newFixture(t)
	long := durationpb.New(20 * units.Day)
	rig.Must(t, r.PubSub.CreateTopic(&pubsubpb.Topic{Name: topicName("abc"), MessageRetentionDuration: long}))
	rig.Must(t, r.PubSub.CreateSubscription(&pubsubpb.Subscription{Name: subscriptionName("sub"), Topic: topicName("abc"), MessageRetentionDuration: long}))

	admin := r.admin("topics: [{name: abc, subscriptions: [{name: sub}]}]")
	rig.Equal(t, "left out", fmt.Sprint(r.converge(admin).Actions[0].Changes), "[{expire_after 31d never }]")
	rig.Equal(t, "kept", retentionOf(r.subscription(admin, "sub")), 20*units.Day)

	wantProblem(t, r.converge(r.admin("topics: [{name: abc, subscriptions: [{name: sub, expire_after: 10d}]}]")).Problems, Conflict, "write out a retention")
	rig.Equal(t, "kept despite a shorter expiry", retentionOf(r.subscription(admin, "sub")), 20*units.Day)

	planned := r.converge(r.admin("topics: [{name: abc, retention: 0, subscriptions: [{name: sub, retention: 1d}]}]"))
	rig.Equal(t, "written", fmt.Sprint(planned.Actions[0].Changes, planned.Actions[1].Changes),
		"[{retention 20d none the messages that only the topic holds are deleted for good}] [{retention 20d 1d messages older than 1d can be deleted for good}]")
}

func TestWhatCannotBeChangedIsExplained(t *testing.T) {
	for says, have := range map[string]*pubsubpb.Subscription{
		"ordered is false and the config wants true":       {Topic: topicName("orders")},
		"filter is attributes:a and the config wants none": {Topic: topicName("orders"), EnableMessageOrdering: true, Filter: "attributes:a"},
		"cannot move a subscription":                       {Topic: topicName("other")},
		"its topic was deleted":                            {Topic: topicName("gone")},
	} {
		r := newFixture(t)
		admin := r.admin(ordersRoute)
		rig.Must(t, r.CreatePubSubTopic(have.GetTopic()))
		have.Name = subscriptionName("billing")
		rig.Must(t, r.PubSub.CreateSubscription(have))
		_, _ = admin.topics.DeleteTopic(t.Context(), &pubsubpb.DeleteTopicRequest{Topic: topicName("gone")}) // only one case has it

		r.converge(admin)
		left := r.plan(admin)
		wantProblem(t, left.Problems, Conflict, says)
		rig.Equal(t, "drift", left.Drifted(), true)
		// Another topic's subscription is someone else's.
		rig.Equal(t, says+": granted", len(r.PubSub.Members(have.GetName(), subscriber)) > 0, have.GetTopic() == topicName("orders"))
	}
}

func TestAnExportThatPubSubCannotWriteIsPointedOut(t *testing.T) {
	want := desire(t, "topics: [{name: abc, subscriptions: [{name: sub, bigquery: {table: p.d.t}}]}]", nil).Subscriptions
	have := want[0].Now()
	compare := func(exportState pubsubpb.BigQueryConfig_State) *Plan {
		have.BigqueryConfig.State = exportState
		return Compare(&Desired{Subscriptions: want}, &Actual{Subscriptions: map[string]*pubsubpb.Subscription{have.GetName(): have}})
	}
	rig.Equal(t, "while active", len(compare(pubsubpb.BigQueryConfig_ACTIVE).Problems), 0)
	planned := compare(pubsubpb.BigQueryConfig_PERMISSION_DENIED)
	wantProblem(t, planned.Problems, Warning, "PERMISSION_DENIED")
	rig.Equal(t, "drift", planned.Drifted(), false)
}

func TestKafkaTopicsThatWouldLoseDataAreConflicts(t *testing.T) {
	for topic, policy := range map[string]string{"_topicferry": "delete", "orders.dead": "compact"} {
		r := newFixture(t)
		rig.Must(t, r.Kafka.CreateTopic(topic, 1, map[string]string{kafka.CleanupPolicy: policy}))
		wantProblem(t, r.plan(r.admin(ordersRoute)).Problems, Conflict, "--topic "+topic)
	}
}

func TestARouteWithoutATopicUsesTheSubscriptionThatExists(t *testing.T) {
	r := newFixture(t)
	admin := r.admin("routes: [{name: r, direction: to-kafka, kafka: {topic: a}, pubsub: {subscription: ferry}}]")
	wantProblem(t, r.converge(admin).Problems, Conflict, "pubsub.topic")
	rig.Must(t, r.CreatePubSubTopic("theirs"))
	rig.Must(t, r.CreateSubscription("ferry", "theirs"))
	rig.Equal(t, "actions", summary(r.converge(admin)), "update subscription ferry")
}

func TestWhatCannotBeReadIsNeitherMissingNorFine(t *testing.T) {
	r := newFixture(t)
	admin := r.admin(ordersRoute)
	r.converge(admin)
	for method, says := range map[string]string{"GetSubscription": "roles/pubsub.viewer", "GetIamPolicy": "roles/pubsub.admin"} {
		r.PubSub.Deny(subscriptionName("billing"), method)
		planned := r.plan(admin)
		wantProblem(t, planned.Problems, Unknown, says)
		rig.Equal(t, "drift", planned.Drifted(), false)
		r.PubSub.Allow(subscriptionName("billing"), method)
	}
}

func manyTopics(count int) string {
	var names []string
	for i := range count {
		names = append(names, fmt.Sprintf("topic-%d", i))
	}
	return `
routes:
  - name: all
    direction: to-pubsub
    kafka: {topics: [` + strings.Join(names, ",") + `]}
    consumers:
      - {group: a, subscription: "{topic}-a", dead_letter: {pubsub_topic: "{topic}-dead"}}
      - {group: b, subscription: "{topic}-b", dead_letter: {pubsub_topic: "{topic}-dead"}}
`
}

func TestTwoHundredTopicsTakeTwoListsAndACallForEachPolicy(t *testing.T) {
	r := newFixture(t)
	text := manyTopics(200)
	desired := desire(t, text, nil)
	for _, topic := range desired.Topics {
		rig.Must(t, r.PubSub.CreateTopic(&pubsubpb.Topic{Name: topic.Name, MessageRetentionDuration: durationpb.New(topic.Retention)}))
	}
	for _, sub := range desired.Subscriptions {
		rig.Must(t, r.PubSub.CreateSubscription(sub.Now()))
	}

	// The first policy reads are held until as many as are allowed have arrived, so this hangs if they go one by one.
	var arrived atomic.Int32
	full := make(chan struct{})
	r.onCall(func(call pubsubd.Call, _ int) pubsubd.Fault {
		if call.Method == "GetIamPolicy" {
			if arrived.Add(1) == concurrency {
				close(full)
			}
			<-full
		}
		return pubsubd.Fault{}
	})
	rig.Equal(t, "actions", len(r.plan(r.admin(text)).Actions), 1+600)
	rig.Equal(t, "calls", r.callCounts(), "map[GetIamPolicy:600 ListSubscriptions:1 ListTopics:1 ValidateSchema:1]")
	rig.Equal(t, "calls at once", r.mostAtOnce, concurrency)
}

func TestTheBudgetOfAMinuteIsUnderTheQuota(t *testing.T) {
	budget, start, allowed := newPacedConn(nil, time.Second, nil).Budget, time.Now(), 0
	for elapsed := time.Duration(0); elapsed < time.Minute; elapsed += time.Millisecond {
		if budget.AllowN(start.Add(elapsed), 1) {
			allowed++
		}
	}
	if allowed < 3900 || allowed > 4000 {
		t.Errorf("%d calls in a minute, want about 4,000 of the 6,000", allowed)
	}
}

func TestWithoutTheRightToListItReadsOneByOne(t *testing.T) {
	r := newFixture(t)
	admin := r.admin(manyTopics(6))
	r.converge(admin)
	r.PubSub.Deny("projects/sandbox", "")
	r.onCall(noFault)
	rig.Equal(t, "drift", r.plan(admin).Drifted(), false)
	rig.Equal(t, "calls", r.callCounts(), "map[GetIamPolicy:18 GetSubscription:18 GetTopic:12 ListSubscriptions:1 ListTopics:1 ValidateSchema:1]")
}

func TestListingsArePaged(t *testing.T) {
	r := newFixture(t)
	for i := range pubsub.PageSize {
		rig.Must(t, r.CreatePubSubTopic(fmt.Sprintf("another-%d", i)))
	}
	r.onCall(noFault)
	r.converge(r.admin(manyTopics(6)))
	if counts := r.callCounts(); !strings.Contains(counts, "ListTopics:5") {
		t.Errorf("want one page before and two for each listing after: %s", counts)
	}
}
