package provision

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestPlanWaitsForTheCoordinatorOfANewCluster(t *testing.T) {
	r := newFixture(t)
	r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.CoordinatorNotAvailable, Count: 3})
	rig.Equal(t, "problems", len(r.plan(r.admin(ordersRoute)).Problems), 0)
}

func TestPlanSaysWhenItCannotTellOfEdits(t *testing.T) {
	r := newFixture(t)
	r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: kerr.GroupAuthorizationFailed, Count: -1})
	wantProblem(t, r.plan(r.admin(ordersRoute)).Problems, Warning, "could not tell whether the bridge will hold")
}
