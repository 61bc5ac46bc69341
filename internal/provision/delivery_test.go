package provision

import (
	"fmt"
	"testing"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestTheBridgesSubscriptionFollowsItsDelivery(t *testing.T) {
	const (
		endpoint = "push to https://ferry.example/projects/sandbox/subscriptions/ferry, service_account=push@sandbox.iam.gserviceaccount.com"
		text     = `
push: {listen: "127.0.0.1:0", url: "https://ferry.example", service_account: push@sandbox.iam.gserviceaccount.com}
routes: [{name: r, direction: to-kafka, kafka: {topic: orders}, pubsub: {topic: orders, subscription: ferry, %s}}]`
	)
	r := newFixture(t)
	for _, step := range []struct {
		settings, want string
		grants         int
	}{
		{"exactly_once: true", "pull; 60s; once true; retry none", 0},
		{"delivery: pull", "pull; 30s; once true; retry none", 0},
		{"delivery: push", endpoint + "; 30s; once false; retry 100ms to 30s", 1},
		{"delivery: push, unwrapped: true", endpoint + ", unwrapped=true, write_metadata=true; 30s; once false; retry 100ms to 30s", 1},
		{"exactly_once: true", "pull; 30s; once true; retry none", 0},
	} {
		admin := r.admin(fmt.Sprintf(text, step.settings))
		rig.Equal(t, "outside grants", len(r.converge(admin).Outside), step.grants)
		sub := r.subscription(admin, "ferry")
		rig.Equal(t, step.settings, fmt.Sprintf("%s; %ds; once %t; retry %s",
			DeliveryText(sub), sub.GetAckDeadlineSeconds(), sub.GetEnableExactlyOnceDelivery(), retryText(sub)), step.want)
	}
	wantProblem(t, r.plan(r.admin(fmt.Sprintf(text, "delivery: push, keep_settings: true"))).Problems, Conflict, "keep_settings keeps it")
}

func TestKeptResourcesAreOnlyCreated(t *testing.T) {
	r := newFixture(t)
	rig.Must(t, r.CreatePubSubTopic("orders"))
	rig.Must(t, r.CreateSubscription("ferry", "orders"))
	planned := r.converge(r.admin("routes: [{name: r, direction: to-kafka, kafka: {topic: orders}, pubsub: {topic: orders, subscription: ferry, keep_settings: true}}]"))
	rig.Equal(t, "plan", summary(planned), "create kafka-topic _topicferry, create kafka-topic orders")
}
