package pubsubd_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"slices"
	"testing"
	"time"

	vkit "cloud.google.com/go/pubsub/v2/apiv1"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/googleapis/gax-go/v2"
	"go.uber.org/goleak"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// Setting projectVariable aims the conformance tests at Google, with default credentials.
const (
	projectVariable  = "PUBSUB_CONFORMANCE_PROJECT"
	endpointVariable = "PUBSUB_CONFORMANCE_ENDPOINT"
)

var noRetry = gax.WithRetry(func() gax.Retryer { return nil })

func TestMain(m *testing.M) {
	if os.Getenv(projectVariable) != "" {
		os.Exit(m.Run()) // Google's credential code keeps idle connections
	}
	// Google's high-level client leaves these behind.
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("go.opencensus.io/stats/view.(*worker).start"),
		goleak.IgnoreTopFunction("cloud.google.com/go/pubsub/v2.(*messageIterator).streamKeepAliveHandler"))
}

// A service is Google's generated client, connected to a server of the test's own or to Google.
// It does not use rig.Rig, whose helpers reach into the sandbox and so could not test the real service.
type service struct {
	t       *testing.T
	ctx     context.Context
	server  *pubsubd.Server  // nil for Google
	conn    *grpc.ClientConn // likewise
	project string
	topics  *vkit.TopicAdminClient
	subs    *vkit.SubscriptionAdminClient
	// quietTime is how long nothing must arrive to count as nothing.
	quietTime time.Duration
}

// conformanceService is for rules that hold for the real service too.
func conformanceService(t *testing.T) *service {
	t.Helper()
	project := os.Getenv(projectVariable)
	if project == "" {
		return sandboxService(t, pubsubd.Options{})
	}
	if os.Getenv("PUBSUB_EMULATOR_HOST") != "" {
		t.Fatalf("unset PUBSUB_EMULATOR_HOST to use %s", projectVariable)
	}
	r := &service{t: t, project: "projects/" + project, quietTime: 3 * time.Second}
	r.connect(5*time.Minute, option.WithEndpoint(cmp.Or(os.Getenv(endpointVariable), "us-east1-pubsub.googleapis.com:443")))
	return r
}

func sandboxService(t *testing.T, options pubsubd.Options) *service {
	t.Helper()
	server, err := pubsubd.Start(options)
	rig.Must(t, err)
	t.Cleanup(server.Close)
	conn := rig.Dial(t, server.Addr())
	r := &service{t: t, server: server, conn: conn, project: "projects/test", quietTime: 100 * time.Millisecond}
	r.connect(time.Minute, option.WithGRPCConn(conn), option.WithoutAuthentication())
	return r
}

func (r *service) connect(timeout time.Duration, options ...option.ClientOption) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	r.t.Cleanup(cancel)
	r.ctx = ctx
	var err error
	r.topics, err = vkit.NewTopicAdminClient(ctx, options...)
	rig.Must(r.t, err)
	r.subs, err = vkit.NewSubscriptionAdminClient(ctx, options...)
	rig.Must(r.t, err)
	r.t.Cleanup(func() {
		_ = r.topics.Close()
		_ = r.subs.Close()
	})
}

func wantCode(t *testing.T, what string, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("%s: got %.300v, want %v", what, err, want)
	}
}

func wantData(t *testing.T, received []*pubsubpb.ReceivedMessage, want ...string) {
	t.Helper()
	if got := dataOf(received); !slices.Equal(got, want) {
		t.Fatalf("received %q, want %q", got, want)
	}
}

func (r *service) eventually(what string, holds func() bool) {
	r.t.Helper()
	deadline, _ := r.ctx.Deadline()
	if !rig.Within(time.Until(deadline), holds) {
		r.t.Fatalf("gave up waiting until %s", what)
	}
}

// letPass lets time pass on the server.
func (r *service) letPass(duration time.Duration) {
	if r.server == nil {
		time.Sleep(duration)
		return
	}
	r.server.AdvanceClock(duration)
}

func (r *service) newName(collection string) string {
	return r.project + "/" + collection + "/conformance-" + rand.Text()
}

func (r *service) newTopic() string {
	r.t.Helper()
	name := r.newName("topics")
	_, err := r.topics.CreateTopic(r.ctx, &pubsubpb.Topic{Name: name})
	rig.Must(r.t, err)
	if r.server == nil {
		r.t.Cleanup(func() { _ = r.topics.DeleteTopic(r.ctx, &pubsubpb.DeleteTopicRequest{Topic: name}) })
	}
	return name
}

func (r *service) trySubscription(config *pubsubpb.Subscription) (*pubsubpb.Subscription, error) {
	config.Name = r.newName("subscriptions")
	if r.server == nil {
		r.t.Cleanup(func() {
			_ = r.subs.DeleteSubscription(r.ctx, &pubsubpb.DeleteSubscriptionRequest{Subscription: config.GetName()})
		})
	}
	return r.subs.CreateSubscription(r.ctx, config)
}

func (r *service) newSubscription(config *pubsubpb.Subscription) string {
	r.t.Helper()
	created, err := r.trySubscription(config)
	rig.Must(r.t, err)
	return created.GetName()
}

// newPair makes a topic with one ordered subscription.
func (r *service) newPair() (topic, subscription string) {
	r.t.Helper()
	topic = r.newTopic()
	return topic, r.newSubscription(&pubsubpb.Subscription{Topic: topic, EnableMessageOrdering: true})
}

func messages(key string, data ...string) []*pubsubpb.PubsubMessage {
	made := make([]*pubsubpb.PubsubMessage, len(data))
	for i, one := range data {
		made[i] = &pubsubpb.PubsubMessage{Data: []byte(one), OrderingKey: key}
	}
	return made
}

func (r *service) tryPublish(topic, key string, data ...string) error {
	_, err := r.topics.Publish(r.ctx, &pubsubpb.PublishRequest{Topic: topic, Messages: messages(key, data...)}, noRetry)
	return err
}

func (r *service) publish(topic, key string, data ...string) {
	r.t.Helper()
	rig.Must(r.t, r.tryPublish(topic, key, data...))
}

// pull pulls until it has count messages.
func (r *service) pull(subscription string, count int) (received []*pubsubpb.ReceivedMessage) {
	r.t.Helper()
	for len(received) < count {
		response, err := r.subs.Pull(r.ctx, &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: int32(count - len(received))})
		rig.Must(r.t, err)
		received = append(received, response.GetReceivedMessages()...)
	}
	return received
}

func (r *service) wantNothingToPull(subscription string) {
	r.t.Helper()
	//nolint:staticcheck // a waiting pull that is cancelled could take the next message with it
	request := &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: 10, ReturnImmediately: r.server != nil}
	response, err := r.subs.Pull(r.ctx, request)
	rig.Must(r.t, err)
	wantData(r.t, response.GetReceivedMessages())
}

func (r *service) ack(subscription string, received ...*pubsubpb.ReceivedMessage) {
	r.t.Helper()
	rig.Must(r.t, r.subs.Acknowledge(r.ctx, &pubsubpb.AcknowledgeRequest{Subscription: subscription, AckIds: ackIDsOf(received)}))
}

func (r *service) setDeadline(subscription string, seconds int32, received ...*pubsubpb.ReceivedMessage) {
	r.t.Helper()
	rig.Must(r.t, r.subs.ModifyAckDeadline(r.ctx, &pubsubpb.ModifyAckDeadlineRequest{
		Subscription: subscription, AckIds: ackIDsOf(received), AckDeadlineSeconds: seconds,
	}))
}

func (r *service) nack(subscription string, received ...*pubsubpb.ReceivedMessage) {
	r.t.Helper()
	r.setDeadline(subscription, 0, received...)
}

func dataOf(received []*pubsubpb.ReceivedMessage) (data []string) {
	for _, one := range received {
		data = append(data, string(one.GetMessage().GetData()))
	}
	return data
}

func ackIDsOf(received []*pubsubpb.ReceivedMessage) (ids []string) {
	for _, one := range received {
		ids = append(ids, one.GetAckId())
	}
	return ids
}

// testStream is a StreamingPull that is read in the background.
type testStream struct {
	service  *service
	rpc      pubsubpb.Subscriber_StreamingPullClient
	kill     context.CancelFunc
	received chan *pubsubpb.ReceivedMessage
	ended    chan error
}

func (r *service) openStream(first *pubsubpb.StreamingPullRequest) *testStream {
	r.t.Helper()
	ctx, cancel := context.WithCancel(r.ctx)
	r.t.Cleanup(cancel)
	rpc, err := r.subs.StreamingPull(ctx)
	rig.Must(r.t, err)
	first.StreamAckDeadlineSeconds = cmp.Or(first.GetStreamAckDeadlineSeconds(), 60)
	rig.Must(r.t, rpc.Send(first))
	s := &testStream{service: r, rpc: rpc, kill: cancel, received: make(chan *pubsubpb.ReceivedMessage, 1000), ended: make(chan error, 1)}
	go func() {
		for {
			response, err := rpc.Recv()
			if err != nil {
				s.ended <- err
				return
			}
			for _, one := range response.GetReceivedMessages() {
				select {
				case s.received <- one:
				case <-ctx.Done():
				}
			}
		}
	}()
	return s
}

func (s *testStream) take(count int) (received []*pubsubpb.ReceivedMessage) {
	s.service.t.Helper()
	for len(received) < count {
		select {
		case one := <-s.received:
			received = append(received, one)
		case err := <-s.ended:
			s.service.t.Fatalf("the stream ended after %d of %d messages: %v", len(received), count, err)
		}
	}
	return received
}

func (s *testStream) wantQuiet() {
	s.service.t.Helper()
	select {
	case one := <-s.received:
		s.service.t.Fatalf("received %.50q, want nothing", one.GetMessage().GetData())
	case err := <-s.ended:
		s.service.t.Fatalf("the stream ended: %v", err)
	case <-time.After(s.service.quietTime):
	}
}
