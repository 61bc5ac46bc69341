package scratch

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A slowProject takes two seconds for every call.
type slowProject struct {
	grpc.ClientConnInterface
	subscriptions []*pubsubpb.Subscription
	snapshots     []*pubsubpb.Snapshot
}

func (p slowProject) Invoke(_ context.Context, _ string, _, reply any, _ ...grpc.CallOption) error {
	time.Sleep(2 * time.Second)
	switch page := reply.(type) {
	case *pubsubpb.ListSubscriptionsResponse:
		page.Subscriptions = p.subscriptions
	case *pubsubpb.ListSnapshotsResponse:
		page.Snapshots = p.snapshots
	}
	return nil
}

func TestALongSweepSparesWhatWasInUseWhenItWasListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const left = 512 // by a verify that was killed
		var project slowProject
		add := func(alive time.Time) {
			project.subscriptions = append(project.subscriptions,
				&pubsubpb.Subscription{Name: fmt.Sprint("projects/p/subscriptions/", Prefix, len(project.subscriptions)), Labels: ownerLabels("test", alive)})
		}
		for range left {
			add(time.Now().Add(-time.Hour))
		}
		add(time.Now())
		project.snapshots = []*pubsubpb.Snapshot{{Name: "projects/p/snapshots/" + Prefix + "used", Labels: ownerLabels("test", time.Now())}}
		deleted, err := Sweep(t.Context(), project, "p")
		rig.Must(t, err)
		rig.Equal(t, "deleted", len(deleted), left)
	})
}
