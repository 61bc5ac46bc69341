package topubsub

import (
	"time"

	"google.golang.org/grpc/mem"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/mapping"
)

const (
	minPublishTimeout = 10 * time.Second
	maxPublishTimeout = 80 * time.Second
)

// A destination is the Pub/Sub end of a link. The publisher's lock guards what changes.
type destination struct {
	env.Link
	publisher   *Publisher
	route       *route.Route
	encoder     *mapping.Encoder
	topicField  mem.Buffer
	deadLetters deadletter.Target
	// codec and gate are nil on a route without a schema.
	codec *schema.Codec
	gate  *schema.Gate

	// open says that the topic is not known to discard what it is given.
	open      bool
	whyClosed health.Problem
	// missed says that a publish has found no topic since the last look began.
	missed bool
	// nextLook is nil until watch has begun.
	nextLook               *time.Timer
	timeout                time.Duration
	breaker, decodeBreaker route.Breaker
	// lastAccepted is the number of the latest request that Pub/Sub took.
	lastAccepted uint64
}

func newDestination(p *Publisher, r *route.Route, l env.Link) *destination {
	codec := p.services.Schemas.Codec(l.Link)
	return &destination{
		Link: l, publisher: p, route: r, timeout: minPublishTimeout,
		encoder:       mapping.NewEncoder(l.Encoding()),
		topicField:    mem.SliceBuffer(rawproto.AppendBytes(nil, 1, []byte(l.PubSubTopic))),
		deadLetters:   route.DeadLetterTarget(l),
		breaker:       route.Breaker{Limit: l.Route.DeadLetter.Breaker},
		decodeBreaker: route.Breaker{Limit: l.Route.DeadLetter.Breaker},
		codec:         codec, gate: codec.Gate(p.services.RationedPubSub(r), l.PubSubTopic),
	}
}

// adaptTimeout adapts the timeout, so that a slow network is not made slower by repeats.
func (d *destination) adaptTimeout(elapsed time.Duration, timedOut bool) {
	if timedOut {
		d.timeout = min(max(d.timeout, 2*elapsed), maxPublishTimeout)
	} else if elapsed < d.timeout/16 {
		d.timeout = max(d.timeout-d.timeout/8, minPublishTimeout)
	}
}
