package rollback

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
)

// sweep deletes what dead runs have left. A failure must not keep a group from going back.
func (d *Desk) sweep(ctx context.Context, targets []handover.Target) {
	projects := map[string]bool{}
	for _, target := range targets {
		for _, name := range append(d.deadLetterSubscriptions(target), target.Name()) {
			projects[pubsub.ProjectOf(name)] = true
		}
	}
	for project := range projects {
		_, err := scratch.Sweep(ctx, d.client.Pool, project)
		if !handover.IsOutage(err) {
			err = errors.Join(err, d.sweepSnapshots(ctx, project))
		}
		if err != nil && ctx.Err() == nil {
			d.log.Warn("cannot look for what earlier runs have left behind", zap.String("project", project), zap.Error(err))
		}
	}
}

// sweepSnapshots deletes those that have outlived their scratch subscription, which a live run makes first and deletes last.
func (d *Desk) sweepSnapshots(ctx context.Context, project string) error {
	api := d.client.Subscriptions
	for request := (&pubsubpb.ListSnapshotsRequest{Project: "projects/" + project, PageSize: 1000}); ; {
		page, err := api.ListSnapshots(ctx, request)
		if err != nil {
			return fmt.Errorf("list snapshots: %w", err)
		}
		for _, snapshot := range page.GetSnapshots() {
			owner, _, _ := strings.Cut(pubsub.ShortName(snapshot.GetName()), ".")
			if !strings.HasPrefix(owner, scratch.Prefix+scratchOwner+"-") {
				continue
			}
			_, err := api.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: request.GetProject() + "/subscriptions/" + owner})
			if status.Code(err) == codes.NotFound {
				err = d.client.DeleteSnapshot(ctx, snapshot.GetName())
			}
			if err != nil {
				return err
			}
		}
		request.PageToken = page.GetNextPageToken()
		if request.PageToken == "" {
			return nil
		}
	}
}
