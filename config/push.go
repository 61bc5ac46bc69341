package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

const googleKeysURL = "https://www.googleapis.com/oauth2/v3/certs"

// Delivery is how a subscription's messages reach the bridge.
type Delivery string

// The kinds of delivery.
const (
	Streaming Delivery = "streaming"
	Pull      Delivery = "pull"
	Push      Delivery = "push"
)

// PushListener is where Pub/Sub pushes to. It is opened only if a route asks for push, and no request passes without a token.
type PushListener struct {
	// Listen is host:port, apart from http.listen, and is required for push. An empty host means every interface.
	// See docs/reference/routes.md#push.
	Listen string `mapstructure:"listen"`
	// URL is the HTTPS address at which Pub/Sub reaches the listener.
	// A subscription's endpoint is this, a slash and its full name.
	URL string `mapstructure:"url"`
	// ServiceAccount is the email address that every request's token must bear.
	ServiceAccount string `mapstructure:"service_account"`
	// Audience is what every token must be made out to. Left out, it is the subscription's endpoint.
	Audience string `mapstructure:"audience"`
	// KeysURL serves the keys that sign the tokens. It must be HTTPS, or on loopback.
	KeysURL string `mapstructure:"keys_url"`
	// CertFile is a PEM certificate chain that makes the listener speak HTTPS. Without it, a proxy in front must.
	CertFile string `mapstructure:"cert_file"`
	// KeyFile is the certificate's private key. Both files are read again within a minute of a change.
	KeyFile string `mapstructure:"key_file"`
}

// Endpoint is the address to which a subscription, given by its full name, pushes.
func (p PushListener) Endpoint(subscription string) string {
	return strings.TrimSuffix(p.URL, "/") + (&url.URL{Path: "/" + subscription}).EscapedPath()
}

// AudienceOf is the audience of a subscription's tokens.
func (p PushListener) AudienceOf(subscription string) string {
	return cmp.Or(p.Audience, p.Endpoint(subscription))
}

// TrustsGoogle reports whether tokens are checked against Google's own keys.
func (p PushListener) TrustsGoogle() bool { return p.KeysURL == googleKeysURL }

func (c *Config) checkDeliveries(top section) {
	pushed := false
	for route, at := range items(top, "routes", c.Routes) {
		pushed = pushed || route.Pushed()
		c.checkDelivery(route, at)
	}
	c.Push.checkListener(top.in("push"), pushed)
	if pushed && c.Push.Listen == c.HTTP.Listen && !strings.HasSuffix(c.Push.Listen, ":0") {
		top.fail("push.listen", "is also http.listen", "give push a port of its own, so that exposing it does not expose the status page")
	}
}

func (c *Config) checkDelivery(r *Route, at section) {
	switch {
	case r.Direction == ToPubSub:
		at.warnIfWritten("on a to-pubsub route", "set direction: both",
			"pubsub.delivery", "pubsub.unwrapped", "pubsub.exactly_once")
	case r.Pushed() && r.PubSub.ExactlyOnce:
		at.fail("pubsub.exactly_once", "Pub/Sub has no exactly-once delivery by push", "remove it, or set delivery: streaming")
	case !r.Pushed() && r.PubSub.Unwrapped && at.writes("pubsub.unwrapped") && !at.failed("pubsub.delivery"):
		at.fail("pubsub.unwrapped", "applies only with delivery: push", "remove it, or set delivery: push")
	case r.Unwrapped():
		if feeder := slices.IndexFunc(c.Routes, func(other Route) bool { return c.mayFeed(&other, r) }); feeder >= 0 {
			at.fail("pubsub.unwrapped", fmt.Sprintf("route %s may publish to this subscription's topic, and HTTP headers cannot carry its attributes intact",
				quote(c.Routes[feeder].Name)), "remove it, or records could be altered or go round for ever; if the topics differ, name this route's pubsub.topic")
		}
	}
}

// mayFeed reports whether one route may publish to the topic that another reads.
// It says yes if a pattern or a missing name leaves that open.
func (c *Config) mayFeed(feeder, reader *Route) bool {
	if !feeder.Publishes() {
		return false
	}
	topics := func(r *Route) (names []string, known bool) {
		known = r.PubSub.Topic != "" && (r.Kafka.TopicPattern == "" || !isTemplate(r.PubSub.Topic))
		kafkaTopics := r.namedTopics()
		if len(kafkaTopics) == 0 {
			kafkaTopics = []string{""}
		}
		for _, topic := range kafkaTopics {
			names = append(names, c.PubSub.TopicName(r.PubSub.Topic, topic))
		}
		return names, known
	}
	written, knowsWritten := topics(feeder)
	read, knowsRead := topics(reader)
	return !knowsWritten || !knowsRead || slices.ContainsFunc(read, func(name string) bool { return slices.Contains(written, name) })
}

func (p *PushListener) checkListener(at section, needed bool) {
	p.KeysURL = cmp.Or(p.KeysURL, googleKeysURL)
	missing := func(key, value, cure string) bool {
		if value == "" && needed {
			at.fail(key, "is missing, and a route has delivery: push", cure)
		}
		return value == ""
	}
	const listenCure = `write host:port, or ":8080" for every interface`
	if _, _, ok := splitAddress(p.Listen); !missing("listen", p.Listen, listenCure) && !ok {
		at.fail("listen", "is not one host and port", listenCure)
	}
	const urlCure = "write the address at which Pub/Sub reaches the listener, as in https://ferry.example.com"
	if !missing("url", p.URL, urlCure) && (!isTokenURL(p.URL) || !strings.HasPrefix(p.URL, "https://") || strings.ContainsAny(p.URL, "?#")) {
		at.fail("url", "is not an HTTPS URL without a user or a query", urlCure)
	}
	missing("service_account", p.ServiceAccount, "name the account that Pub/Sub pushes as; the endpoint accepts no request without its token")
	checkServiceAccount(at, p.ServiceAccount)
	if keys, _ := url.Parse(p.KeysURL); !isTokenURL(p.KeysURL) || keys.Scheme != "https" && !isLoopback(keys.Hostname()) {
		at.fail("keys_url", "is not an HTTPS URL", "remove it to trust Google's keys; plain HTTP is allowed only on loopback")
	}
	switch {
	case p.CertFile != "" && p.KeyFile == "":
		at.fail("key_file", "is missing", "name the private key of cert_file")
	case p.CertFile == "" && p.KeyFile != "":
		at.fail("cert_file", "is missing", "name the certificate of key_file")
	}
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
