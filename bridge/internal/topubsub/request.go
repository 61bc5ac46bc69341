package topubsub

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

const publishMethod = "/google.pubsub.v1.Publisher/Publish"

// A request is one attempt at the first count records of a batch.
type request struct {
	partition *partition
	batch     *batch
	count     int
	bytes     int
	number    uint64
	// lastAccepted is what the destination's lastAccepted was when the request started.
	lastAccepted uint64
	deadline     *deadline
}

// A deadline ends the requests that a partition starts within a second. Giving each call its own
// costs a timer and a header that never repeats, which shows when every key is distinct.
type deadline struct {
	ctx     context.Context
	began   time.Time
	timeout time.Duration
}

var errTimedOut = status.Error(codes.DeadlineExceeded, "no reply in time")

func (p *partition) deadlineAt(now time.Time) *deadline {
	if p.deadline == nil || now.Sub(p.deadline.began) >= time.Second {
		ctx, cancel := context.WithCancelCause(p.ctx)
		p.deadline = &deadline{ctx: ctx, began: now, timeout: p.destination.timeout}
		time.AfterFunc(p.deadline.timeout+time.Second, func() { cancel(errTimedOut) })
	}
	return p.deadline
}

// track counts a request in (1) or out (-1).
func (r *request) track(sign int) {
	p := r.partition
	p.inFlight += sign
	p.unconfirmed += sign * r.count
	p.routeQueue.requests += sign
	p.routeQueue.inFlight.Records += sign * r.count
	p.routeQueue.inFlight.Bytes += sign * r.bytes
	p.publisher.inFlight += sign
}

func (p *Publisher) send(r request) {
	next := make(chan request, 1)
	for open := true; open; r, open = <-next {
		began := time.Now()
		err := r.attempt()

		p.mu.Lock()
		r.track(-1)
		r.partition.conclude(&r, err, began)
		r = request{} // an idle sender must not keep records alive
		if p.closed {
			close(next)
		} else {
			p.idle = append(p.idle, next)
			p.dispatch()
		}
		p.mu.Unlock()
	}
}

func (r *request) attempt() error {
	p, services := r.partition, r.partition.publisher.services
	if why := r.batch.deadLetterReason; why != nil {
		letter, err := p.letter(r.batch, *why)
		if err != nil {
			return err
		}
		return services.WriteDeadLetter(p.ctx, p.destination.Link, letter)
	}
	err := services.PubSub.Invoke(r.deadline.ctx, publishMethod, r.frame(), (*rawproto.Frame)(nil), p.membership.callOptions...)
	if err != nil && r.deadline.ctx.Err() != nil {
		return context.Cause(r.deadline.ctx)
	} else if err != nil {
		return r.explainRefusal(err)
	}
	return nil
}

func publishOptions(cfg config.PubSub, member lease) []grpc.CallOption {
	options := []grpc.CallOption{rawproto.Passthrough, grpc.PerRPCCredentials(leaseCheck{member})}
	if cfg.Compression == gzip.Name {
		options = append(options, grpc.UseCompressor(gzip.Name))
	}
	return options
}

// A leaseCheck poses as credentials because gRPC asks for those last: after any wait for
// a connection, during which the process may have been paused, and before each attempt.
type leaseCheck struct{ member lease }

func (c leaseCheck) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if !c.member.Leased(time.Now()) {
		return nil, status.Error(codes.Unavailable, "the group membership may have lapsed")
	}
	return nil, nil
}

func (leaseCheck) RequireTransportSecurity() bool { return false }

// frame gathers the request from where its messages lie. Neighbours in a slab go as one piece.
func (r *request) frame() *rawproto.Frame {
	pieces := append(make(mem.BufferSlice, 0, min(r.count, 64)+1), r.partition.destination.topicField)
	run := r.batch.entries[0].message
	for _, e := range r.batch.entries[1:r.count] {
		if cap(run)-len(run) >= len(e.message) && &run[:len(run)+1][len(run)] == &e.message[0] {
			run = run[:len(run)+len(e.message)]
		} else {
			pieces, run = append(pieces, mem.SliceBuffer(run)), e.message
		}
	}
	return &rawproto.Frame{Pieces: append(pieces, mem.SliceBuffer(run))}
}
