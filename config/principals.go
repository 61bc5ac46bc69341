package config

import (
	"regexp"
	"strings"
	"unicode"
)

// Principal ties a Kafka principal to a Google identity.
type Principal struct {
	// Kafka is a principal with its type, such as User:billing. It is required.
	Kafka string `mapstructure:"kafka"`
	// IAM is a member with its type, such as serviceAccount:billing@my-project.iam.gserviceaccount.com. It is required.
	IAM string `mapstructure:"iam"`
	// AnyHost lets an ALLOW that names a host count, although a binding works from anywhere.
	AnyHost bool `mapstructure:"any_host"`
	// AllMembers lets a member that stands for many identities (group:, domain: or principalSet:) get bindings.
	AllMembers bool `mapstructure:"all_members"`
}

// StandsForMany reports whether the IAM member stands for many identities, as a group or a domain does.
func (p Principal) StandsForMany() bool {
	kind, _, _ := strings.Cut(p.IAM, ":")
	return kind != "serviceAccount" && kind != "user" && kind != "principal"
}

var iamMember = regexp.MustCompile(`^((serviceAccount|user|group):[^@\s,]+@[^@\s,]+\.[^@\s,]+|domain:[^@\s,]+\.[^@\s,]+|` +
	`principal(Set)?://\S+|serviceAccount:\S+\.svc\.id\.goog\[\S+/\S+\])$`)

func (c *Config) checkPrincipals(top section) {
	listed := map[[2]string]bool{}
	for principal, at := range items(top, "principals", c.Principals) {
		principal.checkKafka(at)
		principal.checkIAM(at)
		pair := [2]string{principal.Kafka, strings.ToLower(principal.IAM)}
		if listed[pair] {
			at.warn("kafka", quote(principal.Kafka)+" is tied to this identity twice, and the stricter entry counts", "remove one")
		}
		listed[pair] = true
	}
}

// checkKafka refuses near misses: a name that Kafka would not match gets what User:* allows, and escapes its own DENY.
func (p Principal) checkKafka(at section) {
	switch kind, name, _ := strings.Cut(p.Kafka, ":"); {
	case kind == "" || name == "":
		at.fail("kafka", "needs a Kafka principal with its type", `write it as in "User:billing"`)
	case kind != "User" && strings.EqualFold(strings.TrimSpace(kind), "User"), name != strings.TrimSpace(name):
		at.fail("kafka", "Kafka compares principals letter for letter, and "+quote(p.Kafka)+" matches no user",
			"write "+quote("User:"+strings.TrimSpace(name)))
	case name == "*":
		at.fail("kafka", "must name one principal", "list each one; an ACL for User:* applies to all that are listed")
	case p.Kafka == "User:ANONYMOUS":
		at.warn("kafka", "User:ANONYMOUS is whoever has not logged in, so its identity gets no bindings", "give each client a principal of its own")
	}
}

func (p Principal) checkIAM(at section) {
	switch {
	case p.IAM == "allUsers" || p.IAM == "allAuthenticatedUsers":
		at.fail("iam", p.IAM+" is anyone on the internet", "name a service account or a user")
	case !iamMember.MatchString(p.IAM) || strings.ContainsFunc(p.IAM, unicode.IsControl):
		at.fail("iam", "needs an IAM member with its type", `write it as in "serviceAccount:billing@my-project.iam.gserviceaccount.com"`)
	case p.StandsForMany() && !p.AllMembers:
		at.warn("iam", quote(p.IAM)+" stands for many identities, so it gets no bindings",
			"name one identity, or set all_members: true to give all of them this principal's access")
	}
}
