package provision

import (
	"cmp"
	"slices"
	"strconv"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/mapping/iam"
)

// ServiceAgent returns the IAM member as which Pub/Sub acts for a project's subscriptions.
func ServiceAgent(projectNumber string) string {
	return "serviceAccount:service-" + projectNumber + "@gcp-sa-pubsub.iam.gserviceaccount.com"
}

// AgentBinding returns a binding with only its member set: the service agent of a subscription's project.
func AgentBinding(cfg config.PubSub, subscription string) Binding {
	project := pubsub.ProjectOf(subscription)
	if project == cfg.Project && cfg.ProjectNumber != 0 {
		project = strconv.FormatInt(cfg.ProjectNumber, 10)
	}
	if _, err := strconv.ParseUint(project, 10, 64); err == nil { // a full name may also hold the number instead of the ID
		return Binding{Member: ServiceAgent(project)}
	}
	return Binding{Member: ServiceAgent("PROJECT_NUMBER"), AgentOf: project}
}

// addGrants adds what Pub/Sub needs to serve a subscription's settings. Those that wait for a cutover count,
// so that the cutover needs no right to change IAM and does not wait for a grant to spread.
func (d *Desired) addGrants(sub *pubsubpb.Subscription, agent Binding) {
	toAgent := func(kind Kind, resource, role string) Binding {
		return Binding{Kind: kind, Resource: resource, Role: role, Member: agent.Member, AgentOf: agent.AgentOf}
	}
	actAs := func(account string) {
		if account != "" {
			d.Outside = append(d.Outside, toAgent(KindServiceAccount, account, iam.TokenCreator))
		}
	}
	toWriter := func(account string, kind Kind, resource, role string) {
		binding := toAgent(kind, resource, role)
		if account != "" {
			binding.Member, binding.AgentOf = "serviceAccount:"+account, ""
		}
		d.Outside = append(d.Outside, binding)
		actAs(account)
	}

	if policy := sub.GetDeadLetterPolicy(); policy != nil {
		d.Bindings = append(d.Bindings,
			toAgent(KindTopic, policy.GetDeadLetterTopic(), iam.Publisher),
			toAgent(KindSubscription, sub.GetName(), iam.Subscriber))
	}
	actAs(sub.GetPushConfig().GetOidcToken().GetServiceAccountEmail())
	if table := sub.GetBigqueryConfig(); table != nil {
		toWriter(table.GetServiceAccountEmail(), KindTable, table.GetTable(), iam.TableEditor)
	}
	if files := sub.GetCloudStorageConfig(); files != nil {
		toWriter(files.GetServiceAccountEmail(), KindBucket, files.GetBucket(), iam.ObjectCreator)
		toWriter(files.GetServiceAccountEmail(), KindBucket, files.GetBucket(), iam.BucketReader)
	}
}

// nameAgent fills in a project's number.
func (d *Desired) nameAgent(project string, number int64) {
	for _, bindings := range [][]Binding{d.Bindings, d.Outside} {
		for i := range bindings {
			if bindings[i].AgentOf == project {
				bindings[i].Member, bindings[i].AgentOf = ServiceAgent(strconv.FormatInt(number, 10)), ""
			}
		}
	}
	d.sortBindings()
}

// sortBindings also drops repeats.
func (d *Desired) sortBindings() {
	for _, bindings := range []*[]Binding{&d.Bindings, &d.Outside} {
		slices.SortFunc(*bindings, func(a, b Binding) int {
			return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Role, b.Role), cmp.Compare(a.Member, b.Member), cmp.Compare(a.AgentOf, b.AgentOf))
		})
		*bindings = slices.Compact(*bindings)
	}
}

// UnnamedAgents lists, sorted, the projects whose number one of the bindings lacks.
func UnnamedAgents(bindings ...[]Binding) []string {
	unnamed := lists.Filter(slices.Concat(bindings...), func(binding Binding) bool { return binding.AgentOf != "" })
	return distinct(lists.Map(unnamed, func(binding Binding) string { return binding.AgentOf }))
}
