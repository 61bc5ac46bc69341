package provision

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/iam/apiv1/iampb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"google.golang.org/genproto/googleapis/type/expr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestAGrantKeepsWhatOthersGrantMeanwhile(t *testing.T) {
	r := newFixture(t)
	dead := topicName("dead")
	rig.Must(t, r.CreatePubSubTopic(dead))
	rig.Must(t, r.PubSub.Grant(dead, "roles/pubsub.viewer", "user:before@example.com"))
	var once sync.Once
	r.onCall(func(call pubsubd.Call, _ int) pubsubd.Fault {
		if call.Method == "SetIamPolicy" && call.Resource == dead {
			once.Do(func() { _ = r.PubSub.Grant(dead, publisher, "user:meanwhile@example.com") }) // the members below prove it
		}
		return pubsubd.Fault{}
	})
	r.converge(r.admin(ordersRoute))
	rig.Equal(t, "members", fmt.Sprint(r.PubSub.Members(dead, "roles/pubsub.viewer"), r.PubSub.Members(dead, publisher)),
		"[user:before@example.com] ["+agent+" user:meanwhile@example.com]")
}

// Pub/Sub takes no conditions today, so the sandbox cannot hold one.
func TestAConditionalBindingIsKeptAndDoesNotCount(t *testing.T) {
	conditional := &iampb.Binding{Role: publisher, Members: []string{agent}, Condition: &expr.Expr{Expression: "false"}}
	policy := &iampb.Policy{Version: 3, Etag: []byte("e"), Bindings: []*iampb.Binding{proto.CloneOf(conditional)}}
	wanted := []Binding{{Role: publisher, Member: agent}}
	rig.Equal(t, "lacking before", len(lacking(policy, wanted)), 1)
	addMember(policy, wanted[0])
	want := &iampb.Policy{Version: 3, Etag: []byte("e"), Bindings: []*iampb.Binding{conditional, {Role: publisher, Members: []string{agent}}}}
	if !proto.Equal(policy, want) || len(lacking(policy, wanted)) > 0 {
		t.Errorf("got %v", policy)
	}
}

func TestPrincipalsGetWhatTheirACLsJustify(t *testing.T) {
	r, as, create := aclRig(t, "principals: [{kafka: 'User:shop', iam: 'user:shop@example.com'}, {kafka: 'User:billing', iam: 'user:billing@example.com'}]"+ordersRoute)
	create(kadm.NewACLs().Allow("User:shop").Topics("orders").Operations(kadm.OpWrite))
	create(kadm.NewACLs().Allow("User:billing").Topics("orders").Groups("billing").Operations(kadm.OpRead))
	create(kadm.NewACLs().Allow("User:guest").Topics("*").Groups("*").Operations(kadm.OpRead))
	r.converge(as("admin"))
	rig.Equal(t, "members", fmt.Sprint(r.PubSub.Members(topicName("orders"), publisher), r.PubSub.Members(subscriptionName("billing"), subscriber)),
		"[user:shop@example.com] ["+agent+" user:billing@example.com]")
	wantProblem(t, r.plan(as("guest")).Problems, Unknown, "DESCRIBE on the cluster")
}

// aclRig has a super user, admin, and a user whose rights the test gives, guest. as returns an Admin for either.
func aclRig(t *testing.T, text string) (r *fixture, as func(user string) *Admin, create func(*kadm.ACLBuilder)) {
	r = newFixture(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", "admin", "admin"), kfake.User("PLAIN", "guest", "guest"))
	as = func(user string) *Admin {
		return r.admin(fmt.Sprintf("kafka: {brokers: [%q], sasl: {mechanism: plain, username: %[2]s, password: %[2]s}}\n", r.KafkaBrokers()[0], user) + text)
	}
	client := kadm.NewClient(as("admin").env.Kafka)
	return r, as, func(acls *kadm.ACLBuilder) {
		_, err := client.CreateACLs(t.Context(), acls.ResourcePatternType(kadm.ACLPatternLiteral))
		rig.Must(t, err)
	}
}

const mergedLogs = `
principals: [{kafka: 'User:shop', iam: 'user:shop@example.com'}]
routes: [{name: logs, direction: to-pubsub, kafka: {topic_pattern: 'log.*'}, pubsub: {topic: logs}}]`

func TestAMergedTopicThatTheLoginCannotSeeStillCounts(t *testing.T) {
	r, as, create := aclRig(t, mergedLogs)
	rig.Must(t, r.Kafka.CreateTopic("log.open", 1, nil))
	create(kadm.NewACLs().Allow("User:shop").Topics("*").Operations(kadm.OpWrite))
	create(kadm.NewACLs().Deny("User:shop").Topics("log.secret").Operations(kadm.OpAll))
	create(kadm.NewACLs().Allow("User:guest").Clusters().Topics("log.open", "_topicferry").Groups("*").Operations(kadm.OpDescribe))
	rig.Equal(t, "known not to exist", summary(r.plan(as("admin"))), "create kafka-topic _topicferry, create topic logs, grant topic logs")

	rig.Must(t, r.Kafka.CreateTopic("log.secret", 1, nil))
	planned := r.plan(as("guest"))
	rig.Equal(t, "hidden", summary(planned), "create kafka-topic _topicferry, create topic logs")
	wantProblem(t, planned.Problems, Warning, "may not describe log.secret")
}

func TestABindingThatACLsNoLongerJustifyIsPointedOut(t *testing.T) {
	r, as, create := aclRig(t, mergedLogs)
	rig.Must(t, r.Kafka.CreateTopic("log.open", 1, nil))
	create(kadm.NewACLs().Allow("User:shop").Topics("log.open").Operations(kadm.OpWrite))
	admin := as("admin")
	r.converge(admin)
	rig.Must(t, r.PubSub.Grant(topicName("logs"), publisher, "user:not-a-principal@example.com"))
	surplus := func() []Finding {
		return slices.DeleteFunc(r.converge(admin).Problems, func(p Finding) bool { return p.Resource == "principals" })
	}
	rig.Equal(t, "while justified", len(surplus()), 0)

	rig.Must(t, r.Kafka.CreateTopic("log.secret", 1, nil))
	wantProblem(t, surplus(), Warning, "gcloud pubsub topics remove-iam-policy-binding NAME --member=user:shop@example.com --role="+publisher)
	rig.Equal(t, "members kept", len(r.PubSub.Members(topicName("logs"), publisher)), 2)
}

func TestWithoutAProjectNumberTheRestIsMade(t *testing.T) {
	r := newFixture(t)
	planned := r.converge(r.admin(ordersRoute + "pubsub: {project: sandbox}"))
	wantProblem(t, planned.Problems, Unknown, "set pubsub.project_number")
	if actions := summary(planned); strings.Contains(actions, "grant") || !strings.Contains(actions, "create subscription billing") {
		t.Error(actions)
	}
}

func TestAServerWithoutIAMIsNoFailure(t *testing.T) {
	r := newFixture(t)
	r.onCall(func(call pubsubd.Call, _ int) pubsubd.Fault {
		if call.Method == "GetIamPolicy" {
			return pubsubd.Fault{Err: status.Error(codes.Unimplemented, "no")}
		}
		return pubsubd.Fault{}
	})
	admin := r.admin(ordersRoute)
	r.converge(admin)
	planned := r.plan(admin)
	rig.Equal(t, "warnings and problems", fmt.Sprint(planned.Count(Warning), len(planned.Problems)), "2 2")
}

func TestLookingUpAProjectNumber(t *testing.T) {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer t":
			http.Error(w, `{"error": {"message": "The caller does not have permission"}}`, http.StatusForbidden)
		case r.URL.Path == "/v3/projects/shop":
			fmt.Fprint(w, `{"name": "projects/415104041262", "projectId": "shop"}`)
		default:
			fmt.Fprint(w, "<html>")
		}
	}))
	defer service.Close()
	for _, c := range []struct{ project, bearer, want string }{
		{"shop", "t", "415104041262 <nil>"},
		{"shop", "other", "0 the look-up got 403 Forbidden: The caller does not have permission"},
		{"proxy", "t", "0 the look-up's reply holds no number"},
	} {
		number, err := lookUpProject(t.Context(), service.URL, map[string]string{"authorization": "Bearer " + c.bearer}, c.project)
		rig.Equal(t, c.project, fmt.Sprint(number, err), c.want)
	}
}
