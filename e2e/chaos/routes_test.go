//go:build chaos

package chaos

import (
	"fmt"
	"strings"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox"
)

const (
	partitions  = 6
	pushHost    = "ferry.example.com"
	pushAccount = "push@" + sandbox.Project + ".iam.gserviceaccount.com"
	// Push takes a request for each record, and a round trip for each record of a key.
	pushDivisor = 10
)

var pushSubscription = sandbox.SubscriptionName("push-ferry")

// A route carries the records of one direction, divided by its divisor.
type route struct {
	*harness.Crossing
	divisor int
}

// write hands the source the next count records, and does not wait for it.
func (r route) write(count int) {
	first := r.Issue(count)
	for n := range count {
		r.Write(first + n)
	}
}

// newRoutes makes one route to Pub/Sub, and one to Kafka for each way of receiving.
func newRoutes(r *harness.Runner) []route {
	deadline := int32(ackDeadline.Seconds())
	pulled := &pubsubpb.Subscription{AckDeadlineSeconds: deadline}
	exactlyOnce := &pubsubpb.Subscription{AckDeadlineSeconds: deadline, EnableExactlyOnceDelivery: true}
	pushed := &pubsubpb.Subscription{AckDeadlineSeconds: deadline, PushConfig: &pubsubpb.PushConfig{
		PushEndpoint:         "https://" + pushHost + "/" + pushSubscription,
		AuthenticationMethod: &pubsubpb.PushConfig_OidcToken_{OidcToken: &pubsubpb.PushConfig_OidcToken{ServiceAccountEmail: pushAccount}},
	}}
	return []route{
		{r.ToPubSub(partitions), 1},
		{r.ToKafka(partitions), 1},
		{r.ToKafkaBy("pull", partitions, pulled, "delivery: pull"), 5},
		{r.ToKafkaBy("exactly-once", partitions, exactlyOnce, "exactly_once: true"), 5},
		{r.ToKafkaBy("push", partitions, pushed, "delivery: push"), pushDivisor},
	}
}

func outstandingOn(routes []route) string {
	counts := make([]string, len(routes))
	for i, r := range routes {
		counts[i] = fmt.Sprintf("%d %s", r.Outstanding(), r.Name)
	}
	return strings.Join(counts, ", ")
}
