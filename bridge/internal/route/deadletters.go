package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/mapping/iam"
)

const deadLetterTimeout = 30 * time.Second

// A deadLetterUse is a Pub/Sub dead-letter topic, and what a route lets it do.
type deadLetterUse struct {
	topic            string
	acceptTransforms bool
}

// A deadLetterCheck remembers when a dead-letter topic was last seen to keep its messages.
type deadLetterCheck struct {
	// turn is a lock that a caller can give up on. It makes a burst of letters look at the topic only once.
	turn   chan struct{}
	passed atomic.Pointer[time.Time]
}

// WriteDeadLetter returns nil once the link's dead-letter topic holds the letter.
// It refuses a Pub/Sub topic that would confirm the letter and then discard it.
func (s *Services) WriteDeadLetter(ctx context.Context, from env.Link, letter deadletter.Letter) error {
	// The caller's context routes calls to its own resource.
	ctx, cancel := context.WithTimeout(metadata.NewOutgoingContext(ctx, nil), deadLetterTimeout)
	defer cancel()
	target := DeadLetterTarget(from)
	if target.PubSubTopic == "" {
		return s.DeadLetters.Write(ctx, target, letter)
	}
	use := deadLetterUse{target.PubSubTopic, from.Route.PubSub.AcceptTransforms}
	found, _ := s.deadLetterTopics.LoadOrStore(use, &deadLetterCheck{turn: make(chan struct{}, 1)})
	look := found.(*deadLetterCheck)
	if err := s.inspectDeadLetterTopic(ctx, use, look); err != nil {
		return err
	}
	err := s.DeadLetters.Write(ctx, target, letter)
	if err != nil { // the topic may have gone, and come back bare
		look.passed.Store(nil)
		return err
	}
	s.noteLetter(from, &letter)
	return nil
}

func (s *Services) inspectDeadLetterTopic(ctx context.Context, use deadLetterUse, look *deadLetterCheck) error {
	select {
	case look.turn <- struct{}{}:
		defer func() { <-look.turn }()
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	if passed := look.passed.Load(); passed != nil && time.Since(*passed) < inspectInterval {
		return nil
	}
	err := s.NewLook(nil, Afresh).CheckTopic(ctx, use.topic, "", use.acceptTransforms)
	if err == nil {
		look.passed.Store(new(time.Now()))
	}
	return err
}

// DeadLetterProblem describes a refused record whose dead letter failed too.
func DeadLetterProblem(err error, target deadletter.Target, where, record string, why Refusal) health.Problem {
	p := PubSubProblem(err, target.PubSubTopic, "write to "+target.PubSubTopic, iam.Publisher)
	if target.KafkaTopic != "" {
		p = KafkaProblem(err, where, "write to "+target.KafkaTopic)
	} else if errors.Is(err, pubsub.ErrTransformed) {
		p = TransformProblem(target.PubSubTopic)
	}
	// Where names the source, to which a cure's "the topic" would seem to point. An outage is no topic's fault.
	if p.Cure != "" && !strings.HasPrefix(p.Cure, kafka.OutageCure) && !strings.HasPrefix(p.Cure, pubsub.OutageCure) {
		p.Cure = "For the dead-letter topic " + cmp.Or(target.KafkaTopic, target.PubSubTopic) + ": " + p.Cure
	}
	p.State, p.Where = health.Halted, where
	p.Cause = fmt.Sprintf("%s was refused (%s), and its dead letter failed: %s", record, why.Reason, p.Cause)
	return p
}

// DeadLetterTarget is zero for a link without a dead-letter topic.
func DeadLetterTarget(l env.Link) deadletter.Target {
	return deadletter.Target{KafkaTopic: l.DeadLetterKafkaTopic, PubSubTopic: l.DeadLetterPubSubTopic}
}
