package scratch

import (
	"context"
	"fmt"
	"strings"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
)

// Snapshot takes a scratch snapshot of another subscription, for s to seek to, and returns its full name.
// The caller deletes it, or else a sweep does.
func (s *Subscription) Snapshot(ctx context.Context, subscription string) (string, error) {
	name := strings.Replace(s.Name, "/subscriptions/", "/snapshots/", 1)
	// As in Create, an interrupt waits for the answer.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	err := call(ctx, func(ctx context.Context) error {
		_, err := s.client.CreateSnapshot(ctx, &pubsubpb.CreateSnapshotRequest{Name: name, Subscription: subscription, Labels: s.labels})
		return ignore(codes.AlreadyExists, err)
	})
	if err != nil {
		return "", fmt.Errorf("take a snapshot of %s: %w", subscription, err)
	}
	return name, nil
}
