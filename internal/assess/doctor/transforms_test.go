package doctor_test

import (
	"github.com/topicferry/topicferry/internal/assess/doctor"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func init() {
	const check = "topic-keeps-messages"
	transform := func(w *world, name string) { rig.Must(w.t, w.PubSub.SetTransforms(name, pubsubd.Transform(true))) }
	withLettersInPubSub := func(w *world) {
		w.edit("{kafka_topic: orders.dead}", "{pubsub_topic: orders-dead}")
		w.apply()
	}
	cases = append(cases, []spoiling{
		{check, doctor.Fail, "topics/orders has a message transform", func(w *world) { transform(w, sandbox.TopicName("orders")) }},
		{check, doctor.Fail, "orders-ferry has a message transform", func(w *world) { transform(w, sandbox.SubscriptionName("orders-ferry")) }},
		{check, doctor.Fail, "orders-billing has a message transform", func(w *world) { transform(w, sandbox.SubscriptionName("orders-billing")) }},
		{check, doctor.Fail, "topics/orders-dead has a message transform", func(w *world) {
			withLettersInPubSub(w)
			transform(w, sandbox.TopicName("orders-dead"))
		}},
		{check, doctor.Fail, "subscriptions/orders-dead has a message transform", func(w *world) {
			withLettersInPubSub(w)
			transform(w, sandbox.SubscriptionName("orders-dead"))
		}},
		{check, doctor.Fail, "topics/unnamed has a message transform", func(w *world) {
			rig.Must(w.t, w.CreatePubSubTopic("unnamed"))
			rig.Must(w.t, w.CreateSubscription("unnamed-ferry", "unnamed"))
			w.edit("topics:\n", "  - {name: in, direction: to-kafka, kafka: {topic: in}, pubsub: {subscription: unnamed-ferry}}\ntopics:\n")
			transform(w, sandbox.TopicName("unnamed"))
		}},
		{check, doctor.Fail, "accept_transforms on route refunds", func(w *world) {
			w.edit("subscription: orders-ferry", "subscription: orders-ferry, accept_transforms: true")
			transform(w, sandbox.TopicName("refunds"))
		}},
		{check, doctor.Pass, "an accepted transform", func(w *world) {
			w.edit("subscription: orders-ferry", "subscription: orders-ferry, accept_transforms: true")
			transform(w, sandbox.TopicName("orders"))
			transform(w, sandbox.SubscriptionName("orders-ferry"))
		}},
		{check, doctor.Pass, "a disabled transform", func(w *world) {
			rig.Must(w.t, w.PubSub.SetTransforms(sandbox.TopicName("orders"), pubsubd.Transform(false)))
		}},
		{check, doctor.Unknown, "whether it has a message transform", func(w *world) {
			w.PubSub.Deny(sandbox.SubscriptionName("orders-ferry"), "GetSubscription")
		}},
	}...)
}
