package provision

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// halfMade has a topic and a subscription to update, besides all that ordersRoute creates and grants.
func halfMade(t *testing.T) (*fixture, *Admin, *Plan) {
	t.Helper()
	r := newFixture(t)
	rig.Must(t, r.CreatePubSubTopic("orders"))
	rig.Must(t, r.CreateSubscription("ferry", "orders"))
	admin := r.admin(ordersRoute)
	return r, admin, r.plan(admin)
}

func statuses(outcomes []Outcome) string {
	var notDone []string
	for _, outcome := range outcomes {
		if outcome.Status != Done {
			notDone = append(notDone, fmt.Sprint(outcome.Status, " ", summary(&Plan{Actions: []Action{outcome.Action}})))
		}
	}
	return strings.Join(notDone, ", ")
}

func TestAFaultAtAnyCallIsMendedByRepeating(t *testing.T) {
	const calls = 13 // The last three only look for what was made.
	r, admin, planned := halfMade(t)
	r.onCall(noFault)
	_, err := admin.Apply(t.Context(), planned, nil)
	rig.Must(t, err)
	rig.Equal(t, "calls", r.callCounts(),
		"map[CreateSubscription:2 CreateTopic:1 GetIamPolicy:4 GetSubscription:3 GetTopic:2 SetIamPolicy:2 UpdateSubscription:1 UpdateTopic:1]")

	for name, kind := range map[string]struct {
		fault            pubsubd.Fault
		cancels, healsUp bool
	}{
		"refused":          {fault: pubsubd.Fault{Err: status.Error(codes.PermissionDenied, "no")}},
		"cancelled before": {fault: pubsubd.Fault{Hang: true}, cancels: true},
		"cancelled after":  {fault: pubsubd.Fault{Hang: true, LoseReply: true}, cancels: true},
		"reply lost":       {fault: pubsubd.Fault{LoseReply: true}, healsUp: true},
	} {
		for step := 1; step <= calls; step++ {
			t.Run(fmt.Sprint(name, " ", step), func(t *testing.T) {
				r, admin, planned := halfMade(t)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				r.onCall(func(call pubsubd.Call, number int) pubsubd.Fault {
					if strings.HasPrefix(call.Method, "Delete") {
						t.Errorf("called %s", call.Method)
					}
					if number != step {
						return pubsubd.Fault{}
					}
					if kind.cancels {
						cancel()
					}
					return kind.fault
				})
				outcomes, err := admin.Apply(ctx, planned, nil)
				rig.Equal(t, "cancelled", errors.Is(err, context.Canceled), kind.cancels)
				rig.Equal(t, "all done, with "+statuses(outcomes), statuses(outcomes) == "", kind.healsUp)
				r.converge(admin)
				rig.Equal(t, "members", fmt.Sprint(r.PubSub.Members(topicName("dead"), publisher)), "["+agent+"]")
			})
		}
	}
}

func TestCancellingAtAnyKafkaTopicIsMendedByRepeating(t *testing.T) {
	for step := 1; step <= 3; step++ {
		r, admin, planned := halfMade(t)
		ctx, cancel := context.WithCancel(t.Context())
		seen := 0
		r.Kafka.ControlKey(int16(kmsg.CreateTopics), func(kmsg.Request) (kmsg.Response, error, bool) {
			seen++
			if seen == step {
				cancel()
			}
			return nil, nil, false
		})
		_, err := admin.Apply(ctx, planned, nil)
		cancel()
		rig.Equal(t, "error", err, context.Canceled)
		r.converge(r.admin(ordersRoute))
	}
}

func TestARefusalSkipsOnlyWhatDependsOnIt(t *testing.T) {
	r := newFixture(t)
	admin := r.admin(ordersRoute)
	r.PubSub.Deny(topicName("dead"), "CreateTopic")
	reported := 0
	outcomes, err := admin.Apply(t.Context(), r.plan(admin), func(string, int64, int64) { reported++ })
	rig.Must(t, err)
	rig.Equal(t, "not done", statuses(outcomes), "failed create topic dead, skipped create subscription dead, skipped grant topic dead")
	rig.Equal(t, "progress", reported, len(outcomes)-2)
	rig.Equal(t, "cure", outcomes[3].Cure, "run this with roles/pubsub.editor on the project")
}

func TestKafkasRefusalNamesTheKeyToChange(t *testing.T) {
	r := newFixture(t, kfake.NumBrokers(1))
	admin := r.admin(ordersRoute + fmt.Sprintf("kafka: {brokers: [%q], replication_factor: 3}", r.KafkaBrokers()[0]))
	outcomes, err := admin.Apply(t.Context(), r.plan(admin), nil)
	rig.Must(t, err)
	rig.Equal(t, "cure", outcomes[0].Cure, "set kafka.replication_factor to what the cluster allows")
	rig.Equal(t, "Pub/Sub's last", outcomes[len(outcomes)-1].Status, Done)
}

func TestLostCredentialsStopTheRest(t *testing.T) {
	r := newFixture(t)
	admin := r.admin(ordersRoute)
	planned := r.plan(admin)
	r.onCall(func(pubsubd.Call, int) pubsubd.Fault {
		return pubsubd.Fault{Err: status.Error(codes.Unauthenticated, "expired")}
	})
	outcomes, err := admin.Apply(t.Context(), planned, nil)
	rig.Equal(t, "code", status.Code(err), codes.Unauthenticated)
	rig.Equal(t, "last action", outcomes[len(outcomes)-1].Status, Skipped)
}

func TestAnExhaustedQuotaIsWaitedOut(t *testing.T) {
	r := newFixture(t)
	r.onCall(func(_ pubsubd.Call, number int) pubsubd.Fault {
		if number == 3 || number == 4 {
			return pubsubd.Fault{Err: status.Error(codes.ResourceExhausted, "quota")}
		}
		return pubsubd.Fault{}
	})
	r.converge(r.admin("topics: [{name: abc}]"))
	rig.Equal(t, "calls", r.callCounts(), "map[CreateTopic:3 GetTopic:3 ValidateSchema:2]")
}

func TestAStalePlanChangesNothingThatItDidNotShow(t *testing.T) {
	r := newFixture(t)
	const text = "topics: [{name: abc, retention: %[1]s, subscriptions: [{name: sub, retention: %[1]s}]}]"
	r.converge(r.admin(fmt.Sprintf(text, "1d")))
	admin := r.admin(fmt.Sprintf(text, "2d"))
	planned := r.plan(admin)
	r.converge(r.admin(fmt.Sprintf(text, "9d")))

	outcomes, err := admin.Apply(t.Context(), planned, nil)
	rig.Must(t, err)
	rig.Equal(t, "not done", statuses(outcomes), "failed update topic abc, failed update subscription sub")
	rig.Equal(t, "retention", retentionOf(r.subscription(admin, "sub")), 9*units.Day)
}

func TestANamesakeMadeMeanwhileIsNotTakenForOurs(t *testing.T) {
	r := newFixture(t)
	admin := r.admin(ordersRoute)
	planned := r.plan(admin)
	rig.Must(t, r.PubSub.CreateTopic(&pubsubpb.Topic{Name: topicName("other"), MessageRetentionDuration: durationpb.New(units.Day)}))
	rig.Must(t, r.CreateSubscription("billing", "other"))
	outcomes, err := admin.Apply(t.Context(), planned, nil)
	rig.Must(t, err)
	rig.Equal(t, "not done", statuses(outcomes), "failed create subscription billing, skipped grant subscription billing")
}

func TestAStalePlanDoesNotUndoARollback(t *testing.T) {
	r := newFixture(t)
	admin := r.admin(ordersRoute)
	r.converge(admin)
	r.setBillingPhase(admin, state.OnPubSub)
	planned := r.plan(admin)
	r.setBillingPhase(admin, state.OnKafka)
	outcomes, err := admin.Apply(t.Context(), planned, nil)
	rig.Must(t, err)
	rig.Equal(t, "not done", statuses(outcomes), "failed update subscription billing")
	rig.Equal(t, "delivery", DeliveryText(r.subscription(admin, "billing")), pull)
}

func TestATopicThatIsNeverListedEndsApplyWithTheDeadline(t *testing.T) {
	r := newFixture(t)
	admin := r.admin("routes: [{name: orders, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}}]")
	planned := r.plan(admin)
	r.Kafka.ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
		accepted := request.ResponseKind().(*kmsg.CreateTopicsResponse)
		for _, topic := range request.(*kmsg.CreateTopicsRequest).Topics {
			accepted.Topics = append(accepted.Topics, kmsg.CreateTopicsResponseTopic{Topic: topic.Topic, NumPartitions: 1, ReplicationFactor: 1})
		}
		return accepted, nil, true
	})
	admin.timeout = time.Second
	_, err := admin.Apply(t.Context(), planned, nil)
	if code := problem.ExitCode(env.Task{}.Failure(t.Context(), err)); !errors.Is(err, context.DeadlineExceeded) || code != 3 {
		t.Errorf("exit code %d: %v", code, err)
	}
}
