package bridge

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

const deadLetterTimeout = 30 * time.Second

// A deadLetterUse is a Pub/Sub dead-letter topic, and what a route lets it do.
type deadLetterUse struct {
	topic            string
	acceptTransforms bool
}

// A deadLetterLook remembers when a dead-letter topic was last seen to keep its messages.
type deadLetterLook struct {
	// turn is taken for a look, so that a burst of letters makes only one.
	turn   chan struct{}
	passed atomic.Pointer[time.Time]
}

func (b *Bridge) writeDeadLetter(ctx context.Context, from link, letter deadletter.Letter) error {
	// The caller's context routes calls to its own resource.
	ctx, cancel := context.WithTimeout(metadata.NewOutgoingContext(ctx, nil), deadLetterTimeout)
	defer cancel()
	target := from.deadLetterTarget()
	if target.PubSubTopic == "" {
		return b.deadLetters.Write(ctx, target, letter)
	}
	use := deadLetterUse{target.PubSubTopic, from.Route.PubSub.AcceptTransforms}
	found, _ := b.inspections.deadLetterTopics.LoadOrStore(use, &deadLetterLook{turn: make(chan struct{}, 1)})
	look := found.(*deadLetterLook)
	if err := b.inspectDeadLetterTopic(ctx, use, look); err != nil {
		return err
	}
	err := b.deadLetters.Write(ctx, target, letter)
	if err != nil { // the topic may have gone, and come back bare
		look.passed.Store(nil)
	}
	return err
}

func (b *Bridge) inspectDeadLetterTopic(ctx context.Context, use deadLetterUse, look *deadLetterLook) error {
	select {
	case look.turn <- struct{}{}:
		defer func() { <-look.turn }()
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	if passed := look.passed.Load(); passed != nil && time.Since(*passed) < inspectInterval {
		return nil
	}
	_, err := b.inspect(ctx, use.topic, "", use.acceptTransforms)
	if err == nil {
		look.passed.Store(new(time.Now()))
	}
	return err
}

func deadLetterProblem(err error, target deadletter.Target, where, record string, why refusal) health.Problem {
	p := pubsubProblem(err, where, "write to "+target.PubSubTopic, "roles/pubsub.publisher")
	if target.KafkaTopic != "" {
		p = kafkaProblem(err, where, "write to "+target.KafkaTopic)
	} else if errors.Is(err, errTransformed) {
		p = transformProblem(target.PubSubTopic)
	}
	p.State, p.Where = health.Halted, where
	p.Cause = fmt.Sprintf("%s was refused (%s), and its dead letter failed: %s", record, why.reason, p.Cause)
	p.Cure = "Mend the dead-letter topic. " + p.Cure
	return p
}
