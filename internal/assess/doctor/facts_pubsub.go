package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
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
	// These allow 4,500 of a project's 6,000 admin calls in any minute, package provision's included.
	callBurst, callsPerSecond = 1500, 50
	concurrency               = 16
)

type pubSubFacts struct {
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

// A pubSubClient keeps all calls within the admin quota.
type pubSubClient struct {
	grpc.ClientConnInterface
	pool    *pubsub.Pool
	budget  *rate.Limiter
	timeout time.Duration
}

func (c *pubSubClient) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if err := c.budget.Wait(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.pool.Invoke(ctx, method, request, reply, options...)
}

func connectPubSub(ctx context.Context, cfg *config.Config, options Options) (*pubSubClient, error) {
	pool, err := pubsub.Connect(cfg.PubSub)
	if err != nil {
		return nil, err
	}
	client := &pubSubClient{ClientConnInterface: pool, pool: pool, budget: rate.NewLimiter(callsPerSecond, callBurst), timeout: options.Timeout}
	// Any answer about a topic will do, also that there is none or that it is not ours to see.
	_, err = pubsubpb.NewPublisherClient(client).GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: cfg.PubSub.TopicName("topicferry-doctor", "")})
	if env.Explain(err) == nil && (status.Code(err) == codes.NotFound || status.Code(err) == codes.PermissionDenied) {
		err = nil
	}
	return client, err
}

// askEach asks about each resource. After an outage, the rest get its error without a call.
func askEach[T any](ctx context.Context, resources []string, ask func(context.Context, string) (T, error)) map[string]answer[T] {
	var mu sync.Mutex
	answers := map[string]answer[T]{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for _, resource := range resources {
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

func (f *facts) testPermissions(ctx context.Context, client *pubSubClient) {
	wanted := map[string][]string{}
	for _, right := range f.rights.PubSub {
		wanted[right.Resource] = append(wanted[right.Resource], right.Permission)
	}
	f.permissions = askEach(ctx, slices.Collect(maps.Keys(wanted)), func(ctx context.Context, resource string) ([]string, error) {
		reply, err := iampb.NewIAMPolicyClient(client).TestIamPermissions(ctx, &iampb.TestIamPermissionsRequest{Resource: resource, Permissions: wanted[resource]})
		return reply.GetPermissions(), err
	})
}

// findSubscribers completes what is known of which subscriptions and topics belong together.
func (f *facts) findSubscribers(ctx context.Context, client *pubSubClient) {
	f.readSourceTopics(ctx, client)
	doubtful := maps.Clone(f.actual.Topics)
	maps.DeleteFunc(doubtful, func(_ string, topic *pubsubpb.Topic) bool {
		return topic.GetMessageRetentionDuration().AsDuration() > 0
	})
	for _, sub := range f.actual.Subscriptions {
		if !sub.GetDetached() {
			delete(doubtful, sub.GetTopic())
		}
	}
	f.subscribed = askEach(ctx, slices.Collect(maps.Keys(doubtful)), func(ctx context.Context, topic string) (bool, error) {
		reply, err := pubsubpb.NewPublisherClient(client).ListTopicSubscriptions(ctx, &pubsubpb.ListTopicSubscriptionsRequest{Topic: topic, PageSize: 1})
		return len(reply.GetSubscriptions()) > 0, err
	})
}

func (f *facts) readSourceTopics(ctx context.Context, client *pubSubClient) {
	unread := map[string]bool{}
	for _, link := range f.linksThat(receives) {
		topic := f.actual.Subscriptions[link.Subscription].GetTopic()
		if topic != "" && topic != pubsub.DeletedTopic && (topic != link.PubSubTopic || f.actual.Topics[topic] == nil) {
			unread[topic] = true
		}
	}
	f.sourceTopics = askEach(ctx, slices.Collect(maps.Keys(unread)), func(ctx context.Context, topic string) (*pubsubpb.Topic, error) {
		return pubsubpb.NewPublisherClient(client).GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: topic})
	})
}

// readForwarding goes by the policies that subscriptions have, also those that the config knows nothing of.
func (f *facts) readForwarding(ctx context.Context, admin *provision.Admin) error {
	involved := &provision.Desired{}
	for _, sub := range f.desired.Subscriptions {
		have := f.actual.Subscriptions[sub.Name()]
		policy := cmp.Or(have.GetDeadLetterPolicy(), sub.Configured.GetDeadLetterPolicy())
		if have == nil || policy.GetDeadLetterTopic() == "" || sub.Purpose == provision.ForRoute {
			continue
		}
		involved.Subscriptions = append(involved.Subscriptions, sub)
		involved.Topics = append(involved.Topics, provision.Topic{Name: policy.GetDeadLetterTopic()})
		agent := f.agentOf(ctx, admin, sub.Name())
		for resource, role := range map[string]string{policy.GetDeadLetterTopic(): iam.Publisher, sub.Name(): iam.Subscriber} {
			agent.Resource, agent.Role = resource, role
			f.forwarding = append(f.forwarding, forwarding{agent, sub.Name(), have.GetDeadLetterPolicy() == nil})
			involved.Bindings = append(involved.Bindings, provision.Binding{Resource: resource})
		}
	}
	slices.SortStableFunc(f.forwarding, func(a, b forwarding) int { return cmp.Compare(a.Resource, b.Resource) })
	slices.SortFunc(involved.Bindings, func(a, b provision.Binding) int { return cmp.Compare(a.Resource, b.Resource) })
	slices.SortFunc(involved.Topics, func(a, b provision.Topic) int { return cmp.Compare(a.Name, b.Name) })
	involved.Topics = slices.Compact(involved.Topics)
	var err error
	f.policies, err = admin.Observe(ctx, provision.Cluster{}, involved)
	return err
}

// agentOf names the service agent of a subscription's project. AgentOf stays set if its number cannot be found.
func (f *facts) agentOf(ctx context.Context, admin *provision.Admin, subscription string) provision.Binding {
	project := pubsub.ProjectOf(subscription)
	for _, earlier := range f.forwarding {
		if pubsub.ProjectOf(earlier.subscription) == project {
			return earlier.Binding
		}
	}
	if project == f.cfg.PubSub.Project && f.cfg.PubSub.ProjectNumber != 0 {
		project = strconv.FormatInt(f.cfg.PubSub.ProjectNumber, 10)
	}
	if _, err := strconv.ParseUint(project, 10, 64); err == nil {
		return provision.Binding{Member: provision.ServiceAgent(project)}
	}
	unnamed := &provision.Desired{Bindings: []provision.Binding{{Member: provision.ServiceAgent("PROJECT_NUMBER"), AgentOf: project}}}
	admin.NameAgents(ctx, unnamed)
	return unnamed.Bindings[0]
}
