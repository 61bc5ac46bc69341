package config

import (
	"strings"
	"testing"
)

const (
	pushedRoute  = "name: in, direction: to-kafka, kafka: {topic: in}, pubsub: {topic: events, subscription: sub, delivery: push}"
	pushListener = "push: {listen: ':8080', url: 'https://ferry.example.com/in/', service_account: pusher@p.iam.gserviceaccount.com}"
)

func TestPushMistakes(t *testing.T) {
	listener := func(old, replacement string) string {
		return withRoutes(pushedRoute) + strings.Replace(pushListener, old, replacement, 1)
	}
	route := func(old, replacement string, others ...string) string {
		return withRoutes(append([]string{strings.Replace(pushedRoute, old, replacement, 1)}, others...)...) + pushListener
	}
	expectErrors(t, []mistake{
		{"no account", listener(", service_account: pusher@p.iam.gserviceaccount.com", ""), 5, "push.service_account", "no request without its token"},
		{"no listener", listener("listen: ':8080', ", ""), 5, "push.listen", "is missing"},
		{"the status page's port", listener(":8080", "127.0.0.1:9464"), 5, "push.listen", "a port of its own"},
		{"plain HTTP", listener("https:", "http:"), 5, "push.url", "not an HTTPS URL"},
		{"a query", listener("/in/", "/?token=1"), 5, "push.url", "not an HTTPS URL"},
		{"keys in the clear", listener("{", "{keys_url: 'http://keys.example.com', "), 5, "push.keys_url", "only on loopback"},
		{"half a certificate", listener("{", "{cert_file: tls.crt, "), 5, "push.key_file", "is missing"},
		{"exactly-once", route("push}", "push, exactly_once: true}"), 4, "routes[0].pubsub.exactly_once", "no exactly-once delivery by push"},
		{"unwrapped pull", route("push}", "pull, unwrapped: true}"), 4, "routes[0].pubsub.unwrapped", "only with delivery: push"},
		{"unwrapped both ways", strings.Replace(route("push}", "push, unwrapped: true}"), "to-kafka", "both", 1), 4, "routes[0].pubsub.unwrapped", "go round"},
		{"unwrapped behind another route", route("push}", "push, unwrapped: true}", strings.Replace(ordersRoute, "pubsub: {topic: orders", "pubsub: {topic: events", 1)),
			4, "routes[0].pubsub.unwrapped", `route "r"`},
	})
}

func TestPushEndpointAndAudience(t *testing.T) {
	cfg := parsed(t, withRoutes(strings.Replace(pushedRoute, "push}", "PUSH, unwrapped: true}", 1), ordersRoute)+pushListener)
	const want = "https://ferry.example.com/in/projects/p/subscriptions/a%2541+b"
	if got := cfg.Push.AudienceOf("projects/p/subscriptions/a%41+b"); got != want || !cfg.Routes[0].Pushed() || !cfg.Push.TrustsGoogle() {
		t.Errorf("got audience %s for %+v", got, cfg.Push)
	}
}

// Otherwise the bridge would give a library's message another ID than verify and the libraries do.
func TestOnlyAPushedRouteInheritsUnwrapped(t *testing.T) {
	for delivery, want := range map[string]bool{"push": true, "streaming": false, "pull": false} {
		cfg := parsed(t, withRoutes(strings.Replace(pushedRoute, "push}", delivery+"}", 1))+pushListener+"\ndefaults: {pubsub: {unwrapped: true}}")
		if got := cfg.Links(nil)[0].DecoderConfig("cluster").Unwrapped; got != want {
			t.Errorf("with delivery: %s, unwrapped is %v", delivery, got)
		}
	}
}
