package acl

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config"
)

// A Result accounts for every ACL: it is among the Sources of a binding, or it is unmapped.
type Result struct {
	// Bindings are additive, and sorted by resource and member.
	Bindings []Binding  `json:"bindings"`
	Unmapped []Unmapped `json:"unmapped"`
	// Mapped counts the distinct ACLs that are not unmapped.
	Mapped int `json:"-"`
	// Warnings tell of access that the bindings do not carry over, though no single ACL shows it.
	Warnings []string `json:"-"`
}

// A Binding gives a member a role on one topic or subscription, named in full.
type Binding struct {
	Resource string  `json:"resource"`
	Role     string  `json:"role"`
	Member   string  `json:"member"`
	Sources  []Entry `json:"-"`
}

// Unmapped is an ACL that gave no binding.
type Unmapped struct {
	Entry
	Reason string `json:"reason"`
}

// A trackedEntry is an entry with what has become of it so far.
type trackedEntry struct {
	Entry
	mapped bool
	// reason is the first that kept it from a binding.
	reason string
	// inConfig says that it covers a topic of the config, and topicReason why no binding may depend on that.
	inConfig    bool
	topicReason string
}

// An identity is a Google member with every Kafka principal that becomes it. It gets only what each of them has.
type identity struct {
	member     string
	principals []config.Principal
	// objection says why it gets nothing at all.
	objection string
}

// Translate returns the bindings that the ACLs justify for the config's principals, routes and consumers.
// The order and repetition of entries make no difference.
func Translate(cfg *config.Config, topics Topics, acls Set) Result {
	var tracked []*trackedEntry
	for _, entry := range slices.Compact(slices.SortedFunc(slices.Values(acls.Entries), compareEntries)) {
		tracked = append(tracked, &trackedEntry{Entry: entry})
	}
	t := translation{cfg: cfg, topics: topics, tracked: tracked, kafka: newAuthorizer(tracked), layout: newLayout(cfg, topics)}
	t.targets, t.identities = t.layout.targets(cfg, topics), identitiesOf(cfg.Principals)

	result := Result{Bindings: []Binding{}, Unmapped: []Unmapped{}}
	for _, target := range t.targets {
		for _, who := range t.identities {
			if sources := t.justify(target, who); sources != nil {
				result.Bindings = append(result.Bindings, Binding{target.resource, target.role, who.member, sources})
			}
		}
	}
	t.noteTopics()
	anyHost := anyHostByPrincipal(cfg.Principals)
	for _, entry := range tracked {
		if entry.mapped {
			result.Mapped++
		} else {
			result.Unmapped = append(result.Unmapped, Unmapped{entry.Entry, t.whyUnmapped(entry, anyHost)})
		}
	}
	result.Warnings = t.warnings(acls.NoAuthorizer, result.Bindings)
	return result
}

type translation struct {
	cfg        *config.Config
	topics     Topics
	tracked    []*trackedEntry
	kafka      *authorizer
	layout     layout
	targets    []*target
	identities []*identity
}

func identitiesOf(principals []config.Principal) []*identity {
	byMember := map[string]*identity{}
	for _, principal := range principals {
		key := strings.ToLower(principal.IAM) // Google ignores the case of an address
		if byMember[key] == nil {
			byMember[key] = &identity{member: principal.IAM}
		}
		who := byMember[key]
		who.principals = append(who.principals, principal)
		switch {
		case principal.Kafka == anonymous:
			who.objection = anonymous + " is whoever has not logged in, so " + who.member + " gets nothing for it"
		case principal.StandsForMany() && !principal.AllMembers:
			who.objection = who.member + " stands for many identities; set all_members: true on the principal to give them all its access"
		}
	}
	return slices.SortedFunc(maps.Values(byMember), func(a, b *identity) int { return cmp.Compare(a.member, b.member) })
}

// justify returns the entries that give an identity all that a target needs, or nil.
// Either way it notes the outcome on each entry that bears on the target.
func (t *translation) justify(target *target, who *identity) []Entry {
	var usable, denials []*trackedEntry
	var first missingRight
	for _, principal := range who.principals {
		for _, need := range target.needs {
			allows, denies := t.kafka.ask(principal.Kafka, need)
			if !principal.AnyHost {
				allows = slices.DeleteFunc(allows, func(entry *trackedEntry) bool { return entry.Host != Wildcard })
			}
			usable = append(usable, allows...)
			if len(allows) > 0 {
				denials = append(denials, denies...)
			}
			if first.principal == "" && (len(allows) == 0 || len(denies) > 0) {
				first = missingRight{principal.Kafka, need, denies}
			}
		}
	}
	if first.principal != "" || who.objection != "" || target.unknownNeeds != "" {
		for _, entry := range usable {
			if entry.reason == "" {
				entry.reason = first.describe(target, who)
			}
		}
		for _, entry := range denials {
			if entry.reason == "" {
				entry.reason = fmt.Sprintf("a topic or subscription has no deny rules; honoured by keeping %s off %s", who.member, target.resource)
			}
		}
		return nil
	}
	var sources []Entry
	for _, entry := range usable {
		entry.mapped, sources = true, append(sources, entry.Entry)
	}
	slices.SortFunc(sources, compareEntries)
	return slices.Compact(sources)
}

// A missingRight is a right that a principal lacks.
type missingRight struct {
	principal string
	need      right
	denies    []*trackedEntry
}

func (o missingRight) describe(target *target, who *identity) string {
	switch {
	case who.objection != "":
		return who.objection
	case o.principal == "":
		return fmt.Sprintf("nobody gets %s: %s", target.resource, target.unknownNeeds)
	}
	text := fmt.Sprintf("%s needs %s, which no ACL gives %s from every host", target.resource, o.need, o.principal)
	if len(o.denies) > 0 {
		text = fmt.Sprintf("%s needs %s, and %s is refused it by %s", target.resource, o.need, o.principal, o.denies[0].Entry)
	}
	if len(who.principals) > 1 {
		text += "; " + who.member + " stands for several principals and gets only what all of them have"
	}
	return text
}
