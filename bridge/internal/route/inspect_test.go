package route

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// checkAll looks at topics at once, as the links of a bridge do.
func checkAll(ctx context.Context, s *Services, occasion Occasion, topics ...string) map[string]error {
	var mu sync.Mutex
	var looking sync.WaitGroup
	found := map[string]error{}
	for _, topic := range topics {
		look := s.NewLook(nil, occasion)
		looking.Go(func() {
			err := look.CheckTopic(ctx, sandbox.TopicName(topic), sandbox.SubscriptionName(topic+"-own"), false)
			mu.Lock()
			defer mu.Unlock()
			found[topic] = err
		})
	}
	looking.Wait()
	return found
}

func numberedTopics(prefix string, count int) (topics []string) {
	for i := range count {
		topics = append(topics, fmt.Sprint(prefix, i))
	}
	return topics
}

func TestAListingGivesTheVerdictsThatSingleCallsDo(t *testing.T) {
	r := rig.New(t)
	elsewhere := func(kind, id string) string { return "projects/other/" + kind + "/" + id }
	retain := func(topic *pubsubpb.Topic) { topic.MessageRetentionDuration = durationpb.New(time.Hour) }
	kinds := map[string]struct {
		make func(topic string)
		want error
	}{
		"retains":        {func(topic string) { r.PubSubTopic(topic, retain) }, nil},
		"read":           {func(topic string) { r.PubSubTopic(topic); r.Subscription(topic, topic) }, nil},
		"read-elsewhere": {func(topic string) { r.PubSubTopic(topic); r.Subscription(elsewhere("subscriptions", topic), topic) }, nil},
		"bare":           {func(topic string) { r.PubSubTopic(topic) }, pubsub.ErrKeepsNothing},
		"echoes":         {func(topic string) { r.PubSubTopic(topic); r.Subscription(topic+"-own", topic) }, pubsub.ErrOnlyEchoes},
		"namesake": {func(topic string) {
			r.PubSubTopic(topic)
			r.PubSubTopic(elsewhere("topics", topic))
			r.Subscription(topic, elsewhere("topics", topic))
		}, pubsub.ErrKeepsNothing},
		"anew": {func(topic string) {
			r.PubSubTopic(topic)
			r.Subscription(topic, topic)
			_, err := r.Topics.DeleteTopic(t.Context(), &pubsubpb.DeleteTopicRequest{Topic: sandbox.TopicName(topic)})
			rig.Must(t, err)
			r.PubSubTopic(topic)
		}, pubsub.ErrKeepsNothing},
		"transformed": {func(topic string) {
			r.PubSubTopic(topic, retain)
			rig.Must(t, r.PubSub.SetTransforms(sandbox.TopicName(topic), pubsubd.Transform(true)))
		}, pubsub.ErrTransformed},
	}
	// There are more of each kind than can be asked for singly.
	topics := numberedTopics("missing.", 2*fewResources+5)
	for name, kind := range kinds {
		for _, topic := range numberedTopics(name+".", 2*fewResources+5) {
			kind.make(topic)
			topics = append(topics, topic)
		}
	}
	for topic, err := range checkAll(t.Context(), &Services{PubSub: r.Conn, Log: zap.NewNop()}, First, topics...) {
		name, _, _ := strings.Cut(topic, ".")
		if name == "missing" && status.Code(err) != codes.NotFound || name != "missing" && !errors.Is(err, kinds[name].want) {
			t.Errorf("%s: %v", topic, err)
		}
	}
	if calls := r.PubSub.AdminStats().Answered; calls >= len(topics) {
		t.Errorf("%d calls for %d topics", calls, len(topics))
	}
}

// A fakeProject answers without a socket, so that time can be faked. Its topics have retention.
type fakeProject struct {
	grpc.ClientConnInterface
	mu sync.Mutex
	// listed are in a listing, and existing are found singly.
	listed, existing []string
	listErr          error
	listings         int
	singles          []string
}

func (p *fakeProject) Invoke(_ context.Context, _ string, request, reply any, _ ...grpc.CallOption) error {
	time.Sleep(time.Millisecond)
	p.mu.Lock()
	defer p.mu.Unlock()
	retention := durationpb.New(time.Hour)
	if page, ok := reply.(*pubsubpb.ListTopicsResponse); ok {
		p.listings++
		for _, topic := range p.listed {
			page.Topics = append(page.Topics, &pubsubpb.Topic{Name: sandbox.TopicName(topic), MessageRetentionDuration: retention})
		}
		return p.listErr
	}
	asked := pubsub.ShortName(request.(*pubsubpb.GetTopicRequest).GetTopic())
	p.singles = append(p.singles, asked)
	for _, topic := range p.existing {
		if topic == asked {
			reply.(*pubsubpb.Topic).MessageRetentionDuration = retention
			return nil
		}
	}
	return status.Error(codes.NotFound, "no such topic")
}

func countFailed(found map[string]error) (failed int) {
	for _, err := range found {
		if err != nil {
			failed++
		}
	}
	return failed
}

func TestAListingIsNotTrustedForWhatHasVanishedOrMayBeNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topics := numberedTopics("t", 200)
		project := &fakeProject{listed: topics, existing: topics}
		s := &Services{PubSub: project, Log: zap.NewNop()}
		rig.Equal(t, "failed at first", countFailed(checkAll(t.Context(), s, First, topics...)), 0)
		rig.Equal(t, "listings", project.listings, 1)
		project.listed = nil
		rig.Equal(t, "failed with a gap in the listing", countFailed(checkAll(t.Context(), s, Again, topics...)), 0)
		project.listed, project.existing = topics, nil
		rig.Equal(t, "failed afresh with an outdated listing", countFailed(checkAll(t.Context(), s, Afresh, topics...)), len(topics))
	})
}

func TestHeldTopicsLeaveMostOfTheQuota(t *testing.T) {
	for name, test := range map[string]struct {
		listErr  error
		most     int
		warnings int
	}{
		"listed":       {nil, 150, 0},
		"not listable": {status.Error(codes.PermissionDenied, "no"), 650, 1},
		"never listed": {status.Error(codes.Internal, "no"), 650, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			core, logs := observer.New(zap.WarnLevel)
			project := &fakeProject{listErr: test.listErr}
			s := &Services{PubSub: project, Log: zap.New(core)}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			for _, topic := range numberedTopics("t", 150) {
				go func() {
					for ; ctx.Err() == nil; time.Sleep(time.Second) {
						_ = s.NewLook(nil, Again).CheckTopic(ctx, sandbox.TopicName(topic), "", false)
					}
				}()
			}
			calls := func() int {
				time.Sleep(time.Minute)
				project.mu.Lock()
				defer project.mu.Unlock()
				return project.listings + len(project.singles)
			}
			if before, after := calls(), calls(); after-before > test.most || after == before || logs.Len() != test.warnings {
				t.Errorf("%s: %d calls in the second minute, and %d warnings", name, after-before, logs.Len())
			}
			cancel()
			time.Sleep(time.Minute)
		})
	}
}

type lagging struct{}

func (lagging) AddProgress(p *Progress) { p.Lag++ }

func TestTurnsGoToStartsThenToRoutesWithRecordsAndLastToWarnings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topics := numberedTopics("t", rationBurst+100)
		project := &fakeProject{existing: topics, listErr: status.Error(codes.PermissionDenied, "no")}
		s := &Services{PubSub: project, Log: zap.NewNop()}
		checkAll(t.Context(), s, Again, topics[:rationBurst]...)
		idle, busy := New(&config.Route{}, config.ToPubSub, s.Log), New(&config.Route{}, config.ToPubSub, s.Log)
		busy.Register(lagging{})
		var looking sync.WaitGroup
		looking.Go(func() { checkAll(t.Context(), s, Again, topics[rationBurst:]...) })
		for _, asker := range []struct {
			topic string
			look  Look
		}{
			{"warning", s.NewLook(busy, Again).ForWarnings()}, {"idle", s.NewLook(idle, Again)}, {"busy", s.NewLook(busy, Again)}, {"start", s.NewLook(idle, First)},
		} {
			synctest.Wait()
			looking.Go(func() { _, _ = asker.look.Topic(t.Context(), sandbox.TopicName(asker.topic)) })
		}
		looking.Wait()
		var order []string
		for _, topic := range project.singles {
			if topic[0] != 't' {
				order = append(order, topic)
			}
		}
		rig.Equal(t, "the order", strings.Join(order, " "), "start busy idle warning")
	})
}

// A letter gives up its place when its time runs out, so at the end of a long queue it would never get a turn.
func TestADeadLetterDoesNotQueueBehindThousandsOfLooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Services{PubSub: &fakeProject{existing: []string{"letters"}}, Log: zap.NewNop()}
		busy := New(&config.Route{}, config.ToPubSub, s.Log)
		busy.Register(lagging{})
		ctx, cancel := context.WithTimeout(t.Context(), deadLetterTimeout)
		for range 2000 {
			go s.NewLook(busy, Again).AwaitTurn(ctx)
		}
		time.Sleep(time.Second)
		rig.Must(t, s.inspectDeadLetterTopic(ctx, deadLetterUse{topic: sandbox.TopicName("letters")}, &deadLetterCheck{turn: make(chan struct{}, 1)}))
		cancel()
		time.Sleep(time.Second)
	})
}
