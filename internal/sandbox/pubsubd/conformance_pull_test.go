package pubsubd_test

import (
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestConformancePullWaitsAndThenAnswersWithNothing(t *testing.T) {
	t.Parallel()
	r := conformanceService(t)
	_, subscription := r.newPair()
	began := time.Now()
	response, err := r.subs.Pull(r.ctx, &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: 1})
	rig.Must(t, err)
	wantData(t, response.GetReceivedMessages())
	rig.Equal(t, "it waited", time.Since(began) >= time.Second, true)
}

func TestConformancePullLeasesForTheSubscriptionsDeadline(t *testing.T) {
	r := conformanceService(t)
	topic := r.newTopic()
	subscription := r.newSubscription(&pubsubpb.Subscription{Topic: topic, AckDeadlineSeconds: 120})
	r.publish(topic, "", "x")
	r.pull(subscription, 1)
	r.letPass(61 * time.Second)
	r.wantNothingToPull(subscription)
	r.letPass(60 * time.Second)
	wantData(t, r.pull(subscription, 1), "x")
}
