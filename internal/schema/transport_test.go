package schema

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/auth/certstore/certtest"
	"github.com/topicferry/topicferry/internal/auth/token/tokentest"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/problem/problemtest"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

var requireExplained = problemtest.Explainer(func(err error) *problem.Problem { return problem.Find(err, problem.Misconfigured) }).Explained

func TestGooglesSchemaRegistry(t *testing.T) {
	tokentest.Isolate(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token-1" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	key := certtest.File(t, tokentest.NewIssuer(t).GoogleKey(t, "ferry@p.iam.gserviceaccount.com"))
	t.Setenv(auth.EmulatorVariable, server.Listener.Addr().String())
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", key)

	settings := config.SchemaRegistry{URL: server.URL, Auth: config.RegistryGoogle}
	_, err := newHTTPClient(settings, zap.NewNop())
	requireExplained(t, err, "none are looked for", "schema_registry.google.credentials_file")

	settings.Google.CredentialsFile = key
	client, err := newHTTPClient(settings, zap.NewNop())
	rig.Must(t, err)
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
	response, err := client.Do(request)
	rig.Must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("the registry answered %s", response.Status)
	}
}

// registryOf returns a client of the schema_registry keys given, in YAML's flow style.
func registryOf(t *testing.T, format string, args ...any) *http.Client {
	t.Helper()
	cfg, err := config.Parse("test.yaml", fmt.Appendf(nil, "kafka: {brokers: [a:1]}\npubsub: {project: p}\nschema_registry: {"+format+"}", args...))
	rig.Must(t, err)
	client, err := newHTTPClient(cfg.SchemaRegistry, zap.NewNop())
	rig.Must(t, err)
	return client
}

// echoLogin answers with who the caller is.
func echoLogin(w http.ResponseWriter, r *http.Request) {
	seen := []string{r.Header.Get("Authorization"), r.Header.Get("target-sr-cluster"), r.Header.Get("Confluent-Identity-Pool-Id")}
	if r.TLS != nil {
		seen = append(seen, r.TLS.PeerCertificates[0].Subject.CommonName)
	}
	fmt.Fprint(w, strings.TrimSpace(strings.Join(seen, " ")))
}

func seenBy(t *testing.T, server *httptest.Server, client *http.Client) (string, error) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func requireSeen(t *testing.T, server *httptest.Server, client *http.Client, want string) {
	t.Helper()
	if got, err := seenBy(t, server, client); got != want || err != nil {
		t.Errorf("the registry saw %q, not %q: %v", got, want, err)
	}
}

func TestRegistryClientCertificate(t *testing.T) {
	ca := certtest.NewCA(t, "ca")
	server := httptest.NewUnstartedServer(http.HandlerFunc(echoLogin))
	server.TLS, server.Config.ErrorLog = certtest.Mutual(ca.Issue("127.0.0.1"), ca), zap.NewStdLog(zap.NewNop())
	server.TLS.MaxVersion = tls.VersionTLS12 // under 1.3, the alert races with the reset of the connection
	server.StartTLS()
	defer server.Close()
	caFile := certtest.File(t, ca.CertPEM())
	as := func(client *certtest.Pair) *http.Client {
		return registryOf(t, "url: %q, ca_file: %s, cert_file: %s, key_file: %s", server.URL, caFile, certtest.File(t, client.CertPEM()), certtest.File(t, client.KeyPEM()))
	}
	ferry := ca.Issue("ferry")
	requireSeen(t, server, as(ferry), "ferry")
	requireSeen(t, server, registryOf(t, "properties_file: %s", certtest.File(t, fmt.Sprintf(
		"schema.registry.url=%s\nssl.keystore.location=kafkas\nschema.registry.ssl.truststore.location=%s\nschema.registry.ssl.keystore.location=%s\n",
		server.URL, caFile, certtest.File(t, ferry.CertPEM()+ferry.KeyPEM())))), "ferry")

	_, err := seenBy(t, server, registryOf(t, "url: %q, ca_file: %s", server.URL, caFile))
	requireExplained(t, err, "requires a client certificate", "schema_registry.cert_file")
	_, err = seenBy(t, server, as(certtest.NewCA(t, "other").Issue("ferry")))
	requireExplained(t, err, "issued by CN=other", "trust store")
}

func TestRegistryLogins(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(echoLogin))
	defer server.Close()
	client := registryOf(t, "url: %q, logical_cluster: lsrc-1, identity_pool: pool-1, oauth: {token_url: %q, client_id: a, client_secret: hunter2}",
		server.URL, tokentest.NewIssuer(t).URL)
	for range 2 {
		requireSeen(t, server, client, "Bearer token-1 lsrc-1 pool-1")
	}

	const basic, bearer, ferry = "basic.auth.credentials.source=", "bearer.auth.credentials.source=", "Basic ZmVycnk6YTpi" // ferry:a:b
	for lines, want := range map[string]string{
		"":                               "",
		"basic.auth.user.info=ferry:a:b": ferry,
		basic + "USER_INFO\nschema.registry.basic.auth.user.info=ferry:a:b":                        ferry,
		basic + "SASL_INHERIT\nsasl.mechanism=PLAIN\nsasl.username=ferry\nsasl.password=a:b":       ferry,
		"schema.registry.url=" + strings.Replace(server.URL, "//", "//ferry:a%3Ab@", 1):            ferry,
		bearer + "STATIC_TOKEN\nbearer.auth.token=t\nbearer.auth.logical.cluster=lsrc-1":           "Bearer t lsrc-1",
		bearer + "OAUTHBEARER\nbearer.auth.issuer.endpoint.url=file://" + certtest.File(t, "t2\n"): "Bearer t2",
		bearer + "OAUTHBEARER\nbearer.auth.issuer.endpoint.url=ISSUER\nbearer.auth.client.id=a\nbearer.auth.client.secret=b\n" +
			"bearer.auth.logical.cluster=lsrc-1\nbearer.auth.identity.pool.id=pool-1": "Bearer token-1 lsrc-1 pool-1",
		bearer + "SASL_OAUTHBEARER_INHERIT\nbearer.auth.logical.cluster=lsrc-1\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=ISSUER\n" +
			"sasl.jaas.config=OAuthBearerLoginModule required clientId=a clientSecret=b extension_logicalCluster=lkc-1 extension_identityPoolId=pool-2;": "Bearer token-1 lsrc-1 pool-2",
	} {
		file := certtest.File(t, "schema.registry.url="+server.URL+"\n"+strings.Replace(lines, "ISSUER", tokentest.NewIssuer(t).URL, 1))
		requireSeen(t, server, registryOf(t, "properties_file: %s", file), want)
	}
}

func TestRegistryPropertiesRotate(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(echoLogin))
	defer server.Close()
	const login = "bearer.auth.credentials.source=STATIC_TOKEN\nbearer.auth.token="
	file := certtest.File(t, login+"old")
	client := registryOf(t, "url: %q, properties_file: %s", server.URL, file)
	for _, content := range []string{login + "new", "# cut short"} {
		certtest.Overwrite(t, file, content)
		requireSeen(t, server, client, "Bearer new")
	}
}
