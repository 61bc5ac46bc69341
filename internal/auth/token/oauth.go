package token

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem"
)

// OAuth returns a cache of a client's access tokens, from OAuth's client credentials grant. The authorities vouch for
// the token endpoint, and nil means the system's. section is where the config has the client, for a cure to name.
func OAuth(section string, client config.OAuthClient, secret string, authorities *x509.CertPool) *Cache[string] {
	grant := &clientcredentials.Config{
		ClientID: client.ClientID, ClientSecret: secret, TokenURL: client.TokenURL, Scopes: strings.Fields(client.Scope),
	}
	if client.Audience != "" {
		grant.EndpointParams = url.Values{"audience": {client.Audience}}
	}
	web := &http.Client{
		Transport: &http.Transport{
			Proxy:             http.ProxyFromEnvironment,
			TLSClientConfig:   &tls.Config{RootCAs: authorities},
			DisableKeepAlives: true,
		},
		// A redirect could carry the secret to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Cache[string]{fetch: func(ctx context.Context) (string, time.Time, error) {
		issued, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, web))
		if err != nil {
			return "", time.Time{}, explainOAuth(err, grant, section)
		}
		if claimed := readClaims(issued.AccessToken).Expiry; issued.Expiry.IsZero() && claimed != 0 {
			return issued.AccessToken, time.Unix(claimed, 0), nil
		}
		return issued.AccessToken, issued.Expiry, nil
	}}
}

// explainOAuth drops the reply's body, in which some servers repeat the request.
func explainOAuth(err error, grant *clientcredentials.Config, section string) error {
	if reply, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := reply.Response.StatusCode
		if !refusesRequest(status) && status != http.StatusOK {
			return fmt.Errorf("the OAuth token endpoint %s answers HTTP %d", grant.TokenURL, status)
		}
		reason := OneLine(fmt.Sprintf("HTTP %d %s", status, strings.ReplaceAll(reply.ErrorCode, grant.ClientSecret, "")))
		return problem.New(problem.Misconfigured,
			"The OAuth token endpoint %s refused client %q (%s).", grant.TokenURL, grant.ClientID, reason).
			WithCure("Check the token URL, client ID, client secret and scope.")
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return problem.New(problem.Misconfigured,
			"The certificate of the OAuth token endpoint %s is not trusted (%v).", grant.TokenURL, untrusted.Err).
			WithCure("Check the URL's host name, and set %s.ca_file to the CA that signed the certificate.", section)
	}
	if _, unreachable := errors.AsType[*url.Error](err); !unreachable && !strings.Contains(err.Error(), "cannot fetch token") {
		return problem.New(problem.Misconfigured, "The reply of %s holds no access token.", grant.TokenURL).
			WithCure("Set the token URL to the identity provider's token endpoint.")
	}
	return fmt.Errorf("fetching an OAuth token: %w", err)
}

type claims struct {
	Expiry int64  `json:"exp"`
	Email  string `json:"email"`
}

// readClaims does not verify: the token came straight from its issuer. An opaque token has no claims.
func readClaims(jwt string) claims {
	var read claims
	if parts := strings.Split(jwt, "."); len(parts) == 3 {
		if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err == nil && json.Unmarshal(payload, &read) == nil {
			return read
		}
	}
	return claims{}
}
