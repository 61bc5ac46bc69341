package push

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
)

const (
	// requestOverhead is what a waiting request takes: its connection's buffers and goroutines.
	requestOverhead = 24 << 10
	// copies is how many times a body is in memory at worst: as read, parsed and encoded.
	copies = 3
)

// A Receiver takes the messages of one subscription.
type Receiver interface {
	// Unwrapped reports whether bodies are bare data.
	Unwrapped() bool
	// Admit makes room for a request. It returns nil if there is none.
	Admit(size int64) Ticket
	// Rejected tells why a request was turned away: a fault of its token, ErrNoKeys, ErrPath, ErrStray or ErrMalformed.
	Rejected(why error)
}

// A Ticket is one request's room.
type Ticket interface {
	// Grow reports whether there is room for so many more bytes.
	Grow(size int64) bool
	// Deliver blocks, and reports whether the message may be acked. The request left Pub/Sub no earlier than sent.
	Deliver(ctx context.Context, message []byte, sent time.Time) bool
	// Close gives back the room of a request that was not delivered.
	Close()
}

// ErrPath reports a request with a good token whose path names no subscription.
var ErrPath = errors.New("a push request came with a path that does not end in a subscription's full name")

var errNoRoom = errors.New("no room")

// subscriptionInPath allows any prefix, since a proxy may pass on, cut or change the path of push.url.
var subscriptionInPath = regexp.MustCompile(`projects/[^/]+/subscriptions/[^/]+$`)

// ServeHTTP answers 204 only for a message that is safe. Pub/Sub repeats it after any other answer.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conn := connectionOf(r.Context())
	conn.begin()
	status := s.handle(w, r)
	// A load balancer's connection stays, since it carries Pub/Sub's requests too.
	if !conn.end() {
		w.Header().Set("Connection", "close")
	}
	w.WriteHeader(status)
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) (status int) {
	sent := *s.pauses.caughtUp.Load()
	subscription := subscriptionInPath.FindString(r.URL.Path)
	receiver := s.Receiver(subscription)
	turn := func(status int, why error) int {
		if receiver != nil {
			receiver.Rejected(why)
		}
		return status
	}
	audience, err := s.gate.check(r.Header.Get("Authorization"))
	if err == nil && !audience.Contains(s.config.AudienceOf(subscription)) {
		err = errAudience
	}
	if err == nil {
		connectionOf(r.Context()).sawGoodToken()
	}
	switch {
	case subscription == "" && s.reportPath(audience):
		return http.StatusNotFound
	case errors.Is(err, ErrNoKeys):
		return turn(http.StatusServiceUnavailable, err)
	case err != nil:
		w.Header().Set("WWW-Authenticate", "Bearer")
		return turn(http.StatusUnauthorized, err)
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		return http.StatusMethodNotAllowed
	case receiver == nil:
		return http.StatusServiceUnavailable // its route is starting, stopping, or on other replicas
	}

	limit := int64(maxWrappedBytes)
	if receiver.Unwrapped() {
		limit = maxUnwrappedBytes
	}
	if r.ContentLength > limit {
		return http.StatusRequestEntityTooLarge
	}
	ticket := receiver.Admit(requestOverhead + copies*max(r.ContentLength, 0))
	if ticket == nil {
		return http.StatusTooManyRequests
	}
	defer ticket.Close()
	body, err := readBody(http.MaxBytesReader(w, r.Body, limit), r.ContentLength, ticket)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return http.StatusRequestEntityTooLarge
	} else if errors.Is(err, errNoRoom) {
		return http.StatusTooManyRequests
	} else if err != nil {
		return http.StatusRequestTimeout
	}
	message, err := parse(r.Header, body, subscription, receiver.Unwrapped())
	if err != nil {
		return turn(http.StatusBadRequest, err)
	}
	if !ticket.Deliver(r.Context(), message, sent) {
		return http.StatusServiceUnavailable
	}
	return http.StatusNoContent
}

// reportPath tells the receivers that a request may have been meant for, and reports whether there are any.
func (s *Server) reportPath(audience jwt.Audience) (told bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for subscription, receiver := range s.receivers {
		if audience.Contains(s.config.AudienceOf(subscription)) {
			receiver.Rejected(ErrPath)
			told = true
		}
	}
	return told
}

// readBody takes room step by step for a body whose length was not announced.
func readBody(from io.Reader, length int64, ticket Ticket) ([]byte, error) {
	if length >= 0 {
		body := make([]byte, length)
		_, err := io.ReadFull(from, body)
		return body, err
	}
	var body bytes.Buffer
	for step := int64(4 << 10); ticket.Grow(copies * step); step = int64(body.Len()) {
		// A body that breaks off gives io.ErrUnexpectedEOF.
		if _, err := io.CopyN(&body, from, step); errors.Is(err, io.EOF) {
			return body.Bytes(), nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, errNoRoom
}

func parse(header http.Header, body []byte, subscription string, unwrapped bool) (message []byte, err error) {
	var e envelope
	switch {
	case unwrapped:
		e, err = fromHeaders(header, body)
	case header.Get(metadataPrefix+"message-id") != "":
		err = fmt.Errorf("%w: it is unwrapped", ErrMalformed)
	default:
		e, err = unwrap(body)
	}
	if err != nil {
		return nil, err
	}
	return e.encode(subscription)
}
