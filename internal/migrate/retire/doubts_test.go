package retire

import (
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/repair/redrive"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

func (s *scene) uninstall() {
	s.t.Helper()
	c := s.client()
	plan, err := c.planUninstall(s.t.Context(), Options{letterWait: 100 * time.Millisecond})
	rig.Must(s.t, err)
	if len(plan.Objections) > 0 {
		s.t.Fatalf("%+v", plan.Objections)
	}
	rig.Must(s.t, c.Uninstall(s.t.Context(), plan))
}

func (s *scene) deleteTopic(name string) {
	s.t.Helper()
	_, err := s.Admin.DeleteTopic(s.t.Context(), name)
	rig.Must(s.t, err)
}

func TestOnlyWhatApplyCreatedIsDeleted(t *testing.T) {
	const toPubSub = "{name: orders, kafka: {topic: orders}, dead_letter: {pubsub_topic: dead}}"
	for name, c := range map[string]struct {
		route         string
		before, after func(*scene)
		left, byHand  string
	}{
		"a Kafka topic and the bridge's subscription": {
			route: orders,
			before: func(s *scene) {
				s.KafkaTopic("dead", 1)
				s.PubSubTopic("orders")
				s.Subscription("orders-bridge", "orders", func(sub *pubsubpb.Subscription) { sub.EnableMessageOrdering = true })
			},
			left:   "kafka: clicks dead orders; groups: ; topics: orders; subscriptions: orders-billing orders-bridge; snapshots: ",
			byHand: "gcloud pubsub subscriptions delete projects/sandbox/subscriptions/orders-bridge; kafka-topics.sh --bootstrap-server BROKER --delete --topic dead",
		},
		"a Kafka topic that was made again": {
			route: clicks, after: func(s *scene) { s.deleteTopic("dead"); s.KafkaTopic("dead", 1) },
			left:   "kafka: clicks dead orders; groups: ; topics: clicks; subscriptions: ; snapshots: ",
			byHand: "kafka-topics.sh --bootstrap-server BROKER --delete --topic dead",
		},
		"a Pub/Sub topic, with our subscription": {
			route: toPubSub, before: func(s *scene) { s.PubSubTopic("dead"); s.Subscription("audit", "dead") },
			left:   "kafka: clicks orders; groups: ; topics: dead orders; subscriptions: audit; snapshots: ",
			byHand: "gcloud pubsub topics delete projects/sandbox/topics/dead",
		},
		"a subscription, on our topic": {
			route: toPubSub, after: func(s *scene) {
				_, err := s.Subscriptions.DeleteSubscription(s.t.Context(), &pubsubpb.DeleteSubscriptionRequest{Subscription: sandbox.SubscriptionName("dead")})
				rig.Must(s.t, err)
				s.Subscription("dead", "dead")
			},
			left:   "kafka: clicks orders; groups: ; topics: dead orders; subscriptions: dead; snapshots: ",
			byHand: "gcloud pubsub subscriptions delete projects/sandbox/subscriptions/dead",
		},
		"keep_settings": {
			route: strings.Replace(orders, "orders-bridge", "orders-bridge, keep_settings: true", 1),
			left:  "kafka: clicks dead orders; groups: ; topics: orders; subscriptions: orders-billing orders-bridge; snapshots: ",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSceneAfter(t, func(s *scene) {
				if c.before != nil {
					c.before(s)
				}
			}, false, c.route)
			if c.after != nil {
				c.after(s)
			}
			plan := s.retire(s.first.Routes[0].Name)
			commands := lists.Map(plan.Stays, func(item Item) string { return item.DeleteWith })
			rig.Equal(t, "commands", strings.Join(slices.DeleteFunc(commands, func(c string) bool { return c == "" }), "; "), c.byHand)
			s.uninstall()
			rig.Equal(t, "holdings", s.holdings(), c.left)
			s.uninstall()
		})
	}
}

func TestARouteOfAFileThatWasNotLoadedIsNotStopped(t *testing.T) {
	const back = "{name: back, direction: to-kafka, kafka: {topic: clicks}, pubsub: {subscription: back}}"
	const copied = "{name: copy, kafka: {topic: clicks, group: copy}, pubsub: {topic: copy}}"
	s := newScene(t, false, clicks, back, copied)
	s.configure(clicks)
	_, plan := s.plan("clicks")
	s.wantRefusal(plan, 1, "subscriptions delete projects/sandbox/subscriptions/back")
	s.wantRefusal(plan, 1, "--delete-offsets --group copy --topic clicks")

	_, err := s.Subscriptions.DeleteSubscription(t.Context(), &pubsubpb.DeleteSubscriptionRequest{Subscription: sandbox.SubscriptionName("back")})
	rig.Must(t, err)
	_, err = s.Admin.DeleteGroup(t.Context(), "copy")
	rig.Must(t, err)
	plan = s.retire("clicks")
	rig.Equal(t, "last", plan.Last, false)
	rig.Equal(t, "other links", strings.Join(plan.OtherLinks, " "), "to-pubsub/clicks/projects/sandbox/topics/copy")
	c := s.client()
	_, err = c.readState(t.Context())
	rig.Must(t, err)
	rig.Equal(t, "link entries", len(state.RecordedIn(c.State)["clicks"]), 1)
}

func TestAPatternKeepsALinkWhoseKafkaTopicHasGone(t *testing.T) {
	s := newScene(t, true, "{name: pay, kafka: {topic: orders}, pubsub: {topic: pay}, dead_letter: {kafka_topic: pay.dead}}",
		`{name: audit, kafka: {topic_pattern: "orders|clicks"}, dead_letter: {kafka_topic: "{topic}.dead"}}`)
	discard := func(route string) {
		var c *redrive.Client
		s.Connect(func() {
			var err error
			c, err = redrive.Open(s.config(), nil)
			rig.Must(t, err)
		})
		defer c.Close()
		listing, err := c.List(t.Context(), redrive.Query{Routes: []string{route}, Wait: 100 * time.Millisecond})
		rig.Must(t, err)
		defer listing.Close()
		ids, err := c.Discard(t.Context(), listing, "too large")
		rig.Must(t, err)
		rig.Equal(t, "discarded letters of "+route, len(ids), 1)
	}
	_, plan := s.plan("pay")
	rig.Equal(t, "objections to pay's own letter", lists.Count(plan.Objections, func(o Objection) bool {
		return strings.Contains(o.Reason, "dead letter") && !strings.Contains(o.Reason, "audit")
	}), 1)
	discard("pay")

	s.deleteTopic("orders")
	_, plan = s.plan("audit")
	s.wantRefusal(plan, 1, "orders.dead has 1 dead letter")
	discard("audit")
	plan = s.retire("audit", "pay")
	rig.Equal(t, "topics that are gone", lists.Count(plan.Topics, func(topic Topic) bool { return topic.Gone }), 2)
	rig.Equal(t, "the pattern's topics", strings.Join(s.config().RetiredRoutes()[1].Kafka.Topics, " "), "clicks orders")
	s.uninstall()
	rig.Equal(t, "holdings", s.holdings(), "kafka: clicks; groups: ; topics: clicks orders pay; subscriptions: ; snapshots: ")
}

func TestATopicThatAnotherRouteCopiesIsNotOfferedForDeletion(t *testing.T) {
	s := newScene(t, false, clicks, "{name: audit, kafka: {topic: clicks}, pubsub: {topic: audit}}")
	_, plan := s.plan("clicks")
	s.wantStays(plan, "clicks", "route audit still copies it")
}

func TestATopicThatIsGoneNeedsItsGroupsCutOverAndOneThatIsHiddenIsADoubt(t *testing.T) {
	s := newScene(t, false, orders)
	s.deleteTopic("orders")
	billing, c := sandbox.SubscriptionName("orders-billing"), s.client()
	rig.Must(t, state.Handovers.Put(t.Context(), c.State, map[string]state.Handover{billing: {Group: "billing", Phase: state.OnKafka}}))
	_, plan := s.plan("orders")
	s.wantRefusal(plan, 1, "group billing is not cut over")
	_, err := s.Subscriptions.DeleteSubscription(t.Context(), &pubsubpb.DeleteSubscriptionRequest{Subscription: billing})
	rig.Must(t, err)
	_, plan = s.plan("orders")
	rig.Must(t, plan.Refusal())
	s.Subscription("orders-billing", "orders")
	rig.Must(t, state.Handovers.Put(t.Context(), c.State, map[string]state.Handover{billing: {Group: "billing", Phase: state.OnPubSub}}))
	_, plan = s.plan("orders")
	rig.Must(t, plan.Refusal())

	rig.Intercept(s.Kafka, func(request *kmsg.MetadataRequest) kmsg.Response {
		if len(request.Topics) != 1 || request.Topics[0].Topic == nil || *request.Topics[0].Topic != "orders" {
			return nil
		}
		response := request.ResponseKind().(*kmsg.MetadataResponse)
		response.Topics = []kmsg.MetadataResponseTopic{{Topic: request.Topics[0].Topic, ErrorCode: kerr.TopicAuthorizationFailed.Code}}
		return response
	})
	_, plan = s.plan("orders")
	s.wantRefusal(plan, 3, "may not see it")
}

func TestALoneRouteTowardsKafkaEndsOnceNothingReadsItsTopic(t *testing.T) {
	s := newScene(t, false, "{name: in, direction: to-kafka, kafka: {topic: clicks}, pubsub: {subscription: feed}}")
	reader := s.Join("audit", "clicks")
	_, plan := s.plan("in")
	s.wantRefusal(plan, 1, "read by group audit")
	reader.Close()
	s.Commit("audit", "clicks", 1)
	_, plan = s.plan("in")
	s.wantRefusal(plan, 3, "offsets of group audit")
	_, err := s.Admin.DeleteGroup(t.Context(), "audit")
	rig.Must(t, err)

	if caution := s.retire("in").Topics[0].Caution; !strings.Contains(caution, "feed still holds never reaches Kafka") {
		t.Errorf("the caution is %q", caution)
	}
	s.uninstall()
	rig.Equal(t, "holdings", s.holdings(), "kafka: clicks orders; groups: ; topics: clicks; subscriptions: ; snapshots: ")
}

func TestAStateTopicThatIsMadeAgainLearnsTheRetirementsThatShow(t *testing.T) {
	s := newScene(t, false, orders, clicks)
	s.retire("orders", "clicks")
	s.uninstall()
	_, plan := s.plan("orders")
	s.wantStays(plan, "orders", "only the config says")

	rig.Must(t, state.MadeTopics.PutCreating(t.Context(), s.client().State, map[string]state.MadeTopic{"late.dead": {}}))
	_, plan = s.plan("orders")
	s.wantRefusal(plan, 1, "group billing is not cut over")
	_, plan = s.plan("clicks")
	s.wantRefusal(plan, 1, "has not copied everything")

	_, err := s.Subscriptions.UpdateSubscription(t.Context(), &pubsubpb.UpdateSubscriptionRequest{
		Subscription: &pubsubpb.Subscription{Name: sandbox.SubscriptionName("orders-billing"), Labels: map[string]string{handover.LabelKey: "run"}},
		UpdateMask:   &fieldmaskpb.FieldMask{Paths: []string{"labels"}},
	})
	rig.Must(t, err)
	s.deleteTopic("clicks")
	s.wantStays(s.retire("orders", "clicks"), "orders", "yours to archive and delete")
	_, plan = s.plan("orders", "clicks")
	rig.Equal(t, "nothing is left", plan.Empty(), true)
	rig.Equal(t, "entries", s.entries(), "made retired")
}

func TestARouteThatLostADirectionIsToldSo(t *testing.T) {
	s := newScene(t, false, orders)
	s.configure(strings.Replace(orders, "direction: both, kafka: {topic: orders}, pubsub: {subscription: orders-bridge}", "kafka: {topic: orders}", 1))
	_, plan := s.plan("orders")
	s.wantRefusal(plan, 1, "not copied to Kafka; if that is this route before an edit from both to to-pubsub")
}

func TestARetiredPatternDoesNotListWhatWasDeletedOnBothSides(t *testing.T) {
	s := newScene(t, false, `{name: all, kafka: {topic_pattern: "orders|clicks"}, dead_letter: {halt: true}}`)
	s.deleteTopic("orders")
	_, err := s.Topics.DeleteTopic(t.Context(), &pubsubpb.DeleteTopicRequest{Topic: sandbox.TopicName("orders")})
	rig.Must(t, err)
	s.retire("all")
	rig.Equal(t, "the pattern's topics", strings.Join(s.config().RetiredRoutes()[0].Kafka.Topics, " "), "clicks")
	s.uninstall()
	rig.Equal(t, "holdings", s.holdings(), "kafka: clicks; groups: ; topics: clicks; subscriptions: ; snapshots: ")
}
