package pubsubd

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/peer"
)

const maxTestedPermissions = 100

// ListenAs opens another loopback address, whose callers are all one IAM member and may do only what
// Grant or SetIamPolicy has given it. An emulator's clients send no credentials, so the port stands for them.
// Callers at Addr may do everything.
func (s *Server) ListenAs(member string) (address string, err error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return "", fmt.Errorf("listen as %s: %w", member, err)
	}
	address = listener.Addr().String()
	s.members.Store(address, member)
	s.serve(listener)
	return address, nil
}

// caller returns the member whose address a call came to. Calls to Addr have none, and nor have pushes.
func (s *Server) caller(ctx context.Context) (member string, restricted bool) {
	if from, ok := peer.FromContext(ctx); ok {
		if member, ok := s.members.Load(from.LocalAddr.String()); ok {
			return member.(string), true
		}
	}
	return "", false
}

// authorize refuses a call that its caller may not make. A missing resource is refused too, unless a project role covers it.
func (s *Server) authorize(ctx context.Context, call Call) error {
	if call.Method == "TestIamPermissions" {
		return nil
	}
	return s.require(ctx, call.Resource, permissionFor(call))
}

// authorizeSecondResource checks the second permission of a call that draws on another resource.
func (s *Server) authorizeSecondResource(ctx context.Context, request any) error {
	switch request := request.(type) {
	case *pubsubpb.Subscription:
		return s.require(ctx, request.GetTopic(), permissionAttach)
	case *pubsubpb.Topic:
		if bound := request.GetSchemaSettings().GetSchema(); bound != "" {
			return s.require(ctx, bound, "schemas.attach")
		}
	case *pubsubpb.UpdateTopicRequest:
		return s.authorizeSecondResource(ctx, request.GetTopic())
	case *pubsubpb.CreateSnapshotRequest:
		return s.require(ctx, request.GetSubscription(), "subscriptions.consume")
	case *pubsubpb.SeekRequest:
		if request.GetSnapshot() != "" {
			return s.require(ctx, request.GetSnapshot(), "snapshots.seek")
		}
	}
	return nil
}

func (s *Server) require(ctx context.Context, resource, permission string) error {
	member, restricted := s.caller(ctx)
	if !restricted {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if own, err := s.resourcePolicy(resource); err == nil && own.permits(member, permission) {
		return nil
	}
	project, _, _ := strings.Cut(strings.TrimPrefix(resource, "projects/"), "/")
	if inherited := s.projectPolicies["projects/"+project]; inherited != nil && inherited.permits(member, permission) {
		return nil
	}
	return errDenied
}

// permits reports whether a role gives the member a permission. Membership of groups is not modelled.
func (p *policy) permits(member, permission string) bool {
	covers := func(bound string) bool {
		return bound == member || bound == "allUsers" || bound == "allAuthenticatedUsers"
	}
	for role, members := range p.members {
		if slices.Contains(rolePermissions[role], permission) && slices.ContainsFunc(members, covers) {
			return true
		}
	}
	return false
}

func (s service) TestIamPermissions(ctx context.Context, request *iampb.TestIamPermissionsRequest) (*iampb.TestIamPermissionsResponse, error) {
	resource := request.GetResource()
	if len(request.GetPermissions()) > maxTestedPermissions {
		return nil, invalid("At most %d permissions can be tested at once.", maxTestedPermissions)
	}
	s.mu.Lock()
	_, err := s.resourcePolicy(resource)
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	response := &iampb.TestIamPermissionsResponse{}
	for _, full := range request.GetPermissions() {
		permission, ours := strings.CutPrefix(full, permissionPrefix)
		if !ours || !slices.Contains(administering, permission) || !strings.HasPrefix(permission, collectionOf(resource)+".") {
			return nil, invalid("Permission %s is not valid for this resource.", full)
		}
		if s.require(ctx, resource, permission) == nil {
			response.Permissions = append(response.Permissions, full)
		}
	}
	return response, nil
}
