package pubsubd

import (
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Methods of the data path, for Call and Deny. All others go by their RPC name too, such as "GetTopic".
const (
	MethodPublish           = "Publish"
	MethodPull              = "Pull"
	MethodStreamingPull     = "StreamingPull"
	MethodAcknowledge       = "Acknowledge"
	MethodModifyAckDeadline = "ModifyAckDeadline"
	// MethodPush is a request to a push endpoint. Failing it, or losing its reply, is a nack.
	MethodPush = "Push"
)

// Call is one request as a hook sees it. StreamingPull is seen when it opens. Acks and
// deadline changes sent on a stream are seen as Acknowledge and ModifyAckDeadline, and
// failing them ends the stream.
type Call struct {
	Method   string
	Resource string
	// Publish is a copy of the request if Method is Publish, and nil otherwise.
	Publish *pubsubpb.PublishRequest
}

// Fault is what a hook does to a call. The zero value lets it through.
type Fault struct {
	// Delay holds the call back. Like a request already on its way, it then takes
	// effect even if the caller has given up.
	Delay time.Duration
	// Until is like Delay, but lasts until the channel is closed.
	Until <-chan struct{}
	// Err fails the call, without effect. Make it with status.Error.
	Err error
	// Hang leaves the call without effect and unanswered until the caller gives up.
	Hang bool
	// LoseReply lets the call take effect first. It then fails as Err or Hang say,
	// or with Unavailable.
	LoseReply bool
}

var (
	errOutage    = status.Error(codes.Unavailable, "The service was unable to fulfill your request. Please try again.")
	errLostReply = status.Error(codes.Unavailable, "The connection ended before the reply.")
	errDenied    = status.Error(codes.PermissionDenied, "User not authorized to perform this action.")
)

type denial struct{ resource, method string }

// faultSettings is the faults that a call reads once, and then applies without a lock.
type faultSettings struct {
	oneWayLatency time.Duration
	hook          func(Call) Fault
	refuse        func(topic string, message *pubsubpb.PubsubMessage) bool
	failAck       func(call Call, ackID string) bool
}

type faults struct {
	mu       sync.RWMutex
	settings faultSettings
	outage   bool
	denials  map[denial]bool
}

func (f *faults) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
}

func (f *faults) current() faultSettings {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.settings
}

// SetLatency sets the round trip of every call: half passes before the call takes effect,
// half after. On a stream it delays each direction by half, without lowering throughput.
func (s *Server) SetLatency(roundTrip time.Duration) {
	s.faults.change(func() { s.faults.settings.oneWayLatency = roundTrip / 2 })
}

// SetHook shows every call to hook, which decides its fate; nil removes the hook.
// It runs on many goroutines at once, and may call the server's methods.
func (s *Server) SetHook(hook func(Call) Fault) {
	s.faults.change(func() { s.faults.settings.hook = hook })
}

// RefuseMessages fails, as a schema would, every publish request that holds a message for
// which refuse returns true; nil ends that. It runs on many goroutines at once.
func (s *Server) RefuseMessages(refuse func(topic string, message *pubsubpb.PubsubMessage) bool) {
	s.faults.change(func() { s.faults.settings.refuse = refuse })
}

// FailAckIDs gives a transient failure to each ack ID of an exactly-once subscription for which fail
// returns true, while the request's other IDs take effect; nil ends that. It runs on many goroutines at once.
func (s *Server) FailAckIDs(fail func(call Call, ackID string) bool) {
	s.faults.change(func() { s.faults.settings.failAck = fail })
}

// SetOutage starts or ends an outage, in which calls and open streams fail with Unavailable.
func (s *Server) SetOutage(down bool) {
	s.faults.change(func() { s.faults.outage = down })
	s.endRefusedConsumers()
}

// Deny answers PermissionDenied to a method on a resource, and ends the open streams that
// this covers. An empty resource or method stands for all.
func (s *Server) Deny(resource, method string) {
	s.faults.change(func() { s.faults.denials[denial{resource, method}] = true })
	s.endRefusedConsumers()
}

// Allow undoes the Deny that had the same arguments.
func (s *Server) Allow(resource, method string) {
	s.faults.change(func() { delete(s.faults.denials, denial{resource, method}) })
}

// SilenceStreams leaves a subscription's open streams open, and loses all that they send from now on. New ones work.
func (s *Server) SilenceStreams(subscription string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sub := s.subscriptions[subscription]; sub != nil {
		for consumer := range sub.consumers {
			consumer.silent.Store(true)
		}
	}
}

// ExpireLeases makes every lease of a subscription lapse now. An empty name stands for all.
func (s *Server) ExpireLeases(subscription string) {
	defer s.notifyObservers()
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	for name, sub := range s.subscriptions {
		if subscription == "" || subscription == name {
			for len(sub.deadlines) > 0 {
				sub.fail(sub.deadlines[0], now)
			}
			sub.wakeConsumers()
		}
	}
}

func (s *Server) endRefusedConsumers() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, sub := range s.subscriptions {
		for consumer := range sub.consumers {
			if err := s.faults.refusal(name, consumer.method); err != nil {
				consumer.end(err)
			}
		}
	}
}

// refusal returns the error that an outage or a denial gives this call, if any.
func (f *faults) refusal(resource, method string) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.outage {
		return errOutage
	}
	for _, d := range [...]denial{{resource, method}, {resource, ""}, {"", method}, {}} {
		if f.denials[d] {
			return errDenied
		}
	}
	return nil
}

func (f *faults) failingAckIDs(call Call, ackIDs []string) map[string]string {
	fail := f.current().failAck
	if fail == nil {
		return nil
	}
	failures := map[string]string{}
	for _, id := range ackIDs {
		if fail(call, id) {
			failures[id] = unavailableAck
		}
	}
	return failures
}
