package doctor

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"sync"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/mapping/iam"
)

const (
	// callBurst allows 4,500 calls in any minute, package provision's included.
	callBurst   = 1500
	concurrency = 16
)

type pubSubFacts struct {
	// pubSub keeps all calls within the admin quota.
	pubSub grpc.ClientConnInterface
	// permissions are those that the caller has, of the ones that run needs, by resource.
	permissions map[string]answer[[]string]
	// subscribed is asked only of the topics that have no retention and no subscription that the config names.
	subscribed map[string]answer[bool]
	// sourceTopics are those that the subscriptions of routes to Kafka belong to, unless the config has them read anyway.
	sourceTopics map[string]answer[*pubsubpb.Topic]
	forwarding   []forwarding
	// policies has the dead-letter topics and the policies that forwarding depends on.
	policies *provision.Actual
}

type answer[T any] struct {
	value T
	err   error
}

// forwarding is a grant that one subscription's dead-letter policy needs.
type forwarding struct {
	provision.Binding
	subscription string
	// waits says that the policy is switched on only at cutover.
	waits bool
}

// probePubSub takes any answer about a topic for a sign of life, also that there is none or that it is not ours to see.
func probePubSub(ctx context.Context, cfg config.PubSub, client grpc.ClientConnInterface) error {
	_, err := pubsubpb.NewPublisherClient(client).GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: cfg.TopicName("topicferry-doctor", "")})
	if env.Explain(err) == nil && (status.Code(err) == codes.NotFound || status.Code(err) == codes.PermissionDenied) {
		return nil
	}
	return err
}

// askEach asks about each resource. After an outage, the rest get its error without a call.
func askEach[T any](ctx context.Context, resources iter.Seq[string], ask func(context.Context, string) (T, error)) map[string]answer[T] {
	var mu sync.Mutex
	answers := map[string]answer[T]{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for resource := range resources {
		group.Go(func() error {
			value, err := ask(ctx, resource)
			if err != nil && ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			mu.Lock()
			defer mu.Unlock()
			answers[resource] = answer[T]{value, err}
			if code := status.Code(err); code == codes.DeadlineExceeded || code == codes.ResourceExhausted {
				return err
			}
			return nil
		})
	}
	_ = group.Wait() // it is among the answers
	return answers
}

func (f *facts) testPermissions(ctx context.Context) {
	wanted, isProject := map[string][]string{}, map[string]bool{}
	for _, right := range f.rights.PubSub {
		wanted[right.Resource], isProject[right.Resource] = append(wanted[right.Resource], right.Permission), right.OnProject()
	}
	f.permissions = askEach(ctx, maps.Keys(wanted), func(ctx context.Context, resource string) ([]string, error) {
		if isProject[resource] { // Pub/Sub tests no rights on a project, so use this one.
			if _, err := pubsubpb.NewPublisherClient(f.pubSub).ListTopics(ctx, &pubsubpb.ListTopicsRequest{Project: resource, PageSize: 1}); err != nil {
				return nil, err
			}
			return wanted[resource], nil
		}
		reply, err := iampb.NewIAMPolicyClient(f.pubSub).TestIamPermissions(ctx, &iampb.TestIamPermissionsRequest{Resource: resource, Permissions: wanted[resource]})
		return reply.GetPermissions(), err
	})
}

// findSubscribers asks whether the topics that seem to keep nothing have a subscription that the config does not name.
func (f *facts) findSubscribers(ctx context.Context) {
	doubtful := maps.Clone(f.actual.Topics)
	maps.DeleteFunc(doubtful, func(_ string, topic *pubsubpb.Topic) bool {
		return topic.GetMessageRetentionDuration().AsDuration() > 0
	})
	for _, sub := range f.actual.Subscriptions {
		if !sub.GetDetached() {
			delete(doubtful, sub.GetTopic())
		}
	}
	f.subscribed = askEach(ctx, maps.Keys(doubtful), func(ctx context.Context, topic string) (bool, error) {
		reply, err := pubsubpb.NewPublisherClient(f.pubSub).ListTopicSubscriptions(ctx, &pubsubpb.ListTopicSubscriptionsRequest{Topic: topic, PageSize: 1})
		return len(reply.GetSubscriptions()) > 0, err
	})
}

func (f *facts) readSourceTopics(ctx context.Context) {
	unread := map[string]bool{}
	for _, link := range f.linksThat(receives) {
		topic := f.actual.Subscriptions[link.Subscription].GetTopic()
		if topic != "" && topic != pubsub.DeletedTopic && (topic != link.PubSubTopic || f.actual.Topics[topic] == nil) {
			unread[topic] = true
		}
	}
	f.sourceTopics = askEach(ctx, maps.Keys(unread), func(ctx context.Context, topic string) (*pubsubpb.Topic, error) {
		return pubsubpb.NewPublisherClient(f.pubSub).GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: topic})
	})
}

// readForwarding goes by the policies that subscriptions have, also those that the config knows nothing of.
func (f *facts) readForwarding(ctx context.Context, admin *provision.Admin) error {
	involved, agents := &provision.Desired{}, map[string]*provision.Desired{}
	for _, sub := range f.desired.Subscriptions {
		have := f.actual.Subscriptions[sub.Name()]
		policy := cmp.Or(have.GetDeadLetterPolicy(), sub.Configured.GetDeadLetterPolicy())
		if have == nil || policy.GetDeadLetterTopic() == "" || sub.Purpose == provision.ForRoute {
			continue
		}
		involved.Subscriptions = append(involved.Subscriptions, sub)
		involved.Topics = append(involved.Topics, provision.Topic{Name: policy.GetDeadLetterTopic()})
		project := pubsub.ProjectOf(sub.Name())
		if agents[project] == nil {
			agents[project] = &provision.Desired{Bindings: []provision.Binding{provision.AgentBinding(f.cfg.PubSub, sub.Name())}}
			admin.NameAgents(ctx, agents[project])
		}
		agent := agents[project].Bindings[0]
		for resource, role := range map[string]string{policy.GetDeadLetterTopic(): iam.Publisher, sub.Name(): iam.Subscriber} {
			agent.Resource, agent.Role = resource, role
			f.forwarding = append(f.forwarding, forwarding{agent, sub.Name(), have.GetDeadLetterPolicy() == nil})
			involved.Bindings = append(involved.Bindings, provision.Binding{Resource: resource})
		}
	}
	slices.SortStableFunc(f.forwarding, func(a, b forwarding) int { return cmp.Compare(a.Resource, b.Resource) })
	var err error
	f.policies, err = admin.Observe(ctx, provision.Cluster{}, involved)
	return err
}
