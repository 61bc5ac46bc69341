package token

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth/certstore/certtest"
	"github.com/topicferry/topicferry/internal/auth/token/tokentest"
	"github.com/topicferry/topicferry/internal/problem"
)

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func oauthAt(url string, authorities *x509.CertPool) *Cache[string] {
	return OAuth("kafka.sasl.oauth", config.OAuthClient{TokenURL: url, ClientID: "ferry"}, "hunter2", authorities)
}

// must stands in for rig.Must, which would link both test servers into these tests.
func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// requireRefusal with no words requires an outage instead.
func requireRefusal(t *testing.T, err error, words string) {
	t.Helper()
	_, refused := errors.AsType[*problem.Problem](err)
	if err == nil || refused != (words != "") || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v (a refusal: %t), want %q and no secret", err, refused, words)
	}
}

func TestOAuthTellsRefusalsFromOutages(t *testing.T) {
	for status, words := range map[int]string{401: `refused client "ferry" (HTTP 401 invalid_client)`, 404: "HTTP 404", 429: "", 503: ""} {
		issuer := tokentest.NewIssuer(t)
		issuer.Answer(status, 0)
		_, err := oauthAt(issuer.URL, nil).Get(t.Context())
		requireRefusal(t, err, words)
	}
	loginPage := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") })
	_, err := oauthAt(loginPage.URL, nil).Get(t.Context())
	requireRefusal(t, err, "holds no access token")

	elsewhere := tokentest.NewIssuer(t)
	redirect := serve(t, http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP)
	_, err = oauthAt(redirect.URL, nil).Get(t.Context())
	requireRefusal(t, err, "HTTP 307")

	hangUp := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, err = oauthAt(hangUp.URL, nil).Get(t.Context())
	requireRefusal(t, err, "")
}

func TestOAuthWithAPrivateCAAndAnExpiryOnlyInTheToken(t *testing.T) {
	jwt := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":4102444800}`)) + ".c2ln"
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q}`, jwt)
	}))
	ca := certtest.NewCA(t, "ca")
	server.TLS, server.Config.ErrorLog = ca.Issue("127.0.0.1").Server(), log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	_, err := oauthAt(server.URL, nil).Get(t.Context())
	requireRefusal(t, err, "kafka.sasl.oauth.ca_file")

	if got, expiry, err := oauthAt(server.URL, ca.Pool()).fetch(t.Context()); err != nil || got != jwt || expiry.Unix() != 4102444800 {
		t.Errorf("got %q until %v, %v", got, expiry, err)
	}
}

// routes takes the place of the default transport, so that Google's library can reach only the test's servers.
type routes struct {
	t     *testing.T
	hosts map[string]string
}

func route(t *testing.T, hosts map[string]string) {
	t.Helper()
	tokentest.Isolate(t)
	original := http.DefaultTransport
	http.DefaultTransport = routes{t: t, hosts: hosts}
	t.Cleanup(func() { http.DefaultTransport = original })
}

func (r routes) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if mock, ok := r.hosts[request.URL.Host]; ok {
		request.URL.Scheme, request.URL.Host = "http", mock
	}
	if request.URL.Hostname() != "127.0.0.1" {
		r.t.Errorf("a call to %s", request.URL)
		return nil, errors.New("no such route")
	}
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
}

func unwrapKafkaToken(t *testing.T, wrapped string) (subject, access string) {
	t.Helper()
	var parts []string
	for part := range strings.SplitSeq(wrapped, ".") {
		decoded, err := base64.RawURLEncoding.DecodeString(part)
		must(t, err)
		parts = append(parts, string(decoded))
	}
	var payload struct {
		Exp, Iat   int64
		Scope, Sub string
	}
	if len(parts) != 3 || parts[0] != `{"typ":"JWT","alg":"GOOG_OAUTH2_TOKEN"}` || json.Unmarshal([]byte(parts[1]), &payload) != nil ||
		payload.Scope != "kafka" || payload.Iat == 0 || payload.Exp <= payload.Iat {
		t.Fatalf("not Google's format: %q", parts)
	}
	return payload.Sub, parts[2]
}

func TestGoogleKafkaFollowsARotatedKey(t *testing.T) {
	route(t, nil)
	issuer := tokentest.NewIssuer(t)
	file := certtest.File(t, issuer.GoogleKey(t, "old@p.iam.gserviceaccount.com"))
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	cache, err := GoogleKafka(config.Identity{}, "")
	must(t, err)
	rotated := issuer.GoogleKey(t, "new@p.iam.gserviceaccount.com")
	for _, step := range []struct{ content, subject, access string }{
		{rotated[:100], "old@p.iam.gserviceaccount.com", "token-1"},
		{rotated, "new@p.iam.gserviceaccount.com", "token-2"},
		{rotated, "new@p.iam.gserviceaccount.com", "token-3"},
	} {
		certtest.Overwrite(t, file, step.content)
		wrapped, _, err := cache.fetch(t.Context())
		must(t, err)
		if subject, access := unwrapKafkaToken(t, wrapped); subject != step.subject || access != step.access {
			t.Errorf("got %s with %s, want %s with %s", subject, access, step.subject, step.access)
		}
	}
}

func TestGoogleImpersonation(t *testing.T) {
	const target = "ferry@p.iam.gserviceaccount.com"
	iam := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/projects/-/serviceAccounts/"+target+":generateAccessToken" || !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer token-") {
			http.Error(w, `{"error":{"status":"PERMISSION_DENIED"}}`, http.StatusForbidden)
			return
		}
		fmt.Fprintf(w, `{"accessToken":"borrowed","expireTime":%q}`, time.Now().Add(time.Hour).Format(time.RFC3339))
	})
	route(t, map[string]string{"iamcredentials.googleapis.com": iam.Listener.Addr().String()})
	identity := config.Identity{CredentialsFile: certtest.File(t, tokentest.NewIssuer(t).GoogleKey(t, "me@p.iam.gserviceaccount.com")), ImpersonateServiceAccount: target}
	get := func() (string, error) {
		cache, err := GoogleKafka(identity, "")
		must(t, err)
		return cache.Get(t.Context())
	}
	wrapped, err := get()
	must(t, err)
	if subject, access := unwrapKafkaToken(t, wrapped); subject != target || access != "borrowed" {
		t.Errorf("got %s with %s", subject, access)
	}
	identity.ImpersonateServiceAccount = "admin@p.iam.gserviceaccount.com"
	_, err = get()
	requireRefusal(t, err, "roles/iam.serviceAccountTokenCreator")
}

func TestGoogleWorkloadIdentityFederation(t *testing.T) {
	route(t, nil)
	issuer := tokentest.NewIssuer(t)
	identity := config.Identity{CredentialsFile: certtest.File(t, fmt.Sprintf(`{
		"type": "external_account", "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/k",
		"subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "token_url": %q, "quota_project_id": "billed",
		"credential_source": {"file": %q}}`, issuer.URL, certtest.File(t, "pod-token")))}
	cache, err := GoogleHeaders(identity)
	must(t, err)
	headers, err := cache.Get(t.Context())
	if err != nil || headers["authorization"] != "Bearer token-1" || headers["x-goog-user-project"] != "billed" {
		t.Errorf("got %v, %v", headers, err)
	}
	nameless, err := GoogleKafka(identity, "")
	must(t, err)
	_, err = nameless.Get(t.Context())
	requireRefusal(t, err, "kafka.sasl.google.principal")
}

func TestAWSProfileFollowsRotatedKeys(t *testing.T) {
	tokentest.Isolate(t)
	const profile = "[ferry]\naws_access_key_id=%s\naws_secret_access_key=hunter2\n"
	file := certtest.File(t, fmt.Sprintf(profile, "OLD"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	_, err := AWS(config.AWSLogin{Profile: "absent"}, nil)
	requireRefusal(t, err, "absent")

	cache, err := AWS(config.AWSLogin{Profile: "ferry"}, nil)
	must(t, err)
	for _, step := range []struct{ content, want string }{{"[fer", "OLD"}, {fmt.Sprintf(profile, "NEW"), "NEW"}} {
		certtest.Overwrite(t, file, step.content)
		if keys, _, err := cache.fetch(t.Context()); err != nil || keys.AccessKeyID != step.want {
			t.Errorf("got %s, %v; want %s", keys.AccessKeyID, err, step.want)
		}
	}
}

func TestAWSRole(t *testing.T) {
	tokentest.Isolate(t)
	sts := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if code := r.FormValue("ExternalId"); code != "right" || !strings.Contains(r.Header.Get("Authorization"), "Credential=SOURCE/") {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `<ErrorResponse><Error><Code>%s</Code><Message>no</Message></Error></ErrorResponse>`, code)
			return
		}
		fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
			<SessionToken>session</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
			r.FormValue("RoleArn"))
	})
	t.Setenv("AWS_ENDPOINT_URL", sts.URL)
	t.Setenv("AWS_ACCESS_KEY_ID", "SOURCE")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
	const role = "arn:aws:iam::123456789012:role/ferry"
	for externalID, words := range map[string]string{"right": "", "AccessDenied": "trust policy", "Throttling": ""} {
		cache, err := AWS(config.AWSLogin{RoleARN: role, ExternalID: externalID}, nil)
		must(t, err)
		keys, expiry, err := cache.fetch(t.Context())
		if externalID != "right" {
			requireRefusal(t, err, words)
		} else if err != nil || keys.AccessKeyID != role || keys.SessionToken != "session" || expiry.Year() != 2100 {
			t.Errorf("got %s until %v, %v", keys.AccessKeyID, expiry, err)
		}
	}
}
