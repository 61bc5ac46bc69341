package config

import (
	"cmp"
	"net/url"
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
