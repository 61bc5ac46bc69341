package schema

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/auth/token"
	"github.com/topicferry/topicferry/internal/problem"
)

// maxRegistryAnswer bounds the body of one answer.
const maxRegistryAnswer = 16 << 20

// newHTTPClient returns a client for a schema registry. It reads the credentials and does not connect.
func newHTTPClient(cfg config.SchemaRegistry, log *zap.Logger) (*http.Client, error) {
	first, firstTLS, err := cfg.WithProperties(os.ReadFile)
	if err != nil {
		return nil, err
	}
	access, err := auth.Watch(log, func(read auth.ReadFile) (registryAccess, error) {
		now, settings, err := cfg.WithProperties(read)
		if err != nil {
			return registryAccess{}, err
		}
		// A properties file that is cut short at a line's end still parses, and must not weaken the connection.
		if now.Auth != first.Auth || auth.ShapeOf(config.Security{TLS: settings}) != auth.ShapeOf(config.Security{TLS: firstTLS}) {
			return registryAccess{}, errors.New(cfg.PropertiesFile + " now asks for another kind of connection, which takes a restart")
		}
		return loadRegistryAccess(now, settings, read)
	})
	if err != nil {
		return nil, err
	}
	transport := &registryTransport{access: access}
	if first.Auth == config.RegistryGoogle {
		if auth.Emulated() && cfg.Google.CredentialsFile == "" {
			return nil, &problem.Problem{
				Kind:  problem.Misconfigured,
				Cause: "The schema registry needs Google credentials, and with " + auth.EmulatorVariable + " set none are looked for.",
				Cure:  "Unset the variable, or name the credentials in schema_registry.google.credentials_file.",
			}
		}
		transport.google, err = token.GoogleHeaders(auth.GoogleIdentity(cfg.Google))
		if err != nil {
			return nil, err
		}
	}
	// A redirect would take the login to wherever it points.
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, nil
}

// registryAccess is one version of the files that schema_registry names.
type registryAccess struct {
	tls    auth.TLS
	header http.Header
	// tokens is nil without OAuth.
	tokens *token.Cache[string]
}

func loadRegistryAccess(cfg config.SchemaRegistry, settings config.TLS, read auth.ReadFile) (registryAccess, error) {
	material, tlsErr := auth.LoadTLS("the schema registry", settings, read)
	secret, err := auth.ReadSecret(read, cmp.Or(cfg.Password, cfg.Token), cmp.Or(cfg.PasswordFile, cfg.TokenFile))
	access := registryAccess{tls: material, header: http.Header{}}
	switch cfg.Auth {
	case config.RegistryBasic:
		access.header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(cfg.Username+":"+secret)))
	case config.RegistryBearer:
		access.header.Set("Authorization", "Bearer "+secret)
	case config.RegistryOAuth:
		access.tokens, err = auth.OAuthTokens("schema_registry.oauth", cfg.OAuth.Grant(), read)
	default:
	}
	if cfg.LogicalCluster != "" {
		access.header.Set("target-sr-cluster", cfg.LogicalCluster)
	}
	if cfg.IdentityPool != "" {
		access.header.Set("Confluent-Identity-Pool-Id", cfg.IdentityPool)
	}
	return access, cmp.Or(tlsErr, err)
}

type registryTransport struct {
	access *auth.Watched[registryAccess]
	google *token.Cache[map[string]string]
}

func (t *registryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	access := t.access.Get()
	request = request.Clone(request.Context())
	if err := t.logIn(request.Context(), access, request.Header); err != nil {
		return nil, err
	}
	// Look-ups are rare, so no connection is kept. An empty host name leaves it to net/http, which knows a proxy's too.
	var asked atomic.Bool
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true,
		TLSClientConfig: access.tls.ConfigFor("", func() { asked.Store(true) }),
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		if asked.Load() && auth.RefusesCertificate(err) {
			return nil, access.certificateRefused()
		}
		return nil, err
	}
	if response.StatusCode == http.StatusUnauthorized {
		if t.google != nil {
			t.google.Doubt()
		} else if access.tokens != nil {
			access.tokens.Doubt()
		}
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxRegistryAnswer)
	return response, nil
}

func (t *registryTransport) logIn(ctx context.Context, access registryAccess, header http.Header) error {
	maps.Copy(header, access.header)
	switch {
	case access.tokens != nil:
		bearer, err := access.tokens.Get(ctx)
		header.Set("Authorization", "Bearer "+bearer)
		return err
	case t.google != nil:
		headers, err := t.google.Get(ctx)
		for name, value := range headers {
			header.Set(name, value)
		}
		return err
	}
	return nil
}

func (a registryAccess) certificateRefused() *problem.Problem {
	if a.tls.Identity == nil {
		return &problem.Problem{
			Kind:  problem.Misconfigured,
			Cause: "The schema registry requires a client certificate, and none is configured.",
			Cure:  "Set schema_registry.cert_file and key_file, or a key store (in a properties file, schema.registry.ssl.keystore.location).",
		}
	}
	leaf := a.tls.Identity.Leaf
	return &problem.Problem{
		Kind:  problem.Misconfigured,
		Cause: fmt.Sprintf("The schema registry refused the client certificate (%s, %s).", leaf.Subject, cmp.Or(auth.OutOfDate(leaf), "issued by "+leaf.Issuer.String())),
		Cure:  "Use a current certificate for client authentication from a CA in the registry's trust store, with its whole chain.",
	}
}
