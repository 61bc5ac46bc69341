package pubsubd

import (
	"bytes"
	"context"
	"encoding/binary"
	"maps"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/iam/apiv1/iampb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const maxPolicyMembers = 1500

var (
	memberPattern = regexp.MustCompile(`^(allUsers|allAuthenticatedUsers|domain:[^@\s]+\.[^@\s]+|principal(Set)?://\S+|` +
		`(deleted:)?(user|group|serviceAccount):[^@\s]+@[^@\s]+\.[^@\s]+|serviceAccount:\S+\.svc\.id\.goog\[\S+/\S+\])$`)
	customRolePattern = regexp.MustCompile(`^(projects|organizations)/[^/]+/roles/[\w.]{3,64}$`)

	errStaleEtag = status.Error(codes.Aborted,
		"There were concurrent policy changes. Please retry the whole read-modify-write with exponential backoff.")
)

// policy is the IAM policy of a topic, a subscription, a schema or a project. The zero value is a fresh one.
type policy struct {
	members  map[string][]string // by role, sorted
	revision uint64
}

func (p *policy) etag() []byte {
	if p.revision == 0 {
		return []byte{0x00, 0x20, 0x01} // ACAB
	}
	return binary.BigEndian.AppendUint64(nil, p.revision)
}

func (p *policy) describe() *iampb.Policy {
	shown := &iampb.Policy{Etag: p.etag()}
	for _, role := range slices.Sorted(maps.Keys(p.members)) {
		shown.Version = 1
		shown.Bindings = append(shown.Bindings, &iampb.Binding{Role: role, Members: slices.Clone(p.members[role])})
	}
	return shown
}

// replace sets the whole policy of the named resource, or nothing.
func (p *policy) replace(resource string, bindings []*iampb.Binding) error {
	members, count := map[string][]string{}, 0
	for _, binding := range bindings {
		if err := checkBinding(resource, binding); err != nil {
			return err
		}
		if role := binding.GetRole(); len(binding.GetMembers()) > 0 {
			members[role] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(members[role], binding.GetMembers()))))
		}
		count += len(binding.GetMembers())
	}
	if count > maxPolicyMembers {
		return invalid("The number of members in the policy (%d) is larger than the maximum allowed size %d.", count, maxPolicyMembers)
	}
	p.members = members
	p.revision++
	return nil
}

func checkBinding(resource string, binding *iampb.Binding) error {
	role := binding.GetRole()
	_, predefined := rolePermissions[role]
	switch {
	case binding.GetCondition() != nil:
		return invalid("Conditions are not supported in the policy of this resource.")
	case !predefined && !customRolePattern.MatchString(role), role == rolePublisher && collectionOf(resource) == subscriptionCollection:
		return invalid("Role %s is not supported for this resource.", role)
	}
	for _, member := range binding.GetMembers() {
		if !memberPattern.MatchString(member) {
			return invalid("The member %s is of an unknown type. Please set a valid type prefix for the member.", member)
		}
	}
	return nil
}

// collectionOf returns the third part of a name, which a project's lacks.
func collectionOf(resource string) string {
	if parts := strings.SplitN(resource, "/", 4); len(parts) > 2 {
		return parts[2]
	}
	return ""
}

// resourcePolicy finds the policy of a topic, a subscription or a schema. The caller holds mu.
func (s *Server) resourcePolicy(resource string) (*policy, error) {
	switch collectionOf(resource) {
	case subscriptionCollection:
		sub, err := s.subscription(resource)
		if err != nil {
			return nil, err
		}
		return &sub.policy, nil
	case schemaCollection:
		name, _, _ := strings.Cut(resource, "@")
		found, err := s.schema(name)
		if err != nil {
			return nil, err
		}
		return &found.policy, nil
	case snapshotCollection:
		return nil, unsupported("IAM policies on snapshots")
	}
	t, err := s.topic(resource)
	if err != nil {
		return nil, err
	}
	return &t.policy, nil
}

// anyPolicy is resourcePolicy for projects too, whose policies the real service keeps in another API.
func (s *Server) anyPolicy(resource string) (*policy, error) {
	if !projectPattern.MatchString(resource) {
		return s.resourcePolicy(resource)
	}
	if s.projectPolicies[resource] == nil {
		s.projectPolicies[resource] = &policy{}
	}
	return s.projectPolicies[resource], nil
}

// Grant gives a member a role on a topic, a subscription, a schema or a project (projects/P), bypassing injected faults.
func (s *Server) Grant(resource, role, member string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, err := s.anyPolicy(resource)
	if err != nil {
		return err
	}
	return p.replace(resource, append(p.describe().GetBindings(), &iampb.Binding{Role: role, Members: []string{member}}))
}

// Revoke undoes Grant. An open stream lasts until it next acks or extends a lease.
func (s *Server) Revoke(resource, role, member string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, err := s.anyPolicy(resource)
	if err != nil {
		return err
	}
	bindings := p.describe().GetBindings()
	for _, binding := range bindings {
		if binding.GetRole() == role {
			binding.Members = slices.DeleteFunc(binding.Members, func(other string) bool { return other == member })
		}
	}
	return p.replace(resource, bindings)
}

// Members lists, sorted, who has a role in a resource's own policy. A missing resource has nobody.
func (s *Server) Members(resource, role string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, err := s.anyPolicy(resource)
	if err != nil {
		return nil
	}
	return slices.Clone(p.members[role])
}

func (s service) GetIamPolicy(_ context.Context, request *iampb.GetIamPolicyRequest) (*iampb.Policy, error) {
	if err := checkPolicyVersion(request.GetOptions().GetRequestedPolicyVersion()); err != nil {
		return nil, err
	}
	return withResource(&s.mu, s.resourcePolicy, request.GetResource(), func(p *policy) (*iampb.Policy, error) {
		return p.describe(), nil
	})
}

// SetIamPolicy without an etag overwrites blindly, as the real one does.
func (s service) SetIamPolicy(_ context.Context, request *iampb.SetIamPolicyRequest) (*iampb.Policy, error) {
	wanted := request.GetPolicy()
	if wanted == nil {
		return nil, invalid("The request has no policy.")
	}
	if err := checkPolicyVersion(wanted.GetVersion()); err != nil {
		return nil, err
	}
	return withResource(&s.mu, s.resourcePolicy, request.GetResource(), func(p *policy) (*iampb.Policy, error) {
		if len(wanted.GetEtag()) > 0 && !bytes.Equal(wanted.GetEtag(), p.etag()) {
			return nil, errStaleEtag
		}
		if err := p.replace(request.GetResource(), wanted.GetBindings()); err != nil {
			return nil, err
		}
		return p.describe(), nil
	})
}

func checkPolicyVersion(version int32) error {
	if version != 0 && version != 1 && version != 3 {
		return invalid("Invalid policy version: %d.", version)
	}
	return nil
}
