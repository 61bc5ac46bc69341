package pubsubd

import (
	"cmp"
	"context"
	"path"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// interceptUnary leads every unary call but Publish through the gate.
func (s *Server) interceptUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	call := Call{Method: path.Base(info.FullMethod), Resource: resourceOf(request)}
	var reply any
	err := s.roundTrip(ctx, call, s.faults.current().hook, func() (err error) {
		err = cmp.Or(s.chargeAdminQuota(call.Method), s.authorizeSecondResource(ctx, request), s.checkPropagated(call.Method, referencesOf(request)...))
		if err != nil {
			return err
		}
		reply, err = handler(ctx, request)
		if err == nil {
			s.noteMade(call.Method, reply)
		}
		return s.noteIfInvalid(call, err)
	})
	return reply, err
}

func resourceOf(request any) string {
	switch request := request.(type) {
	case *pubsubpb.UpdateTopicRequest:
		return request.GetTopic().GetName()
	case *pubsubpb.UpdateSubscriptionRequest:
		return request.GetSubscription().GetName()
	case *pubsubpb.UpdateSnapshotRequest:
		return request.GetSnapshot().GetName()
	case interface{ GetParent() string }:
		return request.GetParent()
	case interface{ GetName() string }:
		return request.GetName()
	case interface{ GetSubscription() string }:
		return request.GetSubscription()
	case interface{ GetSnapshot() string }:
		return request.GetSnapshot()
	case interface{ GetTopic() string }:
		return request.GetTopic()
	case interface{ GetResource() string }:
		return request.GetResource()
	case interface{ GetProject() string }:
		return request.GetProject()
	}
	return ""
}

// roundTrip calls gate, and waits for half of the simulated latency before it and half after it.
func (s *Server) roundTrip(ctx context.Context, call Call, hook func(Call) Fault, apply func() error) error {
	oneWay := s.faults.current().oneWayLatency
	if !pause(oneWay, s.closing) {
		return errOutage
	}
	err := s.gate(ctx, call, hook, apply)
	pause(oneWay, ctx.Done())
	return err
}

// gate runs apply unless an injected fault or a missing permission stops the call. Every call passes here.
func (s *Server) gate(ctx context.Context, call Call, hook func(Call) Fault, apply func() error) error {
	var fault Fault
	if hook != nil {
		fault = hook(call)
	}
	if !pause(fault.Delay, s.closing) {
		return errOutage
	}
	if fault.Until != nil {
		select {
		case <-fault.Until:
		case <-s.closing:
			return errOutage
		}
	}
	if fault.LoseReply || (fault.Err == nil && !fault.Hang) {
		err := cmp.Or(s.faults.refusal(call.Resource, call.Method), s.authorize(ctx, call))
		if err == nil && !strings.HasPrefix(call.Method, "Create") {
			err = s.checkPropagated(call.Method, call.Resource)
		}
		if err == nil {
			err = apply()
		}
		if !fault.LoseReply {
			return err
		}
	}
	if fault.Hang {
		<-ctx.Done()
		return endOf(ctx)
	}
	return cmp.Or(fault.Err, errLostReply)
}

// noteIfInvalid logs err as a violation if it says that the client broke a rule, and returns it.
func (s *Server) noteIfInvalid(call Call, err error) error {
	if status.Code(err) == codes.InvalidArgument && !isLateAck(err) {
		s.noteViolation(call, err)
	}
	return err
}

// pause waits, and reports false if it was interrupted.
func pause(duration time.Duration, interrupt <-chan struct{}) bool {
	if duration <= 0 {
		return true
	}
	select {
	case <-time.After(duration):
		return true
	case <-interrupt:
		return false
	}
}

// endOf returns, as a status, why ctx has ended.
func endOf(ctx context.Context) error {
	cause := context.Cause(ctx)
	if _, isStatus := status.FromError(cause); isStatus {
		return cause
	}
	return status.FromContextError(cause).Err()
}
