package bridge_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/issuer"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	pushHost    = "ferry.example.com"
	pushAccount = "pusher@p.iam.gserviceaccount.com"
)

// A pushScene has a subscription, orders, that pushes to the replicas that it starts.
type pushScene struct {
	*scene
	google   *issuer.Issuer
	backends []string
}

func newPushScene(t *testing.T, partitions int32, edit func(*pubsubpb.PushConfig), configs ...string) *pushScene {
	r := &pushScene{scene: newScene(t, pubsubd.Options{})}
	var err error
	r.google, err = issuer.Start()
	rig.Must(t, err)
	t.Cleanup(r.google.Close)
	r.PubSub.SetPushIssuer(r.google)
	r.PubSub.SetPushPace(pubsubd.PushPace{MinBackoff: time.Millisecond, MaxBackoff: 20 * time.Millisecond, MaxOutstanding: 50})
	push := &pubsubpb.PushConfig{
		PushEndpoint:         "https://" + pushHost + "/" + ordersSubscription,
		AuthenticationMethod: &pubsubpb.PushConfig_OidcToken_{OidcToken: &pubsubpb.PushConfig_OidcToken{ServiceAccountEmail: pushAccount}},
	}
	if edit != nil {
		edit(push)
	}
	r.source(partitions, &pubsubpb.Subscription{PushConfig: push, AckDeadlineSeconds: 120}, configs...)
	return r
}

// source makes the topics called orders, and an ordered subscription with these settings.
func (r *scene) source(partitions int32, settings *pubsubpb.Subscription, configs ...string) {
	topicSettings := map[string]string{}
	for _, setting := range configs {
		key, value, _ := strings.Cut(setting, "=")
		topicSettings[key] = value
	}
	rig.Must(r.t, r.Kafka.CreateTopic("orders", partitions, topicSettings))
	rig.Must(r.t, r.CreatePubSubTopic("orders"))
	settings.Name, settings.Topic, settings.EnableMessageOrdering = ordersSubscription, sandbox.TopicName("orders"), true
	rig.Must(r.t, r.PubSub.CreateSubscription(settings))
}

// sourced is the route from orders, with more settings for its pubsub section and for itself.
func sourced(direction config.Direction, pubsub, more string) string {
	return fmt.Sprintf("{name: orders, direction: %s, kafka: {topic: orders}, pubsub: {topic: orders, subscription: orders, %s}, %s}", direction, pubsub, more)
}

func (r *pushScene) startPushed(route string, settings ...string) *replica {
	cfg := r.parse(fmt.Sprintf("push: {listen: '127.0.0.1:0', url: 'https://%s', service_account: %s, keys_url: %q}\n%s",
		pushHost, pushAccount, r.google.KeysURL(), strings.Join(settings, "\n")), route)
	cfg.PubSub.AckDeadline = 2 * time.Minute // only the test lets a request lapse
	b := r.startConfig(cfg)
	r.backends = append(r.backends, fmt.Sprint("http://", b.logs.FilterMessage("listening for push").All()[0].ContextMap()["address"]))
	rig.Must(r.t, r.PubSub.RoutePush(pushHost, r.backends...))
	return b
}

func (r *pushScene) answers(code int) int {
	return r.PubSub.PushStats(ordersSubscription).Answers[code]
}

// giveUpOn abandons the open requests, and pushes no more until RoutePush.
func (r *pushScene) giveUpOn(b *replica) {
	rig.Must(r.t, r.PubSub.RoutePush(pushHost))
	r.PubSub.ExpireLeases(ordersSubscription)
	b.await("it lets them go", func() bool { return b.route(0).LagRecords == 0 })
}

// post sends a message to the first replica by hand.
func (r *pushScene) post(path, token string) int {
	body := fmt.Sprintf(`{"subscription":%q,"message":{"messageId":"1","publishTime":%q,"data":"MA=="}}`, ordersSubscription, time.Now().Format(time.RFC3339))
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.backends[0]+"/"+path, strings.NewReader(body))
	rig.Must(r.t, err)
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := new(http.Transport).RoundTrip(request)
	rig.Must(r.t, err)
	rig.Must(r.t, response.Body.Close())
	return response.StatusCode
}

var pushedOrders = sourced(config.ToKafka, "delivery: push", "")

func TestPushNeedsNoConnectionToPubSub(t *testing.T) {
	r := newPushScene(t, 1, nil)
	var reachable atomic.Bool
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == pubsubd.MethodPush || reachable.Load() {
			return pubsubd.Fault{}
		}
		return pubsubd.Fault{Err: status.Error(codes.Unavailable, "no route to host")}
	})
	r.publish(records("orders", 0, 20, 5, 10))
	b := r.startPushed(pushedOrders)
	b.awaitAcked()
	b.awaitProblem(0, health.Running, "without checking")
	b.awaitHealthy(0)

	// The settings count as soon as they can be seen, and still do when they are hidden again.
	r.transform(ordersSubscription, true)
	reachable.Store(true)
	b.awaitHeldForTransform(ordersSubscription)
	reachable.Store(false)
	b.awaitProblem(0, health.Retrying, "no route to host")
	refused := r.answers(http.StatusServiceUnavailable)
	r.publish(records("orders", 20, 40, 5, 10))
	b.await("pushes are refused", func() bool { return r.answers(http.StatusServiceUnavailable) > refused+10 })
	if written := r.kafkaSize("orders"); written != 20 {
		t.Errorf("%d records were written, and 20 before the hold", written)
	}
	r.transform(ordersSubscription, false)
	reachable.Store(true)
	b.awaitAcked()
	b.await("no problem is left", func() bool { return len(b.route(0).Problems) == 0 })
	r.requireOnceInOrder(r.Records("orders"), 40)
}

func TestPushIsAnsweredOnlyAfterKafkaAndPushesBackUnderPressure(t *testing.T) {
	r := newPushScene(t, 3, nil)
	fault := r.failProduce(kerr.NotEnoughReplicas, -1)
	r.publish(records("orders", 0, 300, 30, 10))
	b := r.startPushed(sourced(config.ToKafka, "delivery: push", "flow: {max_messages: 10}"))
	b.awaitProblem(0, health.Retrying, "NOT_ENOUGH_REPLICAS")
	b.await("requests are turned away", func() bool { return r.answers(http.StatusTooManyRequests) > 0 })
	if backlog, held := r.PubSub.Backlog(ordersSubscription), b.route(0).LagRecords; backlog != 300 || held > 10 {
		t.Fatalf("%d messages were acked early, and %d are held", 300-backlog, held)
	}
	fault.Remove()
	b.awaitAcked()
	b.awaitHealthy(0)
	r.requireOnceInOrder(r.Records("orders"), 300)
}

func TestAPushThatPubSubGaveUpIsNeverWritten(t *testing.T) {
	r := newPushScene(t, 1, nil)
	fault := r.failProduce(kerr.NotEnoughReplicas, -1)
	r.publish(records("orders", 0, 20, 2, 10))
	first := r.startPushed(pushedOrders)
	first.await("it holds both keys", func() bool { return first.route(0).LagRecords == 2 })
	r.giveUpOn(first)
	r.backends = nil
	fault.Remove()
	second := r.startPushed(pushedOrders)
	second.awaitAcked()
	first.stop()
	r.requireOnceInOrder(r.Records("orders"), 20)
	if written := first.route(0).Delivered.Records; written > 0 {
		t.Errorf("the first replica wrote %d", written)
	}
}

func TestARollingRestartOfPushReplicasMakesNoDuplicate(t *testing.T) {
	r := newPushScene(t, 3, nil)
	r.publish(records("orders", 0, 600, 20, 10))
	first := r.startPushed(pushedOrders)
	first.awaitSettled(0, 50)
	second := r.startPushed(pushedOrders)
	first.stop()
	second.awaitAcked()
	r.requireOnceInOrder(r.Records("orders"), 600)
}

func TestAPushedBadRecordIsDeadLetteredAlthoughItsRequestsLapse(t *testing.T) {
	r := newPushScene(t, 1, nil, "max.message.bytes=2000")
	r.pair("dead", 1)
	fault := r.failProduce(kerr.InvalidRecord, -1)
	r.publish(records("orders", 0, 1, 1, 10))
	b := r.startPushed(sourced(config.ToKafka, "delivery: push", "dead_letter: {kafka_topic: dead, max_attempts: 8}"))
	for seen := int64(0); b.route(0).DeadLettered.Records == 0; seen = b.route(0).Retries {
		if seen > 100 {
			t.Fatal("its attempts do not add up")
		}
		b.await("it is tried again", func() bool { status := b.route(0); return status.Retries > seen || status.DeadLettered.Records > 0 })
		r.PubSub.ExpireLeases(ordersSubscription)
	}
	b.awaitAcked()
	fault.Remove()
	r.publish(records("orders", 1, 5, 1, 10))
	b.awaitAcked()
	r.requireOnceInOrder(r.Records("orders"), 5, 0)
}

func TestPushBothWaysMakesNoEcho(t *testing.T) {
	r := newPushScene(t, 2, nil)
	b := r.startPushed(sourced(config.Both, "delivery: push", ""))
	r.Produce(records("orders", 0, 50, 5, 10)...)
	b.await("the echoes are back", func() bool { return b.route(1).Echoes.Records >= 50 })
	r.publish(records("orders", 50, 100, 5, 10))
	b.await("the others' echoes are back", func() bool { return b.route(0).Echoes.Records >= 50 })
	r.requireOnceInOrder(r.Records("orders"), 100)
	r.requireOnceInOrder(r.inPubSub("orders")[:50], 50)
}

func TestUnwrappedPush(t *testing.T) {
	r := newPushScene(t, 1, func(push *pubsubpb.PushConfig) {
		push.Wrapper = &pubsubpb.PushConfig_NoWrapper_{NoWrapper: &pubsubpb.PushConfig_NoWrapper{WriteMetadata: true}}
	})
	rig.Must(t, r.PubSub.Publish(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{OrderingKey: "k", Data: []byte("\x00hi"), Attributes: map[string]string{"region": "eu"}}))
	mistaken := r.startPushed(pushedOrders)
	mistaken.awaitProblem(0, health.Held, "it is unwrapped")
	mistaken.stop()
	r.startPushed(sourced(config.ToKafka, "delivery: push, unwrapped: true", "")).awaitAcked()
	got := r.Records("orders")[0]
	if string(got.Key) != "k" || string(got.Value) != "\x00hi" || len(got.Headers) != 3 || got.Headers[0].Key != "region" || string(got.Headers[0].Value) != "eu" {
		t.Errorf("got key %q, value %q and headers %q", got.Key, got.Value, got.Headers)
	}
}

func TestASubscriptionThatCannotPushToUsHoldsTheRoute(t *testing.T) {
	t.Parallel()
	for cause, edit := range map[string]func(*pubsubpb.PushConfig){
		"does not push to":     func(push *pubsubpb.PushConfig) { push.PushEndpoint += "2" },
		"does not push as":     func(push *pubsubpb.PushConfig) { push.AuthenticationMethod = nil },
		"not for the audience": func(push *pubsubpb.PushConfig) { push.GetOidcToken().Audience = "other" },
		"but the subscription": func(push *pubsubpb.PushConfig) { push.Reset() },
	} {
		t.Run(cause, func(t *testing.T) {
			r := newPushScene(t, 1, edit)
			r.publish(records("orders", 0, 1, 1, 10))
			r.startPushed(pushedOrders).awaitProblem(0, health.Held, cause)
			if r.kafkaSize("orders") > 0 {
				t.Error("the message was written")
			}
		})
	}
}

func TestPushWaitsOutAnOutageOfTheKeyServer(t *testing.T) {
	r := newPushScene(t, 1, nil)
	r.google.SetDown(true)
	r.publish(records("orders", 0, 10, 1, 10))
	b := r.startPushed(pushedOrders)
	b.awaitProblem(0, health.Retrying, "cannot fetch the keys")
	r.google.SetDown(false)
	b.awaitAcked()
	b.awaitHealthy(0)
	r.requireOnceInOrder(r.Records("orders"), 10)
}

func TestTroubleIsForgottenWhenThePushesHaveGoneElsewhere(t *testing.T) {
	t.Parallel()
	for state, answer := range map[health.State]*kerr.Error{health.Retrying: kerr.NotEnoughReplicas, health.Held: kerr.InvalidRecord} {
		t.Run(string(state), func(t *testing.T) {
			r := newPushScene(t, 1, nil)
			r.failProduce(answer, -1)
			r.publish(records("orders", 0, 1, 1, 10))
			b := r.startPushed(sourced(config.ToKafka, "delivery: push", "dead_letter: {kafka_topic: dead, max_attempts: 1, breaker: 1}"))
			b.awaitProblem(0, state, answer.Message)
			r.giveUpOn(b)
			b.AgePushTrouble(0)
			if b.route(0).State != state {
				t.Error("it was forgotten before Pub/Sub could try again")
			}
			b.await("it is forgotten", func() bool { b.AgePushTrouble(time.Hour); return len(b.route(0).Problems) == 0 })
		})
	}
}

func TestAKeylessPushDoesNotPassTheBreakerByChangingPartitions(t *testing.T) {
	r := newPushScene(t, 2, nil)
	r.pair("dead", 1)
	b := r.startPushed(sourced(config.ToKafka, "delivery: push", "dead_letter: {kafka_topic: dead, max_attempts: 1, breaker: 1}"))
	b.awaitHealthy(0)
	keyless := func() {
		rig.Must(t, r.PubSub.Publish(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{Data: numbered(0, 10)}))
	}
	keyless() // gives one partition a success
	b.awaitAcked()
	r.failProduce(kerr.InvalidRecord, -1)
	keyless()
	for range 3 {
		rig.Must(t, r.PubSub.RoutePush(pushHost, r.backends...))
		seen := b.route(0).Retries
		b.await("it is refused", func() bool { status := b.route(0); return status.Retries > seen+1 || status.DeadLettered.Records > 0 })
		r.giveUpOn(b)
		if r.kafkaSize("dead") > 0 {
			t.Fatal("it was dead-lettered, although the topic refuses everything")
		}
	}
}

func TestAPushLargerThanTheBudgetPassesBesideOthers(t *testing.T) {
	r := newPushScene(t, 1, nil, "max.message.bytes=20000000")
	fault := r.failProduce(kerr.NotEnoughReplicas, -1)
	b := r.startPushed(pushedOrders, "memory_budget: 16MiB")
	for n, size := range []int{10, 3_200_000} {
		r.publish(records("orders", n, n+1, 3, size))
		b.await("it is taken in", func() bool { return b.route(0).LagRecords > int64(n) })
	}
	r.publish(records("orders", 2, 3, 3, 10))
	b.await("no more is", func() bool { return r.answers(http.StatusTooManyRequests) > 0 })
	fault.Remove()
	b.awaitAcked()
	r.requireOnceInOrder(r.Records("orders"), 3)
}

func TestPushThroughAProxyUnderAnotherNameOnlyWarns(t *testing.T) {
	r := newPushScene(t, 1, func(push *pubsubpb.PushConfig) {
		push.GetOidcToken().Audience = push.GetPushEndpoint()
		push.PushEndpoint = "https://proxy.example.com/pubsub/" + ordersSubscription + "?token=secret"
	})
	r.publish(records("orders", 0, 5, 1, 10))
	b := r.startPushed(pushedOrders)
	rig.Must(t, r.PubSub.RoutePush("proxy.example.com", r.backends...))
	b.awaitAcked()
	b.awaitProblem(0, health.Running, "pushes to an address other than")
	if report := b.route(0); report.State != health.Running || strings.Contains(fmt.Sprint(report.Problems), "secret") {
		t.Errorf("the route is %s: %v", report.State, report.Problems)
	}
}

func TestAPullingRouteSaysThatItsSubscriptionPushes(t *testing.T) {
	r := newPushScene(t, 1, nil)
	r.start("", toKafka("orders", "")).awaitProblem(0, health.Held, "the subscription pushes")
}

func TestMisdirectedPushesAreReportedWithoutFloodingTheLog(t *testing.T) {
	r := newPushScene(t, 1, nil)
	b := r.startPushed(pushedOrders)
	b.awaitHealthy(0)
	token, err := r.google.Token(pushAccount, "https://"+pushHost+"/"+ordersSubscription)
	rig.Must(t, err)
	began := time.Now()
	for range 10 {
		good, pathless := r.post(ordersSubscription, token), r.post("", token)
		if good != http.StatusNoContent || pathless != http.StatusNotFound {
			t.Fatalf("got statuses %d and %d", good, pathless)
		}
	}
	warnings := b.logs.FilterMessage("warning").Filter(func(e observer.LoggedEntry) bool {
		return strings.Contains(fmt.Sprint(e.ContextMap()["cure"]), "let every proxy pass that on")
	}).Len()
	if took := time.Since(began); warnings == 0 || warnings > 1+int(took.Seconds()) {
		t.Errorf("%d warnings in %s", warnings, took)
	}
}
