package pubsubd

import (
	"fmt"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/status"
)

const maxListedViolations = 1000

func (s *Server) noteViolation(call Call, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.violationCount++
	if len(s.violations) < maxListedViolations {
		s.violations = append(s.violations, fmt.Sprintf("%s %s: %s", call.Method, call.Resource, status.Convert(err).Message()))
	}
}

// Violations describes the first 1,000 requests that broke one of the service's limits or rules.
// Injected faults and throttling are not violations.
func (s *Server) Violations() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.violations)
}

// ViolationCount returns the number of all violations.
func (s *Server) ViolationCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.violationCount
}

// TopicStats counts what has happened to a topic since it was created.
type TopicStats struct {
	Requests  int // Publish calls received, whatever became of them
	Throttled int // of those, refused for an ordering key's rate
	Messages  int // messages accepted
	Discarded int // of those, lost for want of a subscription or retention
	Retained  int // messages that the topic's own retention holds now
}

// TopicStats returns a topic's counts, or zeros if there is no such topic.
func (s *Server) TopicStats(topic string) TopicStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.topics[topic]
	if t == nil {
		return TopicStats{}
	}
	stats := t.stats
	stats.Retained = len(t.retained)
	return stats
}

// Backlog returns how many messages a subscription may still deliver, those out on lease
// included. It is -1 if there is no such subscription, so that a typo never looks drained.
func (s *Server) Backlog(name string) int {
	return s.measure(name, func(sub *subscription) int { return sub.backlog.entries.Len() })
}

// Outstanding returns how many leases a subscription has out, or -1 if there is no such subscription.
func (s *Server) Outstanding(name string) int {
	return s.measure(name, func(sub *subscription) int { return len(sub.leases) })
}

// OpenStreams returns a subscription's open StreamingPull streams, or -1 if there is no such subscription.
func (s *Server) OpenStreams(name string) int {
	return s.measure(name, func(sub *subscription) (streams int) {
		for consumer := range sub.consumers {
			if consumer.method == MethodStreamingPull {
				streams++
			}
		}
		return streams
	})
}

func (s *Server) measure(name string, read func(*subscription) int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sub := s.subscriptions[name]; sub != nil {
		return read(sub)
	}
	return -1
}

type observer func(topic string, message *pubsubpb.PubsubMessage)

type observation struct {
	topic    string
	messages []*message
}

// Observe shows see every message that a topic accepts from now on: one at a time, in
// arrival order, with its ID and publish time, and before the publisher has its reply.
// That includes messages which the topic then discards. All observers get the same copy.
// see may inspect the server and switch faults, but must not call Publish, ExpireLeases,
// AdvanceClock, Close or stop.
func (s *Server) Observe(see func(topic string, message *pubsubpb.PubsubMessage)) (stop func()) {
	added := new(observer(see)) // a pointer, since functions cannot be compared
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observers = append(s.observers, added)
	return func() {
		s.observing.Lock()
		defer s.observing.Unlock()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.observers = slices.DeleteFunc(s.observers, func(o *observer) bool { return o == added })
	}
}

// notifyObservers hands over what has been stored. The caller does not hold mu.
func (s *Server) notifyObservers() {
	s.observing.Lock()
	defer s.observing.Unlock()
	s.mu.Lock()
	observers, observations := s.observers, s.unobserved
	s.unobserved = nil
	s.mu.Unlock()
	for _, observed := range observations {
		for _, stored := range observed.messages {
			decoded := stored.decode()
			for _, see := range observers {
				(*see)(observed.topic, decoded)
			}
		}
	}
}
