package assess

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/provision/aclreader"
	"github.com/topicferry/topicferry/mapping/acl"
)

// A Principal has ACLs that allow it some of the topics, and no Google identity yet.
// The counts leave DENY entries aside: package acl decides what is granted.
type Principal struct {
	Kafka  string `json:"kafka"`
	Reads  int    `json:"reads"`
	Writes int    `json:"writes"`
}

func (r *Report) readPrincipals(ctx context.Context, cluster *sample.Cluster, topics []string, mapped []config.Principal) {
	acls, err := aclreader.Cluster(ctx, cluster.Client)
	switch {
	case err != nil:
		r.caveat("Could not tell which principals need a Google identity (%s).", kafka.Why(err))
	case acls.NoAuthorizer:
		r.caveat("Kafka has no authorizer, so there are no principals to carry over. Pub/Sub allows nobody until you grant it.")
	default:
		r.listPrincipals(acls.Entries, topics, mapped)
	}
	if !acls.NoAuthorizer {
		r.caveat("Kafka lists only the topics and groups that this identity may describe.")
	}
}

func (r *Report) listPrincipals(entries []acl.Entry, topics []string, mapped []config.Principal) {
	allowed := map[string][]acl.Entry{}
	for _, entry := range entries {
		if entry.Permission == acl.Allow && entry.ResourceType == acl.Topic {
			allowed[entry.Principal] = append(allowed[entry.Principal], entry)
		}
	}
	for _, known := range mapped {
		delete(allowed, known.Kafka)
	}
	for _, name := range slices.Sorted(maps.Keys(allowed)) {
		count := func(operation acl.Operation) int {
			return lists.Count(topics, func(topic string) bool {
				return slices.ContainsFunc(allowed[name], func(entry acl.Entry) bool { return covers(entry, operation, topic) })
			})
		}
		switch principal := (Principal{Kafka: name, Reads: count(acl.Read), Writes: count(acl.Write)}); {
		case principal.Reads+principal.Writes == 0:
		case name == "User:*" || name == "User:ANONYMOUS":
			r.caveat("ACLs allow %s some of these topics. Whoever relies on that has no name here, and must be added under principals.", name)
		default:
			r.Principals = append(r.Principals, principal)
		}
	}
}

func covers(entry acl.Entry, operation acl.Operation, topic string) bool {
	if entry.Operation != operation && entry.Operation != acl.All {
		return false
	}
	if entry.Pattern == acl.Prefixed {
		return strings.HasPrefix(topic, entry.Name)
	}
	return entry.Name == topic || entry.Name == acl.Wildcard
}
