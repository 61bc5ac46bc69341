package pubsubd

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/topicferry/topicferry/internal/sandbox/issuer"
)

// PushPace is how hard a subscription pushes. A zero field has the value in parentheses.
type PushPace struct {
	// MinBackoff (100 ms) is how long a failure pauses the whole subscription. The pause
	// doubles up to MaxBackoff (60 s) until a request succeeds.
	MinBackoff, MaxBackoff time.Duration
	// MaxOutstanding (1,000) is how many requests a subscription has open at once.
	MaxOutstanding int
}

// pushSettings is what tests have set up between the service and push endpoints.
type pushSettings struct {
	backends map[string][]*url.URL // by the endpoint's host
	issuer   *issuer.Issuer
	pace     PushPace
}

// RoutePush puts backends behind the host of push endpoints, as a load balancer would: they take
// requests in turn, dead or alive. host is as the endpoint has it, such as ferry.example.com, and
// a backend is like http://127.0.0.1:8081, or https with any certificate. It replaces the host's
// earlier backends. A subscription whose endpoint has none pushes nothing, unless
// that endpoint is itself a loopback address with a port.
func (s *Server) RoutePush(host string, backends ...string) error {
	parsed := make([]*url.URL, len(backends))
	for i, backend := range backends {
		address, err := url.Parse(backend)
		if err != nil || !onLoopback(address) || (address.Scheme != "http" && address.Scheme != "https") {
			return fmt.Errorf("the sandbox pushes only to loopback addresses such as http://127.0.0.1:8081, not to %q", backend)
		}
		parsed[i] = address
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.push.backends[strings.ToLower(host)] = parsed
	return nil
}

// SetPushIssuer names who signs the tokens. Until then, a subscription that needs one pushes nothing.
func (s *Server) SetPushIssuer(signer *issuer.Issuer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.push.issuer = signer
}

// SetPushPace sets the pace of all push subscriptions.
func (s *Server) SetPushPace(pace PushPace) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.push.pace = PushPace{
		MinBackoff:     cmp.Or(pace.MinBackoff, 100*time.Millisecond),
		MaxBackoff:     cmp.Or(pace.MaxBackoff, time.Minute),
		MaxOutstanding: cmp.Or(pace.MaxOutstanding, 1000),
	}
}

// onLoopback accepts no name, since a name could resolve to anything.
func onLoopback(address *url.URL) bool {
	literal, err := netip.ParseAddrPort(address.Host)
	return err == nil && literal.Addr().IsLoopback()
}

// backendsOf returns where the requests to an endpoint go.
func (p *pushSettings) backendsOf(endpoint *url.URL) []*url.URL {
	backends, routed := p.backends[strings.ToLower(endpoint.Host)]
	if !routed && onLoopback(endpoint) {
		return []*url.URL{endpoint}
	}
	return backends
}
