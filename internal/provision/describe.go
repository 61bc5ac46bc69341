package provision

import (
	"context"
	"slices"

	"cloud.google.com/go/iam/apiv1/iampb"
)

// Describe reads some topics and subscriptions, each with its IAM policy. A name that it neither finds nor calls
// unreadable does not exist. After a failure, all that it has not read is unreadable.
func (a *Admin) Describe(ctx context.Context, topics, subscriptions []string) *Actual {
	actual := &Actual{Unreadable: map[string]error{}, Policies: map[string]*iampb.Policy{}, UnreadablePolicies: map[string]error{}}
	names := slices.Concat(topics, subscriptions)
	var err error
	actual.Topics, err = readCollection(ctx, topics, a.listTopics, a.getTopic, actual.Unreadable)
	if err == nil {
		actual.Subscriptions, err = readCollection(ctx, subscriptions, a.listSubscriptions, a.getSubscription, actual.Unreadable)
	}
	for _, name := range names {
		if err != nil && actual.Topics[name] == nil && actual.Subscriptions[name] == nil {
			actual.Unreadable[name] = err
		}
	}
	if err == nil {
		err = readEach(ctx, names, a.policy, actual.Policies, actual.UnreadablePolicies)
	}
	for _, name := range names {
		if err != nil && actual.Policies[name] == nil {
			actual.UnreadablePolicies[name] = err
		}
	}
	return actual
}

// ReadBindings is the part of Survey that adds to a cluster what its ACLs justify.
func (a *Admin) ReadBindings(ctx context.Context, cluster *Cluster) error {
	if len(a.env.Config.Principals) == 0 {
		return nil
	}
	return a.translateACLs(ctx, cluster)
}

// Lacking returns the bindings that a resource's policy is not known to give outright.
func (a *Actual) Lacking(resource string, wanted []Binding) []Binding {
	return lacking(a.Policies[resource], slices.DeleteFunc(slices.Clone(wanted), func(b Binding) bool { return b.Resource != resource }))
}
