package token

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/credentials/impersonate"
	"cloud.google.com/go/compute/metadata"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/mapping/iam"
)

var googleScopes = []string{"https://www.googleapis.com/auth/cloud-platform"}

// GoogleHeaders returns a cache of the headers that authorise a call to a Google API.
// Callers share the map and must not change it.
func GoogleHeaders(identity config.Identity) (*Cache[map[string]string], error) {
	account := &googleAccount{Identity: identity}
	if err := account.load(); err != nil {
		return nil, err
	}
	return &Cache[map[string]string]{fetch: func(ctx context.Context) (map[string]string, time.Time, error) {
		access, err := account.token(ctx)
		if err != nil {
			return nil, time.Time{}, err
		}
		headers := map[string]string{"authorization": "Bearer " + access.Value}
		// A user's quota project is not the impersonated account's, which may have no right to it.
		project, err := account.credentials.QuotaProjectID(ctx)
		if err == nil && project != "" && identity.ImpersonateServiceAccount == "" {
			headers["x-goog-user-project"] = project
		}
		return headers, access.Expiry, nil
	}}, nil
}

// GoogleKafka returns a cache of OAUTHBEARER tokens for Managed Service for Apache Kafka.
// An empty principal is taken from the credentials.
func GoogleKafka(identity config.Identity, principal string) (*Cache[string], error) {
	account := &googleAccount{Identity: identity}
	if err := account.load(); err != nil {
		return nil, err
	}
	principal = cmp.Or(principal, os.Getenv("GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL"), identity.ImpersonateServiceAccount)
	return &Cache[string]{fetch: func(ctx context.Context) (string, time.Time, error) {
		access, err := account.token(ctx)
		subject := principal
		if err == nil && subject == "" {
			subject, err = account.email(ctx, access)
		}
		if err != nil {
			return "", time.Time{}, err
		}
		wrapped, err := wrapForKafka(access, subject)
		return wrapped, access.Expiry, err
	}}, nil
}

// wrapForKafka packs an access token in the form of a JWT, with the token in the signature's place.
func wrapForKafka(access *auth.Token, subject string) (string, error) {
	payload, err := json.Marshal(struct {
		Expiry   int64  `json:"exp"`
		IssuedAt int64  `json:"iat"`
		Scope    string `json:"scope"`
		Subject  string `json:"sub"`
	}{access.Expiry.Unix(), time.Now().Unix(), "kafka", subject})
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"typ":"JWT","alg":"GOOG_OAUTH2_TOKEN"}`)) + "." + encode(payload) + "." + encode([]byte(access.Value)), err
}

type googleAccount struct {
	config.Identity
	credentials *auth.Credentials
}

// credentialsFile is what we read of Google's credential files.
type credentialsFile struct {
	Type             credentials.CredType `json:"type"`
	ClientEmail      string               `json:"client_email"`
	Account          string               `json:"account"`
	ImpersonationURL string               `json:"service_account_impersonation_url"`
}

// load reads the credentials again. After an error it keeps those that it had.
func (a *googleAccount) load() error {
	// The library's background refresh would hand back the token that the Cache is replacing.
	options := &credentials.DetectOptions{Scopes: googleScopes, DisableAsyncRefresh: true}
	path := cmp.Or(a.CredentialsFile, os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"))
	if path == "" {
		found, err := credentials.DetectDefault(options)
		if err != nil {
			return noGoogleCredentials(err)
		}
		a.credentials = found
		return nil
	}
	found, err := readGoogleFile(path, options)
	if err != nil {
		return problem.New(problem.Misconfigured, "The Google credentials file %s cannot be used (%v).", path, err).
			WithCure("Point credentials_file or GOOGLE_APPLICATION_CREDENTIALS " +
				"at a service account key or a workload identity configuration.")
	}
	a.credentials = found
	return nil
}

func readGoogleFile(path string, options *credentials.DetectOptions) (*auth.Credentials, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, errors.Unwrap(err) // without the path, which the caller names
	}
	var file credentialsFile
	if json.Unmarshal(data, &file) != nil {
		return nil, errors.New("it is not JSON, or is cut short")
	}
	return credentials.NewCredentialsFromJSON(file.Type, data, options)
}

func noGoogleCredentials(err error) *problem.Problem {
	return problem.New(problem.Misconfigured, "No Google credentials were found (%s).", OneLine(err.Error())).
		WithCure("Set credentials_file, run under Workload Identity, or run gcloud auth application-default login.")
}

func (a *googleAccount) token(ctx context.Context) (*auth.Token, error) {
	_ = a.load() // picks up a rotated key; a half-written file leaves the last good one in place
	access, err := a.credentials.Token(ctx)
	if err != nil {
		return nil, explainGoogle(err, "Google refused the credentials",
			"Check that the key and its account exist and are enabled, and that this machine's clock is right.")
	}
	if a.ImpersonateServiceAccount == "" {
		return access, nil
	}
	target, err := impersonate.NewCredentials(&impersonate.CredentialsOptions{
		TargetPrincipal: a.ImpersonateServiceAccount,
		Scopes:          googleScopes,
		Client:          &http.Client{Transport: bearer(access.Value)},
	})
	if err == nil {
		access, err = target.Token(ctx)
	}
	if err != nil {
		return nil, explainGoogle(err, "Google refused to let these credentials impersonate "+a.ImpersonateServiceAccount,
			"Grant them "+iam.TokenCreator+" on that account, and enable the IAM Service Account Credentials API.")
	}
	return access, nil
}

// bearer is a transport that sends one access token.
type bearer string

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(request)
}

// googleStatus finds the HTTP status in the library's errors, most of which carry it only as text.
var googleStatus = regexp.MustCompile(`(?:status code|cannot fetch token:|compute: Received) (\d{3})\b`)

func explainGoogle(err error, refused, cure string) error {
	if _, ok := errors.AsType[metadata.NotDefinedError](err); ok {
		return noGoogleCredentials(errors.New("this machine has no service account"))
	}
	var status int
	if reply, ok := errors.AsType[*auth.Error](err); ok && reply.Response != nil {
		status = reply.Response.StatusCode
	} else if match := googleStatus.FindStringSubmatch(err.Error()); match != nil {
		status, _ = strconv.Atoi(match[1]) // three digits
	}
	if refusesRequest(status) {
		return &problem.Problem{Kind: problem.Misconfigured, Cause: fmt.Sprintf("%s (%s).", refused, OneLine(err.Error())), Cure: cure}
	}
	return fmt.Errorf("fetching a Google access token: %w", err)
}

func (a *googleAccount) email(ctx context.Context, access *auth.Token) (string, error) {
	if a.credentials.JSON() == nil {
		return metadata.EmailWithContext(ctx, "default")
	}
	var file credentialsFile
	if err := json.Unmarshal(a.credentials.JSON(), &file); err != nil {
		return "", err
	}
	_, impersonated, _ := strings.Cut(strings.TrimSuffix(file.ImpersonationURL, ":generateAccessToken"), "/serviceAccounts/")
	if email := cmp.Or(impersonated, file.ClientEmail, file.Account, readClaims(access.MetadataString("id_token")).Email); email != "" {
		return email, nil
	}
	return "", problem.New(problem.Misconfigured,
		"The Google credentials do not name their account, which Managed Service for Apache Kafka needs.").
		WithCure("Set kafka.sasl.google.principal or GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL to the account's email address.")
}
