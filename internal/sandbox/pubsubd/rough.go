package pubsubd

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

// What Options.Rough starts with.
const (
	RoughCreationDelay = 300 * time.Millisecond
	RoughExpiryError   = 2 * time.Second
)

// roughness is how far the server departs from a prompt and exact one. The server's mu guards it.
type roughness struct {
	creationDelay         time.Duration
	leastError, mostError time.Duration
	holdsKeys             bool
	// made has the time at which a client made a resource, until the creation delay is over.
	made map[string]time.Time
}

// SnapshotStats counts the snapshots that were ever taken.
type SnapshotStats struct {
	Taken int
	// BilledBytes is the sum of their backlogs. Google charges a week's storage for each, once.
	BilledBytes int64
}

// SetCreationDelay makes a resource that a client has just made answer NotFound for so long, by the server's clock.
// Calls that only read or set its settings find it after half of that, so they do not show that it is ready for use.
func (s *Server) SetCreationDelay(delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rough.creationDelay = delay
}

// SetExpiryError puts the expiry time that each later snapshot shows off by a random amount in a range.
func (s *Server) SetExpiryError(least, most time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rough.leastError, s.rough.mostError = least, most
}

// HoldKeys lets a stream have only one publish request of an ordering key at a time, as on Google's emulator.
func (s *Server) HoldKeys() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rough.holdsKeys = true
}

// SnapshotStats returns the counts so far.
func (s *Server) SnapshotStats() SnapshotStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshotStats
}

func (r *roughness) expiryError() time.Duration {
	return r.leastError + rand.N(r.mostError-r.leastError+1)
}

// noteMade starts the creation delay of what a call has made, if anything.
func (s *Server) noteMade(method string, reply any) {
	made, named := reply.(interface{ GetName() string })
	if !named || !strings.HasPrefix(method, "Create") {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rough.creationDelay > 0 {
		s.rough.made[made.GetName()] = s.now()
	}
}

// checkPropagated answers NotFound if one of the resources is too new for a method.
func (s *Server) checkPropagated(method string, names ...string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.rough.made) == 0 {
		return nil
	}
	delay := s.rough.creationDelay
	if !slices.Contains([]string{MethodPublish, MethodPull, MethodStreamingPull, "Seek", "CreateSnapshot", "CreateSubscription"}, method) {
		delay /= 2
	}
	for _, name := range names {
		made, found := s.rough.made[name]
		if age := s.now().Sub(made); found && age < delay {
			return notFound(name)
		} else if age >= s.rough.creationDelay {
			delete(s.rough.made, name)
		}
	}
	return nil
}

// referencesOf lists the resources that a request needs besides its own.
func referencesOf(request any) []string {
	switch request := request.(type) {
	case *pubsubpb.Topic:
		return []string{request.GetSchemaSettings().GetSchema()}
	case *pubsubpb.UpdateTopicRequest:
		return referencesOf(request.GetTopic())
	case *pubsubpb.Subscription:
		return []string{request.GetTopic(), request.GetDeadLetterPolicy().GetDeadLetterTopic()}
	case *pubsubpb.UpdateSubscriptionRequest:
		return referencesOf(request.GetSubscription())
	case *pubsubpb.CreateSnapshotRequest:
		return []string{request.GetSubscription()}
	case *pubsubpb.SeekRequest:
		return []string{request.GetSnapshot()}
	}
	return nil
}
