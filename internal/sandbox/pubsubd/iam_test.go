package pubsubd_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/api/option"
	"google.golang.org/genproto/googleapis/type/expr"
	"google.golang.org/grpc/codes"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	iamMember      = "serviceAccount:app@test.iam.gserviceaccount.com"
	publisherRole  = "roles/pubsub.publisher"
	subscriberRole = "roles/pubsub.subscriber"
)

func (r *service) setPolicy(resource string, etag []byte, bindings ...*iampb.Binding) (*iampb.Policy, error) {
	return r.topics.SetIamPolicy(r.ctx, &iampb.SetIamPolicyRequest{Resource: resource, Policy: &iampb.Policy{Etag: etag, Bindings: bindings}})
}

// as returns a service whose calls are the member's.
func (r *service) as(member string) *service {
	address, err := r.server.ListenAs(member)
	rig.Must(r.t, err)
	conn := rig.Dial(r.t, address)
	other := &service{t: r.t, server: r.server, conn: conn, project: r.project, quietTime: r.quietTime}
	other.connect(time.Minute, option.WithGRPCConn(conn), option.WithoutAuthentication())
	return other
}

func TestPolicyIsReplacedUnderItsEtag(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	for _, resource := range []string{topic, subscription} {
		fresh, err := r.topics.GetIamPolicy(r.ctx, &iampb.GetIamPolicyRequest{Resource: resource})
		rig.Must(t, err)
		rig.Equal(t, "a fresh etag", base64.StdEncoding.EncodeToString(fresh.GetEtag()), "ACAB")
		set, err := r.setPolicy(resource, fresh.GetEtag(), &iampb.Binding{Role: subscriberRole, Members: []string{iamMember, "domain:example.com", iamMember}})
		rig.Must(t, err)
		_, err = r.setPolicy(resource, fresh.GetEtag())
		wantCode(t, "a stale etag", err, codes.Aborted)
		rig.Equal(t, "members", strings.Join(r.server.Members(resource, subscriberRole), " "), "domain:example.com "+iamMember)
		_, err = r.setPolicy(resource, set.GetEtag())
		rig.Must(t, err)
		rig.Equal(t, "members after an empty policy", len(r.server.Members(resource, subscriberRole)), 0)
	}
	_, err := r.setPolicy(r.newName("topics"), nil)
	wantCode(t, "a missing topic", err, codes.NotFound)
}

func TestPolicyRefusals(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	_, subscription := r.newPair()
	for what, binding := range map[string]*iampb.Binding{
		"publisher on a subscription": {Role: publisherRole, Members: []string{iamMember}},
		"another service's role":      {Role: "roles/storage.admin", Members: []string{iamMember}},
		"a member without a type":     {Role: subscriberRole, Members: []string{"app@example.com"}},
		"a Kafka principal":           {Role: subscriberRole, Members: []string{"User:app"}},
		"a condition":                 {Role: subscriberRole, Members: []string{iamMember}, Condition: &expr.Expr{Expression: "true"}},
	} {
		_, err := r.setPolicy(subscription, nil, binding)
		wantCode(t, what, err, codes.InvalidArgument)
	}
}

func TestMemberMayDoOnlyWhatItIsGranted(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	app := r.as(iamMember)
	permissions := func() string {
		held, err := app.topics.TestIamPermissions(r.ctx, &iampb.TestIamPermissionsRequest{
			Resource: topic, Permissions: []string{"pubsub.topics.publish", "pubsub.topics.get", "pubsub.topics.getIamPolicy"},
		})
		rig.Must(t, err)
		return strings.Join(held.GetPermissions(), " ")
	}
	rig.Equal(t, "permissions at first", permissions(), "")
	wantCode(t, "publishing", app.tryPublish(topic, "", "a"), codes.PermissionDenied)

	rig.Must(t, r.server.Grant(topic, publisherRole, iamMember))
	rig.Must(t, r.server.Grant(topic, subscriberRole, iamMember))
	app.publish(topic, "", "a")
	rig.Equal(t, "a publisher's permissions", permissions(), "pubsub.topics.publish")
	_, err := app.topics.GetTopic(r.ctx, &pubsubpb.GetTopicRequest{Topic: topic})
	wantCode(t, "looking at the topic", err, codes.PermissionDenied)
	stream, err := app.subs.StreamingPull(r.ctx)
	rig.Must(t, err)
	rig.Must(t, stream.Send(&pubsubpb.StreamingPullRequest{Subscription: subscription, StreamAckDeadlineSeconds: 10}))
	_, err = stream.Recv()
	wantCode(t, "pulling with the role on the topic", err, codes.PermissionDenied)

	rig.Must(t, r.server.Grant(subscription, subscriberRole, iamMember))
	wantData(t, app.pull(subscription, 1), "a")
	rig.Must(t, r.server.Revoke(topic, publisherRole, iamMember))
	wantCode(t, "publishing after Revoke", app.tryPublish(topic, "", "b"), codes.PermissionDenied)

	rig.Must(t, r.server.Grant(r.project, "roles/pubsub.editor", iamMember))
	rig.Equal(t, "an editor's permissions", permissions(), "pubsub.topics.publish pubsub.topics.get")
	_, err = app.setPolicy(topic, nil)
	wantCode(t, "setting a policy as editor", err, codes.PermissionDenied)
	app.newPair()
	rig.Must(t, r.server.CreateTopic(&pubsubpb.Topic{Name: "projects/other/topics/theirs"}))
	_, err = app.trySubscription(&pubsubpb.Subscription{Topic: "projects/other/topics/theirs"})
	wantCode(t, "attaching to another project's topic", err, codes.PermissionDenied)
}
