package provision

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestAServiceWithoutSomeRequestsStillGetsAPlan(t *testing.T) {
	offered := kversion.Stable()
	offered.SetMaxKeyVersion(kmsg.DescribeConfigs.Int16(), -1)
	offered.SetMaxKeyVersion(kmsg.DescribeACLs.Int16(), -1)
	r := newFixture(t, kfake.MaxVersions(offered))
	admin := r.admin(ordersRoute + "\nprincipals: [{kafka: 'User:billing', iam: 'serviceAccount:billing@sandbox.iam.gserviceaccount.com'}]")
	r.converge(admin)
	wantProblem(t, r.plan(admin).Problems, Unknown, "does not list ACLs")
}

func TestARefusedKafkaTopicNamesTheKeyToChange(t *testing.T) {
	r := newFixture(t)
	r.Kafka.ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
		topic := kmsg.CreateTopicsResponseTopic{Topic: request.(*kmsg.CreateTopicsRequest).Topics[0].Topic, ErrorCode: kerr.InvalidTopicException.Code}
		if !strings.HasPrefix(topic.Topic, "_") {
			topic.ErrorCode, topic.ErrorMessage = kerr.PolicyViolation.Code, new("Config property 'max.message.bytes' exceeded max limit of 8388608.")
		}
		return &kmsg.CreateTopicsResponse{Version: request.GetVersion(), Topics: []kmsg.CreateTopicsResponseTopic{topic}}, nil, true
	})
	admin := r.admin(ordersRoute)
	outcomes, err := admin.Apply(t.Context(), r.plan(admin), nil)
	rig.Must(t, err)
	var cures strings.Builder
	for _, outcome := range outcomes {
		fmt.Fprintln(&cures, outcome.Resource, outcome.Cure)
	}
	for _, want := range []string{"_topicferry set kafka.state_topic", "orders set the route's kafka.max_message_bytes"} {
		if !strings.Contains(cures.String(), want) {
			t.Errorf("no %q in\n%s", want, &cures)
		}
	}
}
