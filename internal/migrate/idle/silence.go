package idle

import (
	"cmp"
	"context"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub/pullstream"
)

const (
	// silenceMargin allows for Pub/Sub being slow to hand out a message whose lease has ended.
	silenceMargin = 10 * time.Second
	// firstAsk is the silence after which Pub/Sub is first asked, so that the user learns early how long the wait is.
	firstAsk = 500 * time.Millisecond
	// longestPushBackoff is how long Pub/Sub may pause a subscription whose pushes have failed.
	longestPushBackoff = time.Minute
	// longestDeadline stands in for the settings of a pushed subscription that we may not see.
	longestDeadline = 10 * time.Minute
	askTimeout      = 10 * time.Second
)

// checkIdle decides whether a route that is quiet has been so for long enough.
func (j *Job) checkIdle(ctx context.Context, r *route, now time.Time) {
	quiet := now.Sub(r.quietSince)
	if quiet < cmp.Or(r.silence, min(firstAsk, cmp.Or(j.options.Idle, firstAsk))) && len(r.backlog.subscriptions) > 0 {
		return
	}
	silence, err := j.requiredSilence(ctx, r.config, r.backlog.subscriptions)
	if ctx.Err() != nil {
		return
	}
	r.askErr = err
	if err != nil {
		r.quietSince = time.Now()
		return
	}
	r.silence, r.wasIdle = silence, quiet >= silence
}

// defaultSilence is how long a subscription must be quiet before it is taken to be empty: longer than anything
// that keeps a message back from a healthy receiver. live is nil if its settings are not known.
func defaultSilence(cfg *config.Config, route *config.Route, live *pubsubpb.Subscription) time.Duration {
	lease := cfg.PubSub.AckDeadline
	// A pulled message has the subscription's own deadline until it is first extended, and a pushed one for good.
	// Whether exactly-once keeps to a stream's shorter one is not documented.
	if route.PubSub.Delivery != config.Streaming || live.GetEnableExactlyOnceDelivery() {
		lease = max(lease, time.Duration(live.GetAckDeadlineSeconds())*time.Second)
	}
	if route.Pushed() {
		if live == nil {
			lease = longestDeadline
		}
		lease += longestPushBackoff
	}
	keptBack := lease + live.GetRetryPolicy().GetMaximumBackoff().AsDuration()
	if route.PubSub.Delivery == config.Streaming {
		keptBack = max(keptBack, pullstream.LongestSilence) // a dead stream is quiet too, until it is noticed
	}
	return keptBack + silenceMargin
}

// requiredSilence returns how long a route's subscriptions must be quiet. A dead connection is quiet too,
// so it fails unless Pub/Sub answers for each, if only with a no.
func (j *Job) requiredSilence(ctx context.Context, route *config.Route, subscriptions []string) (time.Duration, error) {
	var longest time.Duration
	for _, name := range subscriptions {
		asking, cancel := context.WithTimeout(ctx, askTimeout)
		live, err := j.env.Subscriptions.GetSubscription(asking, &pubsubpb.GetSubscriptionRequest{Subscription: name})
		cancel()
		if err != nil && status.Code(err) != codes.PermissionDenied {
			return 0, err
		}
		longest = max(longest, defaultSilence(j.env.Config, route, live))
	}
	if j.options.Idle > 0 {
		return j.options.Idle, nil
	}
	return longest, nil
}
