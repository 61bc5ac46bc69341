package pubsubd_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/sandbox/issuer"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	pushHost     = "ferry.example.com"
	pushEndpoint = "https://" + pushHost + "/in/orders?a=b"
)

// A push is a request that waits for the test to answer it.
type push struct {
	*http.Request
	body   string
	answer chan<- int
}

// endpoint serves pushes to the test.
type endpoint struct {
	*httptest.Server
	service *service
	pushes  chan push
}

func (r *service) newEndpoint(start func(http.Handler) *httptest.Server) *endpoint {
	e := &endpoint{service: r, pushes: make(chan push, 100)}
	e.Server = start(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		answer := make(chan int, 1)
		e.pushes <- push{request, string(body), answer}
		select {
		case status := <-answer:
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
		case <-request.Context().Done():
		}
	}))
	r.t.Cleanup(e.Close)
	r.t.Cleanup(r.server.Close) // first, to end the requests that are open
	return e
}

func (e *endpoint) next() push {
	e.service.t.Helper()
	select {
	case next := <-e.pushes:
		return next
	case <-e.service.ctx.Done():
		e.service.t.Fatal("nothing was pushed")
		return push{}
	}
}

func (e *endpoint) wantQuiet() {
	e.service.t.Helper()
	select {
	case next := <-e.pushes:
		e.service.t.Fatalf("%q was pushed, want nothing", next.body)
	case <-time.After(e.service.quietTime):
	}
}

func unwrapped(metadata bool) *pubsubpb.PushConfig {
	return &pubsubpb.PushConfig{
		PushEndpoint: pushEndpoint,
		Wrapper:      &pubsubpb.PushConfig_NoWrapper_{NoWrapper: &pubsubpb.PushConfig_NoWrapper{WriteMetadata: metadata}},
	}
}

// pushService has one ordered subscription, whose ack deadline only the test lets pass.
func pushService(t *testing.T, config *pubsubpb.PushConfig) (r *service, e *endpoint, topic, subscription string) {
	t.Helper()
	t.Parallel()
	r = sandboxService(t, pubsubd.Options{})
	e = r.newEndpoint(httptest.NewServer)
	rig.Must(t, r.server.RoutePush(pushHost, e.URL))
	r.server.SetPushPace(pubsubd.PushPace{MinBackoff: time.Nanosecond, MaxBackoff: time.Nanosecond})
	topic = r.newTopic()
	return r, e, topic, r.newSubscription(&pubsubpb.Subscription{
		Topic: topic, EnableMessageOrdering: true, PushConfig: config, AckDeadlineSeconds: 600,
	})
}

// publishWith returns the message's ID.
func (r *service) publishWith(topic string, attributes map[string]string) string {
	r.t.Helper()
	response, err := r.topics.Publish(r.ctx, &pubsubpb.PublishRequest{
		Topic: topic, Messages: []*pubsubpb.PubsubMessage{{Data: []byte("\xfb\xff"), OrderingKey: "k", Attributes: attributes}},
	})
	rig.Must(r.t, err)
	return response.GetMessageIds()[0]
}

func TestWrappedPush(t *testing.T) {
	r, e, topic, subscription := pushService(t, &pubsubpb.PushConfig{PushEndpoint: pushEndpoint})
	id := r.publishWith(topic, map[string]string{"Colour": "red"})
	got := e.next()
	var envelope struct {
		Message struct{ PublishTime time.Time }
	}
	rig.Must(t, json.Unmarshal([]byte(got.body), &envelope))
	rig.Equal(t, "body", got.body, fmt.Sprintf(`{"message":{"attributes":{"Colour":"red"},"data":"+/8=","messageId":%[1]q,"message_id":%[1]q,`+
		`"orderingKey":"k","publishTime":%[2]q,"publish_time":%[2]q},"subscription":%[3]q}`,
		id, envelope.Message.PublishTime.Format(time.RFC3339Nano), subscription))
	rig.Equal(t, "request", got.Method+" https://"+got.Host+got.RequestURI, "POST "+pushEndpoint)
	rig.Equal(t, "type", got.Header.Get("Content-Type"), "application/json")
	rig.Equal(t, "token", got.Header.Get("Authorization"), "")
}

func TestUnwrappedPush(t *testing.T) {
	for _, metadata := range []bool{false, true} {
		t.Run(strconv.FormatBool(metadata), func(t *testing.T) {
			r, e, topic, subscription := pushService(t, unwrapped(metadata))
			id := r.publishWith(topic, map[string]string{"colour": "red", "no header": "x", "lines": "a\nb"})
			got := e.next()
			rig.Equal(t, "body", got.body, "\xfb\xff")
			for name, want := range map[string]string{
				"colour": "red", "lines": "", "x-goog-pubsub-message-id": id,
				"x-goog-pubsub-subscription-name": subscription, "x-goog-pubsub-ordering-key": "k",
			} {
				if !metadata {
					want = ""
				}
				rig.Equal(t, name, got.Header.Get(name), want)
			}
			_, err := time.Parse(time.RFC3339, got.Header.Get("x-goog-pubsub-publish-time"))
			rig.Equal(t, "has a publish time", err == nil, metadata)
		})
	}
}

func TestOnlyFiveAnswersAckAPush(t *testing.T) {
	r, e, topic, subscription := pushService(t, unwrapped(false))
	r.publish(topic, "k", "102", "200", "201", "202", "204")
	for _, status := range []int{203, 206, 307, 400, 429, 503} {
		got := e.next()
		rig.Equal(t, "pushed", got.RequestURI+" "+got.body, "/in/orders?a=b 102")
		got.answer <- status
	}
	for _, status := range []int{102, 200, 201, 202, 204} {
		got := e.next()
		rig.Equal(t, "pushed", got.body, strconv.Itoa(status))
		got.answer <- status
	}
	r.eventually("all are acked", func() bool { return r.server.Backlog(subscription) == 0 })
	stats := r.server.PushStats(subscription)
	rig.Equal(t, "counts", [3]int{stats.Acked, stats.Answers[102], stats.Answers[429]}, [3]int{5, 1, 1})
}

func TestPushHasOneMessageOutPerKeyAndManyInAll(t *testing.T) {
	r, e, topic, subscription := pushService(t, unwrapped(false))
	r.publish(topic, "k", "1", "2")
	first := e.next()
	r.publish(topic, "k", "3")
	for i := range 20 {
		r.publish(topic, strings.Repeat("x", i), "other")
		rig.Equal(t, "pushed", e.next().body, "other")
	}
	rig.Equal(t, "outstanding", r.server.Outstanding(subscription), 21)
	first.answer <- http.StatusOK
	rig.Equal(t, "pushed", e.next().body, "2")
	rig.Equal(t, "outstanding", r.server.Outstanding(subscription), 21)
}

func TestAckDeadlineEndsAPush(t *testing.T) {
	r, e, topic, _ := pushService(t, unwrapped(false))
	r.publish(topic, "k", "1", "2")
	first := e.next()
	r.letPass(10 * time.Minute)
	r.eventually("the request is abandoned", func() bool { return first.Context().Err() != nil })
	rig.Equal(t, "pushed again", e.next().body, "1")
}

func TestFailedPushesSlowTheWholeSubscription(t *testing.T) {
	r, e, topic, subscription := pushService(t, unwrapped(false))
	r.server.SetPushPace(pubsubd.PushPace{MinBackoff: time.Hour, MaxBackoff: 10 * time.Hour, MaxOutstanding: 1})
	r.publish(topic, "k", "1")
	for round, pause := range []time.Duration{time.Hour, 2 * time.Hour} {
		e.next().answer <- http.StatusServiceUnavailable
		r.eventually("the failure is counted", func() bool { return r.server.PushStats(subscription).Answers[503] > round })
		r.publish(topic, "other", "a")
		r.letPass(pause * 3 / 4)
		e.wantQuiet()
		r.letPass(pause / 4)
	}
	e.next()
}

func TestPushIsRepeatedAfterALostReply(t *testing.T) {
	r, e, topic, subscription := pushService(t, unwrapped(false))
	r.server.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		return pubsubd.Fault{LoseReply: call.Method == pubsubd.MethodPush}
	})
	r.publish(topic, "k", "1")
	first := e.next()
	r.server.SetHook(nil)
	first.answer <- http.StatusOK
	e.next().answer <- http.StatusOK
	r.eventually("it is acked", func() bool { return r.server.Backlog(subscription) == 0 })
}

func TestPushBearsAToken(t *testing.T) {
	for audience, want := range map[string]string{"": pushEndpoint, "ferry": "ferry"} {
		t.Run(audience, func(t *testing.T) {
			const account = "push@test.iam.gserviceaccount.com"
			r, e, topic, _ := pushService(t, &pubsubpb.PushConfig{PushEndpoint: pushEndpoint, AuthenticationMethod: &pubsubpb.PushConfig_OidcToken_{
				OidcToken: &pubsubpb.PushConfig_OidcToken{ServiceAccountEmail: account, Audience: audience},
			}})
			r.publish(topic, "k", "1")
			signer, err := issuer.Start()
			rig.Must(t, err)
			defer signer.Close()
			r.server.SetPushIssuer(signer)
			got := e.next()
			token, err := signer.Token(account, want)
			rig.Must(t, err)
			rig.Equal(t, "token", got.Header.Get("Authorization"), "Bearer "+token)
		})
	}
}

func TestPushGoesOnlyWhereItIsRouted(t *testing.T) {
	r, plain, topic, subscription := pushService(t, &pubsubpb.PushConfig{PushEndpoint: "https://unrouted.example.com/"})
	for _, backend := range []string{"http://192.0.2.1:80", "http://localhost:80", "http://127.0.0.1", "127.0.0.1:80", "ftp://127.0.0.1:21"} {
		rig.Equal(t, backend+" is refused", r.server.RoutePush("unused.example.com", backend) != nil, true)
	}
	r.publish(topic, "", "1", "2")
	plain.wantQuiet()
	rig.Equal(t, "attempts", r.server.Outstanding(subscription)+len(r.server.PushStats(subscription).Answers), 0)

	secure := r.newEndpoint(httptest.NewTLSServer)
	rig.Must(t, r.server.RoutePush("Unrouted.example.com", plain.URL, secure.URL))
	plain.next().answer <- http.StatusOK
	secure.next().answer <- http.StatusOK
	r.eventually("both are acked", func() bool { return r.server.Backlog(subscription) == 0 })

	modify := func(endpoint string) {
		rig.Must(t, r.subs.ModifyPushConfig(r.ctx, &pubsubpb.ModifyPushConfigRequest{
			Subscription: subscription, PushConfig: &pubsubpb.PushConfig{PushEndpoint: endpoint},
		}))
	}
	modify(secure.URL + "/literal")
	r.publish(topic, "", "3")
	rig.Equal(t, "path", secure.next().RequestURI, "/literal")
	modify("")
	wantData(t, r.pull(subscription, 1), "3")
}
