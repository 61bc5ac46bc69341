package provision

import (
	"context"
	"path"
	"testing"
	"time"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestApplyWaitsForWhatItHasMade(t *testing.T) {
	for name, text := range map[string]string{"a route": ordersRoute, "a last subscription": "topics: [{name: abc, subscriptions: [{name: sub}]}]", "many": manyTopics(6)} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t)
			r.PubSub.SetCreationDelay(100 * time.Millisecond)
			admin := r.admin(text)
			outcomes, err := admin.Apply(t.Context(), r.plan(admin), nil)
			rig.Must(t, err)
			rig.Equal(t, "not done", statuses(outcomes), "")
			r.PubSub.Deny("projects/sandbox", "") // Only calls by name show a delay.
			rig.Equal(t, "left to do", summary(r.plan(admin)), "")
		})
	}
}

func TestApplyGoesOnFromWhatAKilledRunHasJustMade(t *testing.T) {
	r := newSchemaRig(t, orderV1, orderV2)
	r.PubSub.SetCreationDelay(pubsubd.RoughCreationDelay)
	admin := r.route("encoding: binary")
	planned := r.plan(admin)
	_, err := admin.schemas.CreateSchema(t.Context(), &pubsubpb.CreateSchemaRequest{
		Parent: "projects/sandbox", SchemaId: "orders", Schema: &pubsubpb.Schema{Type: pubsubpb.Schema_AVRO, Definition: orderV1},
	})
	rig.Must(t, err)
	outcomes, err := admin.Apply(t.Context(), planned, nil)
	rig.Must(t, err)
	rig.Equal(t, "not done", statuses(outcomes), "")
	rig.Equal(t, "state", r.state(admin), ordersSchema+", as binary "+orderV1+" "+orderV2)
}

// laggingConn hides a new revision or binding from the two reads that follow it.
type laggingConn struct {
	grpc.ClientConnInterface
	stale *int
}

func (c laggingConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	err := c.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
	switch name := path.Base(method); {
	case name == "CommitSchema" || name == "SetIamPolicy":
		*c.stale = 2
	case *c.stale > 0 && name == "ListSchemaRevisions":
		*c.stale--
		listed := reply.(*pubsubpb.ListSchemaRevisionsResponse)
		listed.Schemas = listed.Schemas[1:]
	case *c.stale > 0 && name == "GetIamPolicy":
		*c.stale--
		reply.(*iampb.Policy).Bindings = nil
	}
	return err
}

func TestApplyOutlastsStaleReads(t *testing.T) {
	r := newSchemaRig(t, orderV1, orderV2)
	r.PubSub.SetCreationDelay(100 * time.Millisecond)
	admin := r.route("encoding: binary")
	admin = adminOver(admin.env, laggingConn{admin.conn, new(0)}, admin.timeout)
	r.converge(admin)
	rig.Equal(t, "state", r.state(admin), ordersSchema+", as binary "+orderV1+" "+orderV2)

	wanted := []Binding{{Role: publisher, Member: agent}}
	rig.Must(t, admin.grant(t.Context(), topicName("orders"), wanted))
	policy, err := admin.policy(t.Context(), topicName("orders"))
	rig.Must(t, err)
	rig.Equal(t, "bindings lacking", len(lacking(policy, wanted)), 0)
}

func TestAMissingProjectIsNotWaitedFor(t *testing.T) {
	r := newFixture(t)
	admin := r.admin("topics: [{name: abc}]")
	planned := r.plan(admin)
	r.onCall(func(pubsubd.Call, int) pubsubd.Fault {
		return pubsubd.Fault{Err: status.Error(codes.NotFound, "no such project")}
	})
	outcomes, err := admin.Apply(t.Context(), planned, nil)
	rig.Must(t, err)
	rig.Equal(t, "not done", statuses(outcomes), "failed create topic abc")
	rig.Equal(t, "calls", r.callCounts(), "map[CreateTopic:1]")
}
